//! Real directories and files, as the inside uses them. They are its own descriptors, unless a wall
//! stands between it and the disk. Each call then goes to the host, as a `DiskAsk`.

use crate::{
    entry::{Stamp, Times, Timestamp},
    nofollow,
};
use bytes::Bytes;
use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use serde::{Deserialize, Serialize};
use std::{fs::File, io, os::unix::fs::FileExt, sync::Arc};
use wasmhost_policy::EntryKind;

/// The most that one call reads.
pub const MAX_READ_BYTES: usize = 1 << 20;

/// A directory that the inside starts with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Area {
    /// An outermost granted directory, by its real path.
    Root(String),
    /// The only one that it may write in.
    Staging,
    /// The files that a sub-task's parent has lent it.
    Lent,
    /// `FileSetup::packages`.
    Packages,
    /// `FileSetup::package_sets`.
    PackageSets,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Status {
    pub stamp: Stamp,
    pub accessed: Option<Timestamp>,
    pub links: u64,
    pub mode: u32,
}

/// A name is `None` if it is not UTF-8.
pub type Listed = (Option<String>, EntryKind);

/// Each `name` is one plain name, and no link is followed.
pub trait Directory: Send + Sync {
    fn status(&self) -> io::Result<Status>;
    /// `None` if there is no such entry.
    fn stat(&self, name: &str) -> io::Result<Option<Status>>;
    fn enter(&self, name: &str) -> io::Result<Arc<dyn Directory>>;
    /// A regular file, to read.
    fn open_file(&self, name: &str) -> io::Result<(Arc<dyn Contents>, Status)>;
    /// `None` if it is not UTF-8.
    fn link_target(&self, name: &str) -> io::Result<Option<String>>;
    fn list(&self) -> io::Result<Box<dyn Iterator<Item = io::Result<Listed>> + Send>>;
    fn is_mount_point(&self, name: &str) -> io::Result<bool>;
    /// Fails unless this user may write the entry, or with `None` the directory.
    fn require_writable(&self, name: Option<&str>) -> io::Result<()>;

    /// These three are only for the staging directory.
    fn open_staged(&self, name: &str, is_new: bool) -> io::Result<Arc<dyn Contents>>;
    fn remove_staged(&self, name: &str) -> io::Result<()>;
    fn rename_staged(&self, from: &str, to: &str) -> io::Result<()>;
}

pub trait Contents: Send + Sync {
    fn status(&self) -> io::Result<Status>;
    /// Fewer than `length` at the file's end.
    fn read(&self, offset: u64, length: usize) -> io::Result<Vec<u8>>;
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn resize(&self, size: u64) -> io::Result<()>;

    fn read_exactly(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = self.read(offset, length)?;
        while bytes.len() < length {
            match self.read(offset + bytes.len() as u64, length - bytes.len())? {
                more if more.is_empty() => return Err(io::ErrorKind::UnexpectedEof.into()),
                more => bytes.extend(more),
            }
        }
        Ok(bytes)
    }
}

