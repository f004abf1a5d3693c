"""The locks of the `fcntl` module. WASI has none, so they hold only within the script."""

import errno
import functools
import os
import sys
import weakref
from collections.abc import Callable
from typing import Any

from . import turns
from .refusals import refusal

LOCK_SH, LOCK_EX, LOCK_NB, LOCK_UN = 1, 2, 4, 8
F_DUPFD, F_GETFD, F_SETFD, F_GETFL, F_SETFL = range(5)
FD_CLOEXEC = 1
fcntl = ioctl = refusal("the sandbox has only the locks of fcntl; use os.dup or os.set_blocking")

# By descriptor: the inode, whether the lock is exclusive, and whether its file is still open.
_held: dict[int, tuple[int, bool, Callable[[], bool]]] = {}


def flock(fd: Any, operation: int, /) -> None:
    _warn()
    number = fd if isinstance(fd, int) else fd.fileno()
    inode, is_exclusive = os.fstat(number).st_ino, bool(operation & LOCK_EX)
    _held.pop(number, None)
    if operation & LOCK_UN:
        return

    def is_free() -> bool:
        return not any(
            other == inode and (is_exclusive or is_sole) and is_open()
            for other, is_sole, is_open in _held.values()
        )

    if operation & LOCK_NB and not is_free():
        raise BlockingIOError(errno.EAGAIN, os.strerror(errno.EAGAIN))
    turns.wait_until(is_free, None)
    _held[number] = inode, is_exclusive, _watch(fd, number, inode)


def lockf(fd: Any, cmd: int, len: int = 0, start: int = 0, whence: int = 0, /) -> None:
    """These belong to the process, so one script never waits for its own."""
    _warn()
    os.fstat(fd if isinstance(fd, int) else fd.fileno())


def _watch(file: Any, number: int, inode: int) -> Callable[[], bool]:
    reference = None if isinstance(file, int) else weakref.ref(file)

    def is_open() -> bool:
        if reference:
            return not getattr(reference(), "closed", True)
        try:
            return os.fstat(number).st_ino == inode
        except OSError:
            return False

    return is_open


@functools.cache
def _warn() -> None:
    print("warning: file locks hold only inside the sandbox", file=sys.stderr)
