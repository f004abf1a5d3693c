//! Messages on a worker's socket: a length, and then postcard. A descriptor travels beside the
//! first byte.

use rustix::{
    io::Errno,
    net::{
        RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
        SendAncillaryMessage, SendFlags,
    },
};
use serde::{Deserialize, Serialize};
use std::{
    collections::VecDeque,
    io,
    io::{IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
};
use tokio::io::{Interest, unix::AsyncFd};

const LENGTH_BYTES: usize = 4;
const READ_BYTES: usize = 64 << 10;

/// Appends `message` to `buffer` as one frame, so that many can go out in one write.
pub fn encode(message: &impl Serialize, buffer: &mut Vec<u8>) {
    let start = buffer.len();
    buffer.extend([0; LENGTH_BYTES]);
    postcard::to_io(message, &mut *buffer).expect("messages are plain data");
    // No inbox takes a length of `u32::MAX`, so a message that is too long is refused, not misread.
    let length = u32::try_from(buffer.len() - start - LENGTH_BYTES).unwrap_or(u32::MAX);
    buffer[start..start + LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
}

/// Registers `socket` with tokio. It stays blocking, so that each call chooses whether to wait.
#[allow(unsafe_code)]
pub fn watch(socket: UnixStream, interest: Interest) -> io::Result<AsyncFd<UnixStream>> {
    // SAFETY: it owns the socket, and nothing replaces that through `get_mut`.
    Ok(unsafe { AsyncFd::register_with_interest(socket, interest) }?)
}

/// Sends what the socket takes now, and returns how much that was.
pub fn send_some(
    socket: impl AsFd,
    bytes: &[u8],
    descriptor: Option<BorrowedFd>,
) -> io::Result<usize> {
    // A peer that has gone has to be an error, and not a SIGPIPE that ends this process.
    let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
    let Some(descriptor) = descriptor.map(|descriptor| [descriptor]) else {
        return Ok(rustix::net::send(socket, bytes, flags)?);
    };
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut beside = SendAncillaryBuffer::new(&mut space);
    beside.push(SendAncillaryMessage::ScmRights(&descriptor));
    Ok(rustix::net::sendmsg(
        socket,
        &[IoSlice::new(bytes)],
        &mut beside,
        flags,
    )?)
}

/// What has arrived and is not yet handled. It grows only as bytes come, whatever a length claims.
pub struct Inbox {
    buffer: Vec<u8>,
    /// How much of the start of `buffer` has been handled. `fill` discards it.
    taken: usize,
    max_message_bytes: usize,
    /// `None` where none are wanted: the kernel then closes any that come.
    descriptors: Option<VecDeque<OwnedFd>>,
}

impl Inbox {
    /// For the host's end of the socket. It takes no descriptors, and no message over the given
    /// size.
    pub fn from_a_worker(max_message_bytes: u64) -> Self {
        let max_message_bytes = max_message_bytes.min(u64::from(u32::MAX) - 1) as usize;
        Self {
            buffer: Vec::new(),
            taken: 0,
            max_message_bytes,
            descriptors: None,
        }
    }

    /// For a worker's end of the socket. It takes descriptors, and any message that a frame can
    /// hold.
    pub fn from_the_host() -> Self {
        Self {
            descriptors: Some(VecDeque::new()),
            ..Self::from_a_worker(u64::MAX)
        }
    }

    /// Reads once, without waiting unless it `blocks`. The end of the stream is an error.
    pub fn fill(&mut self, socket: impl AsFd, blocks: bool) -> io::Result<usize> {
        self.buffer.drain(..std::mem::take(&mut self.taken));
        // One large message must not keep its memory for the rest of the session.
        if self.buffer.is_empty() {
            self.buffer.shrink_to(2 * READ_BYTES);
        }
        let flags = if blocks {
            RecvFlags::empty()
        } else {
            RecvFlags::DONTWAIT
        };
        let length = loop {
            match self.receive(socket.as_fd(), flags) {
                Err(Errno::INTR) => {}
                received => break received?,
            }
        };
        if length == 0 {
            Err(io::ErrorKind::UnexpectedEof.into())
        } else {
            Ok(length)
        }
    }

    /// The next message and its size on the wire, or `None` until all of it has arrived. It does
    /// not read the socket.
    pub fn next<'a, T: Deserialize<'a>>(&'a mut self) -> io::Result<Option<(T, usize)>> {
        let Some((length, rest)) = self.buffer[self.taken..].split_first_chunk::<LENGTH_BYTES>()
        else {
            return Ok(None);
        };
        let length = u32::from_le_bytes(*length) as usize;
        if length > self.max_message_bytes {
            return Err(malformed("a message is too large"));
        }
        let Some(bytes) = rest.get(..length) else {
            return Ok(None);
        };
        self.taken += LENGTH_BYTES + length;
        match postcard::take_from_bytes(bytes) {
            Ok((message, [])) => Ok(Some((message, LENGTH_BYTES + length))),
            _ => Err(malformed("a message cannot be read")),
        }
    }

    /// Blocks the thread until a whole message has arrived.
    pub fn wait_for<T: for<'a> Deserialize<'a>>(&mut self, socket: impl AsFd) -> io::Result<T> {
        loop {
            if let Some((message, _)) = self.next()? {
                return Ok(message);
            }
            self.fill(&socket, true)?;
        }
    }

    /// The next descriptor. They come in the order that they were sent, each no later than its
    /// message.
    pub fn take_descriptor(&mut self) -> io::Result<OwnedFd> {
        // The kernel drops a descriptor for which the process has no room.
        self.descriptors
            .as_mut()
            .and_then(VecDeque::pop_front)
            .ok_or_else(|| Errno::MFILE.into())
    }

    fn receive(&mut self, socket: BorrowedFd, flags: RecvFlags) -> Result<usize, Errno> {
        let Some(descriptors) = &mut self.descriptors else {
            self.buffer.reserve(READ_BYTES);
            return Ok(rustix::net::recv(
                socket,
                rustix::buffer::spare_capacity(&mut self.buffer),
                flags,
            )?
            .0);
        };
        // Zeroing is the price of `recvmsg`, so a small message gets a small buffer.
        let (start, mut space) = (
            self.buffer.len(),
            [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))],
        );
        self.buffer
            .resize(start + if start == 0 { 4096 } else { READ_BYTES }, 0);
        let mut beside = RecvAncillaryBuffer::new(&mut space);
        let received = rustix::net::recvmsg(
            socket,
            &mut [IoSliceMut::new(&mut self.buffer[start..])],
            &mut beside,
            flags | RecvFlags::CMSG_CLOEXEC,
        );
        self.buffer
            .truncate(start + received.as_ref().map_or(0, |received| received.bytes));
        for message in beside.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = message {
                descriptors.extend(received);
            }
        }
        Ok(received?.bytes)
    }
}

/// The error for a peer that has broken the protocol.
pub fn malformed(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}

pub fn require(holds: bool, otherwise: &str) -> io::Result<()> {
    if holds {
        Ok(())
    } else {
        Err(malformed(otherwise))
    }
}
