//! Messages on a worker's socket: a length, and then postcard. A descriptor travels beside the first byte.

use rustix::{
    io::Errno,
    net::{
        RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
        SendFlags,
    },
};
use serde::{Deserialize, Serialize};
use std::{
    collections::VecDeque,
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
};
use tokio::io::{Interest, unix::AsyncFd};

const LENGTH_BYTES: usize = 4;
const READ_BYTES: usize = 64 << 10;

pub(super) fn encode(message: &impl Serialize, buffer: &mut Vec<u8>) {
    let start = buffer.len();
    buffer.extend([0; LENGTH_BYTES]);
    postcard::to_io(message, &mut *buffer).expect("messages are plain data");
    let length = u32::try_from(buffer.len() - start - LENGTH_BYTES).unwrap_or(u32::MAX);
    buffer[start..start + LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
}

/// Leaves the socket blocking, so that each call chooses whether to wait.
#[allow(unsafe_code)]
pub(super) fn watch(socket: UnixStream, interest: Interest) -> io::Result<AsyncFd<UnixStream>> {
    // SAFETY: it owns the socket, and nothing replaces that through `get_mut`.
    Ok(unsafe { AsyncFd::register_with_interest(socket, interest) }?)
}

/// Sends what the socket takes now, and returns how much that was.
pub(super) fn send_some(
    socket: impl AsFd,
    bytes: &[u8],
    descriptor: Option<BorrowedFd>,
) -> io::Result<usize> {
    let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
    let Some(descriptor) = descriptor.map(|descriptor| [descriptor]) else {
        return Ok(rustix::net::send(socket, bytes, flags)?);
    };
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut beside = SendAncillaryBuffer::new(&mut space);
    beside.push(SendAncillaryMessage::ScmRights(&descriptor));
    Ok(rustix::net::sendmsg(socket, &[IoSlice::new(bytes)], &mut beside, flags)?)
}

/// What has arrived and is not yet handled. It grows only as bytes come, whatever a length claims.
pub(crate) struct Inbox {
    buffer: Vec<u8>,
    taken: usize,
    max_message_bytes: usize,
    /// `None` where none are wanted: the kernel then closes any that come.
    descriptors: Option<VecDeque<OwnedFd>>,
}

impl Inbox {
    pub(super) fn from_a_worker(max_message_bytes: u64) -> Self {
        let max_message_bytes = max_message_bytes.min(u64::from(u32::MAX) - 1) as usize;
        Self { buffer: Vec::new(), taken: 0, max_message_bytes, descriptors: None }
    }

    pub(super) fn from_the_host() -> Self {
        Self { descriptors: Some(VecDeque::new()), ..Self::from_a_worker(u64::MAX) }
    }

    /// Reads once, without waiting unless it `blocks`. The end of the stream is an error.
    pub(super) fn fill(&mut self, socket: impl AsFd, blocks: bool) -> io::Result<usize> {
        self.buffer.drain(..std::mem::take(&mut self.taken));
        if self.buffer.is_empty() {
            self.buffer.shrink_to(2 * READ_BYTES);
        }
        let flags = if blocks { RecvFlags::empty() } else { RecvFlags::DONTWAIT };
        let length = loop {
            match self.receive(socket.as_fd(), flags) {
                Err(Errno::INTR) => {}
                received => break received?,
            }
        };
        if length == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(length) }
    }

    /// With its size.
    pub(super) fn next<'a, T: Deserialize<'a>>(&'a mut self) -> io::Result<Option<(T, usize)>> {
        let Some((length, rest)) = self.buffer[self.taken..].split_first_chunk::<LENGTH_BYTES>() else {
            return Ok(None);
        };
        let length = u32::from_le_bytes(*length) as usize;
        if length > self.max_message_bytes {
            return Err(malformed("a message is too large"));
        }
        let Some(bytes) = rest.get(..length) else { return Ok(None) };
        self.taken += LENGTH_BYTES + length;
        match postcard::take_from_bytes(bytes) {
            Ok((message, [])) => Ok(Some((message, LENGTH_BYTES + length))),
            _ => Err(malformed("a message cannot be read")),
        }
    }

    pub(super) fn wait_for<T: for<'a> Deserialize<'a>>(&mut self, socket: impl AsFd) -> io::Result<T> {
        loop {
            if let Some((message, _)) = self.next()? {
                return Ok(message);
            }
            self.fill(&socket, true)?;
        }
    }

    /// They come in the order that they were sent, each no later than its message.
    pub(super) fn take_descriptor(&mut self) -> io::Result<OwnedFd> {
        self.descriptors.as_mut().and_then(VecDeque::pop_front).ok_or_else(|| Errno::MFILE.into())
    }

    fn receive(&mut self, socket: BorrowedFd, flags: RecvFlags) -> Result<usize, Errno> {
        let Some(descriptors) = &mut self.descriptors else {
            self.buffer.reserve(READ_BYTES);
            return Ok(rustix::net::recv(socket, rustix::buffer::spare_capacity(&mut self.buffer), flags)?.0);
        };
        // Zeroing is the price of `recvmsg`, so a small message gets a small buffer.
        let (start, mut space) =
            (self.buffer.len(), [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        self.buffer.resize(start + if start == 0 { 4096 } else { READ_BYTES }, 0);
        let mut beside = RecvAncillaryBuffer::new(&mut space);
        let received = rustix::net::recvmsg(
            socket,
            &mut [IoSliceMut::new(&mut self.buffer[start..])],
            &mut beside,
            flags | RecvFlags::CMSG_CLOEXEC,
        );
        self.buffer.truncate(start + received.as_ref().map_or(0, |received| received.bytes));
        for message in beside.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = message {
                descriptors.extend(received);
            }
        }
        Ok(received?.bytes)
    }
}

pub(super) fn malformed(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}
