//! All that a descriptor can be open on.

use super::{
    errors::{Code, explained, plain},
    executor::{pace, ready},
};
use bashkit::{
    async_trait,
    graft::{Descriptors, Fd, Stream},
};
use std::{
    any::Any,
    future::poll_fn,
    io,
    sync::{Arc, Mutex, MutexGuard, OnceLock},
    task::{Poll, Waker},
};
use wasip2::{
    cli::{stderr, stdin, stdout},
    filesystem::types::{Descriptor, filesystem_error_code},
    io::streams::{InputStream, OutputStream, StreamError},
};

/// The most that the host reads at once, and what a pipe holds.
pub const CHUNK_BYTES: usize = 64 << 10;
/// The most that `blocking-write-and-flush` takes.
const SMALL_WRITE_BYTES: usize = 4096;
/// A `read` in a loop puts back all but a line of what it is given, so it is given little.
const REREAD_BYTES: usize = 1024;

pub struct Open {
    pub kind: Kind,
    /// What was put back, last byte first.
    unread: Mutex<Vec<u8>>,
}

pub enum Kind {
    Device(Device),
    Stdin(OnceLock<InputStream>),
    Stdout(OnceLock<OutputStream>),
    Stderr(OnceLock<OutputStream>),
    File(File),
    Buffer(Mutex<io::Cursor<Vec<u8>>>),
    Reader(Arc<Mutex<Pipe>>),
    Writer(Arc<Mutex<Pipe>>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Device {
    Null,
    Zero,
    Full,
    Random,
}

pub struct File {
    /// Before the descriptor, since it must be dropped first.
    pub appender: Option<OutputStream>,
    pub descriptor: Descriptor,
    pub offset: Mutex<u64>,
}

#[derive(Default)]
pub struct Pipe {
    bytes: Vec<u8>,
    has_lost_reader: bool,
    has_lost_writer: bool,
    waiting: Vec<Waker>,
}

pub fn new(kind: Kind) -> Fd {
    Arc::new(Open {
        kind,
        unread: Mutex::default(),
    })
}

pub fn standard(has_stdin: bool) -> Descriptors {
    let stdin = if has_stdin {
        Kind::Stdin(OnceLock::new())
    } else {
        Kind::Device(Device::Null)
    };
    let kinds = [
        stdin,
        Kind::Stdout(OnceLock::new()),
        Kind::Stderr(OnceLock::new()),
    ];
    Arc::new((0..).zip(kinds.map(new)).collect())
}

pub fn null() -> Fd {
    new(Kind::Device(Device::Null))
}

pub fn pipe() -> (Fd, Fd) {
    let pipe = Arc::default();
    (
        new(Kind::Reader(Arc::clone(&pipe))),
        new(Kind::Writer(pipe)),
    )
}

pub fn buffer(bytes: Vec<u8>) -> Fd {
    new(Kind::Buffer(Mutex::new(io::Cursor::new(bytes))))
}

pub fn of(fd: &Fd) -> &Open {
    (&**fd as &dyn Any)
        .downcast_ref()
        .expect("every stream is made here")
}

/// There is one thread, and a panic ends it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("it cannot be poisoned")
}

impl Open {
    pub fn has_unread(&self) -> bool {
        !lock(&self.unread).is_empty()
    }

    pub fn file(&self) -> Option<&File> {
        match &self.kind {
            Kind::File(file) => Some(file),
            _ => None,
        }
    }
}

#[async_trait]
impl Stream for Open {
    async fn read(&self) -> io::Result<Vec<u8>> {
        if self.has_unread() {
            let mut unread = lock(&self.unread);
            let kept = unread.len().saturating_sub(REREAD_BYTES);
            return Ok(unread.drain(kept..).rev().collect());
        }
        pace().await;
        match &self.kind {
            Kind::Device(Device::Null) => Ok(Vec::new()),
            Kind::Device(Device::Zero | Device::Full) => Ok(vec![0; CHUNK_BYTES]),
            Kind::Device(Device::Random) => Ok(wasip2::random::random::get_random_bytes(4096)),
            Kind::Stdin(stream) => read_stream(stream.get_or_init(stdin::get_stdin)).await,
            Kind::File(file) => file.read(),
            Kind::Buffer(buffer) => {
                let mut buffer = lock(buffer);
                let start = buffer.position() as usize;
                let end = buffer.get_ref().len().min(start + CHUNK_BYTES);
                buffer.set_position(end as u64);
                Ok(buffer.get_ref()[start..end].to_vec())
            }
            Kind::Reader(pipe) => {
                until(pipe, |pipe| !pipe.bytes.is_empty() || pipe.has_lost_writer).await;
                let mut pipe = lock(pipe);
                pipe.wake();
                Ok(std::mem::take(&mut pipe.bytes))
            }
            Kind::Stdout(_) | Kind::Stderr(_) | Kind::Writer(_) => Err(plain(Code::BadDescriptor)),
        }
    }

    fn unread(&self, bytes: Vec<u8>) {
        lock(&self.unread).extend(bytes.into_iter().rev());
    }

