"""`os.pipe`. A pipe is a buffer in this script until a child is given an end, and the host's from then on."""

import errno
import select
import stat
from typing import Any

from wit_world.imports import processes

from . import bells, descriptors, resumable, turns

CHUNK_BYTES = 64 << 10
# A decoder that is told of the end cannot go on from one of these.
_UNFINISHED_TEXT = bytes([ord("\r"), *range(0x80, 0x100)])


class _Pipe:
    def __init__(self) -> None:
        self.unread, self.unsent = bytearray(), bytearray()
        self.is_read_open = self.is_write_open = True
        # No writer is left, and no reader is left.
        self.is_ended = self.is_broken = False
        self.is_shared = False
        self.reader: processes.Reader
        self.writer: processes.Writer

    def share(self) -> None:
        if self.is_shared:
            return
        self.reader, self.writer = processes.pipe()
        self.has_more, self.has_room = bells.Bell(self.reader), bells.Bell(self.writer, self._resume)
        self.is_shared, self.is_ended = True, False
        _sending.add(self)
        if self.unread:
            self.writer.write(bytes(self.unread))
            self.unread.clear()
        if not self.is_read_open:
            self.close_read()
        if not self.is_write_open:
            self.close_write()

    def fetch(self) -> None:
        if not self.is_shared or self.is_ended or not self.has_more.has_rung():
            return
        data = self.reader.read()
        if data is None:
            self.is_ended = True
        elif data:
            self.unread += data
        else:
            self.has_more.arm()

    def send(self) -> None:
        while self.unsent:
            written = self.writer.write(bytes(self.unsent[:CHUNK_BYTES]))
            if written is processes.Written.FULL:
                break
            self.is_broken = written is processes.Written.CLOSED
            del self.unsent[: None if self.is_broken else CHUNK_BYTES]
        self.has_room.arm()
        (bells.needs_listening.add if self.unsent else bells.needs_listening.discard)(self)

    def is_sent(self) -> bool:
        return not self.unsent

    def close_read(self) -> None:
        self.is_read_open, self.is_ended = False, True
        self.unread.clear()
        if self.is_shared:
            self.has_more.close()
            bells.drop(self.reader)
        else:
            self.is_broken = True

    def close_write(self) -> None:
        self.is_write_open = False
        if not self.is_shared:
            self.is_ended = True
        elif not self.unsent:
            _sending.remove(self)
            self.has_room.close()
            bells.drop(self.writer)

    def _resume(self) -> None:
        if self.unsent:
            self.send()
            if not self.is_write_open:
                self.close_write()


# Those of which this script still holds the host's writer.
_sending: set[_Pipe] = set()


class End(descriptors.Device):
    kind = stat.S_IFIFO

    def __init__(self, pipe: _Pipe) -> None:
        self._pipe = pipe

    def events(self) -> int:
        """As `select.poll` would give them."""
        raise NotImplementedError

    def read(self, size: int) -> bytes:
        raise descriptors.error(errno.EBADF)

    def write(self, data: Any) -> int:
        raise descriptors.error(errno.EBADF)

    def lseek(self, position: int, whence: int) -> int:
        raise descriptors.error(errno.ESPIPE)


class ReadEnd(End):
    # While it is hurried, a read that would wait gives nothing instead, and sets `has_run_dry`.
    is_hurried = has_run_dry = holds_text = False

    def for_child(self) -> processes.Reader:
        if self._pipe.is_shared and self._pipe.unread:
            raise OSError(
                errno.ENOTSUP, "the sandbox cannot pass on a pipe that is partly read; use `input` instead"
            )
        self._pipe.share()
        return self._pipe.reader

    def events(self) -> int:
        self.has_more_than(0)
        return (select.POLLIN if self._pipe.unread else 0) | (select.POLLHUP if self._pipe.is_ended else 0)

    def unread_bytes(self) -> int:
        return len(self._pipe.unread)

    def has_more_than(self, count: int) -> bool:
        """Or never will have."""
        if len(self._pipe.unread) <= count:
            self._pipe.fetch()
        return len(self._pipe.unread) > count or self._pipe.is_ended

    def read(self, size: int) -> bytes:
        if self.is_hurried:
            size = min(size, self._bytes_at_hand())
        elif size and not turns.wait_until(self.events, None if self.is_blocking else 0, True):
            raise descriptors.error(errno.EAGAIN)
        data = bytes(self._pipe.unread[:size])
        del self._pipe.unread[:size]
        return data

    def close(self) -> None:
        self._pipe.close_read()

    def _bytes_at_hand(self) -> int:
        unread = self._pipe.unread
        while not self._pipe.is_ended:
            if count := len(unread.rstrip(_UNFINISHED_TEXT) if self.holds_text else unread):
                return count
            if not self.has_more_than(len(unread)):
                self.has_run_dry = True
                return 0
        return len(unread)


class WriteEnd(End):
    def for_child(self) -> processes.Writer:
        self._pipe.share()
        return self._pipe.writer

    def events(self) -> int:
        pipe = self._pipe
        has_room = not pipe.is_shared or (pipe.is_sent() and pipe.has_room.has_rung())
        return (select.POLLOUT if has_room else 0) | (select.POLLERR if pipe.is_broken else 0)

    def is_sent(self) -> bool:
        return self._pipe.is_sent()

    def write(self, data: Any) -> int:
        """Only the main thread waits, and only for a child. Any other reader may not get its turn."""
        pipe, view = self._pipe, memoryview(data).cast("B")
        if pipe.is_broken:
            raise descriptors.error(errno.EPIPE)
        if not pipe.is_shared:
            pipe.unread += view
        elif self.is_blocking:
            pipe.unsent += view
            pipe.send()
            if turns.current() is None:
                turns.wait_until(pipe.is_sent, None)
        else:
            view = view[:CHUNK_BYTES]
            written = pipe.writer.write(bytes(view)) if pipe.is_sent() else processes.Written.FULL
            pipe.has_room.arm()
            if written is processes.Written.FULL:
                raise descriptors.error(errno.EAGAIN)
            pipe.is_broken = written is processes.Written.CLOSED
        if pipe.is_broken:
            raise descriptors.error(errno.EPIPE)
        return len(view)

    def close(self) -> None:
        self._pipe.close_write()


def pipe() -> tuple[int, int]:
    both = _Pipe()
    return descriptors.add(ReadEnd(both)), descriptors.add(WriteEnd(both))


def look_for_breaks() -> None:
    """The host rings no bell when a pipe's last reader has gone."""
    for each in _sending:
        each.is_broken = each.is_broken or each.writer.write(b"") is processes.Written.CLOSED


resumable.prepare(ReadEnd.read)