/// A call of `Directory` or `Contents`, on a handle that the host keeps.
#[derive(Serialize, Deserialize)]
pub enum DiskAsk<'a> {
    Status,
    Stat(&'a str),
    Enter(&'a str),
    OpenFile(&'a str),
    LinkTarget(&'a str),
    /// Starts a listing of a directory, or goes on with one.
    List,
    IsMountPoint(&'a str),
    RequireWritable(#[serde(borrow)] Option<&'a str>),
    OpenStaged(&'a str, bool),
    RemoveStaged(&'a str),
    RenameStaged(&'a str, &'a str),
    Read(u64, usize),
    Write(
        u64,
        #[serde(serialize_with = "crate::seam::as_bytes")] &'a [u8],
    ),
    Resize(u64),
    Close,
}

/// What an ask has no use for is empty.
#[derive(Default, Serialize, Deserialize)]
pub struct DiskAnswer {
    /// What has been opened, or the listing that has more.
    pub handle: Option<u32>,
    pub status: Option<Status>,
    pub target: Option<String>,
    pub entries: Vec<Listed>,
    pub bytes: Bytes,
    pub is_so: bool,
}

impl<'a> DiskAsk<'a> {
    /// The real entry that it is about.
    pub fn name(&self) -> Option<&'a str> {
        match *self {
            Self::Stat(name)
            | Self::Enter(name)
            | Self::OpenFile(name)
            | Self::LinkTarget(name)
            | Self::IsMountPoint(name) => Some(name),
            Self::RequireWritable(name) => name,
            Self::Status
            | Self::List
            | Self::OpenStaged(..)
            | Self::RemoveStaged(_)
            | Self::RenameStaged(..)
            | Self::Read(..)
            | Self::Write(..)
            | Self::Resize(_)
            | Self::Close => None,
        }
    }
}

impl Status {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            stamp: Stamp::of(metadata),
            accessed: Times::of(metadata).accessed,
            links: metadata.nlink(),
            mode: metadata.mode(),
        }
    }

    pub fn times(&self) -> Times {
        Times {
            accessed: self.accessed,
            modified: Some(self.stamp.modified),
        }
    }
}

impl Directory for Dir {
    fn status(&self) -> io::Result<Status> {
        Ok(Status::of(&self.dir_metadata()?))
    }

    fn stat(&self, name: &str) -> io::Result<Option<Status>> {
        Ok(nofollow::stat(self, name)?.as_ref().map(Status::of))
    }

    fn enter(&self, name: &str) -> io::Result<Arc<dyn Directory>> {
        Ok(Arc::new(nofollow::open_dir(self, name)?))
    }

    fn open_file(&self, name: &str) -> io::Result<(Arc<dyn Contents>, Status)> {
        let (file, metadata) = nofollow::open_file(self, name)?;
        Ok((Arc::new(file), Status::of(&metadata)))
    }

    fn link_target(&self, name: &str) -> io::Result<Option<String>> {
        nofollow::read_link(self, name)
    }

    fn list(&self) -> io::Result<Box<dyn Iterator<Item = io::Result<Listed>> + Send>> {
        let entries = nofollow::list(self)?;
        Ok(Box::new(entries.map(|entry| {
            entry.map(|(name, kind)| (name.into_string().ok(), kind))
        })))
    }

    fn is_mount_point(&self, name: &str) -> io::Result<bool> {
        nofollow::is_mount_point(self, name)
    }

    fn require_writable(&self, name: Option<&str>) -> io::Result<()> {
        let name = name.map_or(Ok("."), nofollow::single)?;
        let (access, flags) = (rustix::fs::Access::WRITE_OK, rustix::fs::AtFlags::empty());
        Ok(rustix::fs::accessat(self, name, access, flags)?)
    }

    fn open_staged(&self, name: &str, is_new: bool) -> io::Result<Arc<dyn Contents>> {
        let mut options = OpenOptions::new();
        options
            .read(true)
            .write(true)
            .create_new(is_new)
            .mode(0o600);
        Ok(Arc::new(self.open_with(name, &options)?.into_std()))
    }

    fn remove_staged(&self, name: &str) -> io::Result<()> {
        self.remove_file(name)
    }

    fn rename_staged(&self, from: &str, to: &str) -> io::Result<()> {
        self.rename(from, self, to)
    }
}

impl Contents for File {
    fn status(&self) -> io::Result<Status> {
        Ok(Status::of(&Metadata::from_file(self)?))
    }

    fn read(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length.min(MAX_READ_BYTES));
        rustix::io::pread(self, rustix::buffer::spare_capacity(&mut bytes), offset)?;
        // The read fills the vector's capacity, which may be more than was asked for.
        bytes.truncate(length);
        Ok(bytes)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }
}