    async fn write(&self, bytes: &[u8]) -> io::Result<()> {
        if bytes.len() > SMALL_WRITE_BYTES {
            pace().await;
        }
        match &self.kind {
            Kind::Device(Device::Full) => Err(plain(Code::InsufficientSpace)),
            Kind::Device(_) => Ok(()),
            Kind::Stdout(stream) => {
                write_stream(stream.get_or_init(stdout::get_stdout), bytes).await
            }
            Kind::Stderr(stream) => {
                write_stream(stream.get_or_init(stderr::get_stderr), bytes).await
            }
            Kind::File(File {
                appender: Some(stream),
                ..
            }) => write_stream(stream, bytes).await,
            Kind::File(file) => {
                *lock(&file.offset) -= std::mem::take(&mut *lock(&self.unread)).len() as u64;
                file.write(bytes)
            }
            Kind::Buffer(buffer) => {
                lock(buffer).get_mut().extend_from_slice(bytes);
                Ok(())
            }
            Kind::Writer(pipe) => {
                for chunk in bytes.chunks(CHUNK_BYTES) {
                    let has_room = |pipe: &Pipe| pipe.bytes.len() + chunk.len() <= CHUNK_BYTES;
                    until(pipe, |pipe| has_room(pipe) || pipe.has_lost_reader).await;
                    let mut pipe = lock(pipe);
                    if pipe.has_lost_reader {
                        return Err(plain(Code::Pipe));
                    }
                    pipe.bytes.extend_from_slice(chunk);
                    pipe.wake();
                }
                Ok(())
            }
            Kind::Stdin(_) | Kind::Reader(_) => Err(plain(Code::BadDescriptor)),
        }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        if let Kind::Reader(pipe) | Kind::Writer(pipe) = &self.kind {
            let mut pipe = lock(pipe);
            pipe.has_lost_reader |= matches!(self.kind, Kind::Reader(_));
            pipe.has_lost_writer |= matches!(self.kind, Kind::Writer(_));
            pipe.wake();
        }
    }
}

impl File {
    /// A whole chunk, unless the file ends first.
    pub fn read(&self) -> io::Result<Vec<u8>> {
        let mut offset = lock(&self.offset);
        let (bytes, _) = self
            .descriptor
            .read(CHUNK_BYTES as u64, *offset)
            .map_err(|code| match self.descriptor.get_type() {
                Ok(wasip2::filesystem::types::DescriptorType::Directory) => {
                    plain(Code::IsDirectory)
                }
                _ => explained(code),
            })?;
        *offset += bytes.len() as u64;
        Ok(bytes)
    }

    fn write(&self, mut bytes: &[u8]) -> io::Result<()> {
        let mut offset = lock(&self.offset);
        while !bytes.is_empty() {
            let part = &bytes[..bytes.len().min(16 * CHUNK_BYTES)];
            let written = self.descriptor.write(part, *offset).map_err(explained)?;
            *offset += written;
            bytes = &bytes[written as usize..];
        }
        Ok(())
    }
}

impl Pipe {
    fn wake(&mut self) {
        self.waiting.drain(..).for_each(Waker::wake);
    }
}

async fn until(pipe: &Mutex<Pipe>, holds: impl Fn(&Pipe) -> bool) {
    poll_fn(|context| {
        let mut pipe = lock(pipe);
        if holds(&pipe) {
            return Poll::Ready(());
        }
        if !pipe
            .waiting
            .iter()
            .any(|waker| waker.will_wake(context.waker()))
        {
            pipe.waiting.push(context.waker().clone());
        }
        Poll::Pending
    })
    .await;
}

async fn read_stream(stream: &InputStream) -> io::Result<Vec<u8>> {
    loop {
        match stream.read(CHUNK_BYTES as u64) {
            Ok(bytes) if bytes.is_empty() => {}
            Ok(bytes) => return Ok(bytes),
            Err(StreamError::Closed) => return Ok(Vec::new()),
            Err(error) => return Err(stream_error(error)),
        }
        ready(stream.subscribe()).await;
    }
}

async fn write_stream(stream: &OutputStream, mut bytes: &[u8]) -> io::Result<()> {
    if bytes.len() <= SMALL_WRITE_BYTES {
        return stream.blocking_write_and_flush(bytes).map_err(stream_error);
    }
    while !bytes.is_empty() {
        let room = stream.check_write().map_err(stream_error)?;
        let (part, rest) = bytes.split_at(room.min(bytes.len() as u64) as usize);
        if part.is_empty() {
            ready(stream.subscribe()).await;
        } else {
            stream.write(part).map_err(stream_error)?;
        }
        bytes = rest;
    }
    stream.blocking_flush().map_err(stream_error)
}

fn stream_error(error: StreamError) -> io::Error {
    match error {
        StreamError::Closed => plain(Code::Pipe),
        StreamError::LastOperationFailed(error) => {
            explained(filesystem_error_code(&error).unwrap_or(Code::Io))
        }
    }
}
