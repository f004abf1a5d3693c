//! Reading, writing and listing for a session's caller, under the guest's own rules and limits.

use super::{
    Filesystem,
    error::{FsError, FsResult},
    listing::Listing,
    resolve::{Base, LastLink, Reached},
};
use wasmhost_policy::{EntryKind, Intent};
use wasmhost_protocol::{
    report::EntryType,
    seam::{FILE_PIECE_BYTES, FileAction, FileAnswer, FileFailure, FileRequest, List, MAX_ITEMS},
};
use wasmtime_wasi::p2::bindings::filesystem::types::{DescriptorType, ErrorCode, OpenFlags};

impl Filesystem {
    pub(crate) fn carry_out(&self, request: FileRequest) -> Result<FileAnswer, FileFailure> {
        let (path, mut answer) = (self.absolute(&request.path), FileAnswer::default());
        let done = match request.action {
            FileAction::Read { offset } => {
                (self.read_piece(&path, offset)).map(|bytes| answer.bytes = bytes.into())
            }
            FileAction::Write { offset, bytes } => self.write_piece(&path, offset, &bytes),
            FileAction::List { first } => self
                .list_piece(&path, first)
                .map(|it| answer.entries = List(it)),
        };
        done.map(|()| answer).map_err(|error| match error {
            FsError::Code(ErrorCode::NoEntry) => FileFailure::NotFound,
            FsError::Code(ErrorCode::Access | ErrorCode::NotPermitted | ErrorCode::ReadOnly) => {
                FileFailure::NotAllowed
            }
            FsError::Code(ErrorCode::IsDirectory) => FileFailure::IsDirectory,
            FsError::Code(ErrorCode::NotDirectory) => FileFailure::NotDirectory,
            FsError::Code(
                ErrorCode::NameTooLong
                | ErrorCode::Invalid
                | ErrorCode::IllegalByteSequence
                | ErrorCode::Loop,
            ) => FileFailure::BadPath,
            _ => FileFailure::Other,
        })
    }

    fn read_piece(&self, path: &str, offset: u64) -> FsResult<Vec<u8>> {
        let mut view = self.view();
        let node = view.open_by_guest_path(path, OpenFlags::empty())?;
        if view.tree[node].kind() != EntryKind::File {
            return Err(ErrorCode::IsDirectory.into());
        }
        let mut bytes = Vec::new();
        let read = loop {
            let room = FILE_PIECE_BYTES - bytes.len();
            match view.read(node, offset + bytes.len() as u64, room as u64) {
                Ok(chunk) if !chunk.is_empty() => bytes.extend(chunk),
                last => break last.map(|_| bytes),
            }
        };
        view.release(node);
        read
    }

    fn write_piece(&self, path: &str, offset: u64, bytes: &[u8]) -> FsResult<()> {
        let mut view = self.view();
        let mut how = OpenFlags::CREATE;
        if offset == 0 {
            how |= OpenFlags::TRUNCATE;
            for (end, _) in path.match_indices('/').filter(|(end, _)| *end > 0) {
                let found = view.walk(
                    Base::Above("/"),
                    &path[..end],
                    LastLink::Follow,
                    Intent::Write,
                )?;
                if matches!(found, Reached::Entry(found) if found.node.is_none()) {
                    view.create_directory(Base::Above("/"), &path[..end])?;
                }
            }
        }
        let node = view.open_by_guest_path(path, how)?;
        let written = view.write(node, Some(offset), bytes);
        view.release(node);
        written
    }

    fn list_piece(&self, path: &str, first: usize) -> FsResult<Vec<(String, EntryType)>> {
        let mut view = self.view();
        let mut listing = match view.walk(Base::Above("/"), path, LastLink::Follow, Intent::Read)? {
            Reached::Ungranted(path) if path == "/" || view.rules.leads_to_a_mount(&path) => {
                drop(view);
                Listing::above_mounts(self, &path)
            }
            Reached::Entry(found) => {
                let dir = view.open(&found, OpenFlags::DIRECTORY, false)?;
                drop(view);
                Listing::new(self, dir)?
            }
            Reached::Ungranted(path) => return Err(view.deny_ungranted(&path, Intent::Read, true)),
            Reached::Outside => {
                return Err(view.refuse_outside(Base::Above("/"), path, Intent::Read));
            }
        };
        let entries = std::iter::from_fn(|| listing.next_entry()).map(|entry| match entry.type_ {
            DescriptorType::Directory => (entry.name, EntryType::Directory),
            DescriptorType::SymbolicLink => (entry.name, EntryType::Link),
            _ => (entry.name, EntryType::File),
        });
        Ok(entries.skip(first).take(MAX_ITEMS).collect())
    }
}
