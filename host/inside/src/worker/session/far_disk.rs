//! Directories and files that the host keeps open for a worker behind a wall.

use super::socket::HostSocket;
use crate::worker::exit;
use std::{io, sync::Arc};
use wasmhost_protocol::{
    disk::{Contents, Directory, DiskAnswer, DiskAsk, Listed, MAX_READ_BYTES, Status},
    wire::message::{FromWorker, Query, Verdict},
};

/// One of the host's handles, which dropping this closes.
pub(super) struct Far {
    pub(super) host: Arc<HostSocket>,
    pub(super) handle: u32,
}

struct FarListing {
    page: std::vec::IntoIter<Listed>,
    rest: Option<Far>,
}

impl Far {
    fn ask(&self, ask: DiskAsk) -> io::Result<DiskAnswer> {
        match self.host.query(Query::Disk(self.handle, ask)) {
            Verdict::Disk(answer) => answer.map_err(io::Error::from_raw_os_error),
            _ => exit(70),
        }
    }

    /// For what ends the session if it fails, and so needs no answer.
    fn tell(&self, ask: DiskAsk) {
        self.host.queue(&FromWorker::Disk(self.handle, ask));
    }

    fn open(&self, ask: DiskAsk) -> io::Result<(Arc<Self>, Option<Status>)> {
        let answer = self.ask(ask)?;
        Ok((Arc::new(given(self.beside(&answer))), answer.status))
    }

    fn beside(&self, answer: &DiskAnswer) -> Option<Self> {
        answer.handle.map(|handle| Self {
            host: self.host.clone(),
            handle,
        })
    }

    fn page(&self) -> io::Result<FarListing> {
        let answer = self.ask(DiskAsk::List)?;
        Ok(FarListing {
            rest: self.beside(&answer),
            page: answer.entries.into_iter(),
        })
    }
}

impl Directory for Far {
    fn status(&self) -> io::Result<Status> {
        Ok(given(self.ask(DiskAsk::Status)?.status))
    }

    fn stat(&self, name: &str) -> io::Result<Option<Status>> {
        Ok(self.ask(DiskAsk::Stat(name))?.status)
    }

    fn enter(&self, name: &str) -> io::Result<Arc<dyn Directory>> {
        Ok(self.open(DiskAsk::Enter(name))?.0)
    }

    fn open_file(&self, name: &str) -> io::Result<(Arc<dyn Contents>, Status)> {
        let (file, status) = self.open(DiskAsk::OpenFile(name))?;
        Ok((file, given(status)))
    }

    fn link_target(&self, name: &str) -> io::Result<Option<String>> {
        Ok(self.ask(DiskAsk::LinkTarget(name))?.target)
    }

    fn list(&self) -> io::Result<Box<dyn Iterator<Item = io::Result<Listed>> + Send>> {
        Ok(Box::new(self.page()?))
    }

    fn is_mount_point(&self, name: &str) -> io::Result<bool> {
        Ok(self.ask(DiskAsk::IsMountPoint(name))?.is_so)
    }

    fn require_writable(&self, name: Option<&str>) -> io::Result<()> {
        self.ask(DiskAsk::RequireWritable(name)).map(drop)
    }

    fn open_staged(&self, name: &str, is_new: bool) -> io::Result<Arc<dyn Contents>> {
        Ok(self.open(DiskAsk::OpenStaged(name, is_new))?.0)
    }

    fn remove_staged(&self, name: &str) -> io::Result<()> {
        self.ask(DiskAsk::RemoveStaged(name)).map(drop)
    }

    fn rename_staged(&self, from: &str, to: &str) -> io::Result<()> {
        self.ask(DiskAsk::RenameStaged(from, to)).map(drop)
    }
}

impl Contents for Far {
    fn status(&self) -> io::Result<Status> {
        Directory::status(self)
    }

    fn read(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        Ok(self.ask(DiskAsk::Read(offset, length))?.bytes.into())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        for (start, piece) in (offset..)
            .step_by(MAX_READ_BYTES)
            .zip(bytes.chunks(MAX_READ_BYTES))
        {
            self.tell(DiskAsk::Write(start, piece));
        }
        Ok(())
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.tell(DiskAsk::Resize(size));
        Ok(())
    }
}

impl Iterator for FarListing {
    type Item = io::Result<Listed>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.page.len() == 0 {
            match self.rest.take()?.page() {
                Ok(more) => *self = more,
                Err(error) => return Some(Err(error)),
            }
        }
        self.page.next().map(Ok)
    }
}

impl Drop for Far {
    fn drop(&mut self) {
        self.tell(DiskAsk::Close);
    }
}

/// The host answers as the ask calls for.
fn given<T>(part: Option<T>) -> T {
    part.unwrap_or_else(|| exit(70))
}
