"""`os.dup` and `os.dup2`, and descriptors for what is no file of the host's. The C library has neither.

A number that is not in the table here is the C library's own. One that is stands for a target, which several
numbers can share.
"""

import contextlib
import errno
import functools
import itertools
import os
import posix
import stat
from collections.abc import Callable
from typing import Any

from . import built_in, resumable
from .errnos import LINUX_NUMBERS, Errno

_TAKE_DESCRIPTORS = """
    fdatasync fstat fsync ftruncate get_blocking get_inheritable isatty lseek pread pwrite read readinto
    set_blocking set_inheritable write
"""
# Far above any that the C library gives out.
_FIRST_NEW_NUMBER = 1 << 20


def error(number: int) -> OSError:
    return OSError(Errno(number) if number in LINUX_NUMBERS else number, os.strerror(number))


class Target:
    """Has the functions of `os` that take a descriptor, as methods that do not."""

    # How many numbers stand for it.
    users = 0

    def __getattr__(self, name: str) -> Any:
        raise error(errno.EBADF)

    def isatty(self) -> bool:
        return False


class Device(Target):
    """One that holds nothing, and never makes anyone wait."""

    kind, is_blocking, is_inheritable = stat.S_IFCHR, True, False

    def __init__(self, source: Callable[[int], bytes]) -> None:
        self._source = source

    def __getattr__(self, name: str) -> Any:
        raise error(errno.EINVAL)

    def read(self, size: int) -> bytes:
        return self._source(size)

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def write(self, data: Any) -> int:
        return memoryview(data).nbytes

    def lseek(self, position: int, whence: int) -> int:
        return 0

    def fstat(self) -> os.stat_result:
        return os.stat_result((self.kind | 0o666, 0, 0, 1, 0, 0, 0, 0, 0, 0))

    def get_blocking(self) -> bool:
        return self.is_blocking

    def set_blocking(self, is_blocking: bool) -> None:
        self.is_blocking = is_blocking

    def get_inheritable(self) -> bool:
        return self.is_inheritable

    def set_inheritable(self, is_inheritable: bool) -> None:
        self.is_inheritable = is_inheritable

    def close(self) -> None:
        """It holds nothing."""


class _Real(Target):
    def __init__(self, number: int) -> None:
        self.number = number

    def __getattr__(self, name: str) -> Any:
        return functools.partial(getattr(posix, name), self.number)

    def isatty(self) -> bool:
        return posix.isatty(self.number)

    def close(self) -> None:
        if _table.get(self.number) is _CLOSED:
            del _table[self.number]
        posix.close(self.number)


# For a number that has been closed, while the C library keeps it open for a duplicate.
_CLOSED = Target()
_table: dict[int, Target] = {}
_new_numbers = itertools.count(_FIRST_NEW_NUMBER)
# Those that a file object uses directly, so that they cannot stand for anything else.
in_direct_use: set[int] = set()
_flush_streams: Callable[[], None]


def install(flush_streams: Callable[[], None]) -> None:
    global _flush_streams
    _flush_streams = flush_streams
    built_in.replace(os, **{name: _routed(name) for name in _TAKE_DESCRIPTORS.split()})
    built_in.replace(os, dup=dup, dup2=dup2, close=close)
    resumable.prepare(vars(os)["read"].__func__)


def add(target: Target) -> int:
    return _assign(next(_new_numbers), target)


def adopt(real: int) -> int:
    """The number for what the C library has just opened. `dup2` may have taken the one that it chose."""
    return add(_Real(real)) if real in _table else real


def target(number: int) -> Target | None:
    """None for a number that is the C library's own."""
    return _table.get(number)


def real_number(number: int) -> int | None:
    """The C library's own for it. A device has none."""
    target = _table.get(number)
    if target is _CLOSED:
        raise error(errno.EBADF)
    return number if target is None else target.number if isinstance(target, _Real) else None


def dup(fd: int, /) -> int:
    return add(_shared(fd))


def dup2(fd: int, fd2: int, inheritable: bool = True) -> int:
    target = _shared(fd)
    if fd2 < 0:
        raise error(errno.EBADF)
    if _table.get(fd2) is target:
        return fd2
    if fd2 in in_direct_use:
        raise OSError(errno.ENOTSUP, "the sandbox cannot redirect an open file object; open the other file")
    if fd2 in (1, 2):
        _flush_streams()
    with contextlib.suppress(OSError):
        close(fd2)
    return _assign(fd2, target)


def close(fd: int) -> None:
    target = _table.get(fd)
    if target is None:
        return posix.close(fd)
    if target is _CLOSED:
        raise error(errno.EBADF)
    _table[fd] = _CLOSED
    # Only a number of the C library's could be taken for open again.
    if fd >= _FIRST_NEW_NUMBER:
        del _table[fd]
    target.users -= 1
    if not target.users:
        target.close()


def _shared(number: int) -> Target:
    if real_number(number) == number and number not in _table:
        posix.fstat(number)
        _assign(number, _Real(number))
    return _table[number]


def _assign(number: int, target: Target) -> int:
    _table[number] = target
    target.users += 1
    return number


def _routed(name: str) -> Callable[..., Any]:
    direct = getattr(posix, name)

    @functools.wraps(direct)
    def routed(fd: int, /, *args: Any) -> Any:
        return getattr(_table[fd], name)(*args) if fd in _table else direct(fd, *args)

    return routed
