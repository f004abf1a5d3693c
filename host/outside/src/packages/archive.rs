//! Unpacking a tar that a stranger made. Only files and directories come out of it, so no later
//! entry can be written through a link.

use std::{
    cell::Cell,
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::{Component, Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};
use tar::{Archive, EntryType};
use wasmhost_policy::{MAX_PATH_BYTES, units::exact_size};

/// The most that one package takes, unpacked.
pub(super) const MAX_BYTES: u64 = 512 << 20;
/// Each step of each path counts, since it could be a new directory.
const MAX_NAMES: u64 = 1_000_000;
const MAX_HEADER_BYTES: u64 = 64 << 10;
const MAX_DEPTH: usize = 64;
/// What an entry takes on a disk, however small it is.
pub(super) const BLOCK_BYTES: u64 = 4096;
/// Every file's time, in 2000. The guest's `pip` puts the same in the bytecode that it compiles.
const MODIFIED: Duration = Duration::from_secs(946_684_800);

/// The bytes that may still be added to the store.
#[derive(Clone)]
pub(super) struct Room(Arc<AtomicU64>);

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("its archive is damaged: {0}")]
    Damaged(io::Error),
    #[error("its archive has the path {0:?}, which leaves the package or is too deep")]
    Path(PathBuf),
    #[error("{0:?} in its archive is a link or a device")]
    Special(PathBuf),
    #[error(
        "it unpacks to more than {}, or to too many files",
        exact_size(MAX_BYTES)
    )]
    TooLarge,
    #[error("the packages would take more than limits.disk, or 8GiB where a policy declares them")]
    NoRoom,
    /// The fault is the disk's, and not the package's.
    #[error(transparent)]
    Disk(io::Error),
}

/// Fails once it has given its allowance. The library holds all of a long name in memory.
struct Rationed<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        let left = self.1.get().checked_sub(length as u64);
        self.1
            .set(left.ok_or_else(|| io::Error::other("a header is too long"))?);
        Ok(length)
    }
}

impl Room {
    pub(super) fn new(bytes: u64) -> Self {
        Self(Arc::new(bytes.into()))
    }

    pub(super) fn left(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub(super) fn take(&self, bytes: u64) -> Result<(), Refusal> {
        self.0
            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes))
            .map(drop)
            .map_err(|_| Refusal::NoRoom)
    }
}

/// Writes all of `tar` under `dir`, without the first name of each path.
pub(super) fn unpack(tar: impl Read, dir: &Path, room: &Room) -> Result<(), Refusal> {
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut archive = Archive::new(Rationed(tar, &allowance).take(MAX_BYTES));
    let (mut bytes, mut names) = (0u64, 0);
    fs::create_dir_all(dir).map_err(blame)?;
    for entry in archive.entries().map_err(Refusal::Damaged)? {
        let mut entry = entry.map_err(Refusal::Damaged)?;
        if entry.path_bytes().len() > MAX_PATH_BYTES {
            return Err(Refusal::Damaged(io::ErrorKind::InvalidFilename.into()));
        }
        let path = entry.path().map_err(Refusal::Damaged)?.into_owned();
        let steps = Vec::from_iter(path.components().filter(|step| *step != Component::CurDir));
        if steps.len() > MAX_DEPTH
            || !steps
                .iter()
                .all(|step| matches!(step, Component::Normal(_)))
        {
            return Err(Refusal::Path(path));
        }
        (bytes, names) = (
            bytes.saturating_add(entry.size()),
            names + steps.len() as u64,
        );
        if bytes >= MAX_BYTES || names > MAX_NAMES {
            return Err(Refusal::TooLarge);
        }
        allowance.set(entry.size() + MAX_HEADER_BYTES);
        match entry.header().entry_type() {
            EntryType::Regular | EntryType::Continuous if steps.len() > 1 => {}
            EntryType::Regular | EntryType::Directory | EntryType::XGlobalHeader => continue,
            _ => return Err(Refusal::Special(path)),
        }
        let target = dir.join(PathBuf::from_iter(&steps[1..]));
        let new_dirs = target
            .ancestors()
            .skip(1)
            .take_while(|above| !above.exists());
        room.take(entry.size() + BLOCK_BYTES * (1 + new_dirs.count() as u64))?;
        let is_executable = entry.header().mode().is_ok_and(|mode| mode & 0o111 != 0);
        let (size, mode) = (entry.size(), if is_executable { 0o755 } else { 0o644 });
        let mut write = || {
            fs::create_dir_all(target.parent().unwrap_or(dir))?;
            let mut options = File::options();
            options.write(true).create(true).truncate(true).mode(mode);
            let mut file = options.open(&target)?;
            if io::copy(&mut entry, &mut file)? < size {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            file.set_modified(SystemTime::UNIX_EPOCH + MODIFIED)
        };
        write().map_err(blame)?;
    }
    // At the bound, the stream only seems to end.
    if archive.into_inner().limit() == 0 {
        return Err(Refusal::TooLarge);
    }
    Ok(())
}

/// Reading the archive and writing its files fail with one type of error.
pub(super) fn blame(cause: io::Error) -> Refusal {
    use io::ErrorKind::{AlreadyExists, InvalidFilename, IsADirectory, NotADirectory};
    let is_of_a_name = matches!(
        cause.kind(),
        AlreadyExists | InvalidFilename | IsADirectory | NotADirectory
    );
    if cause.raw_os_error().is_some() && !is_of_a_name {
        Refusal::Disk(cause)
    } else {
        Refusal::Damaged(cause)
    }
}
