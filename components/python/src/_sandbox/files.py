"""Files: the reason for a denial in its exception, the usual devices, and a flush at exit."""

import builtins
import contextlib
import errno
import functools
import io
import os
import tempfile
import weakref
from collections.abc import Callable
from typing import IO, Any

from . import bundle, denials, streams

_open = io.open
_written: weakref.WeakSet[IO[Any]] = weakref.WeakSet()
_STREAMS = {"/dev/stdin": 0, "/dev/stdout": 1, "/dev/stderr": 2}
_TAKE_PATHS = """
    chdir link listdir lstat mkdir open remove rename replace rmdir scandir stat symlink truncate unlink utime
"""
_LINUX_NUMBERS = {
    errno.EPERM: 1, errno.ENOENT: 2, errno.EACCES: 13, errno.EEXIST: 17, errno.ENOTDIR: 20, errno.EISDIR: 21,
    errno.EINVAL: 22, errno.ENOTEMPTY: 39, errno.ELOOP: 40,
}  # fmt: skip


class _Errno(int):
    """Equal to the constant in `errno`, which has WASI's numbers, and shown as the number that people know."""

    def __repr__(self) -> str:
        return str(_LINUX_NUMBERS[self])


class _Null(io.RawIOBase):
    name = os.devnull

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: object) -> int:
        return 0

    def write(self, data: Any) -> int:
        return len(data)


def install() -> None:
    builtins.open = io.open = functools.wraps(_open)(_explained(_open_any))
    for name in _TAKE_PATHS.split():
        original = getattr(os, name)
        wrapper = functools.wraps(original)(_explained(original))
        setattr(os, name, wrapper)
        for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if original in supported:
                supported.add(wrapper)
    tempfile.tempdir = "/tmp"


def flush_all() -> None:
    for file in list(_written):
        with contextlib.suppress(ValueError):
            file.flush()


def _open_any(file: Any, mode: str = "r", *args: Any, **options: Any) -> IO[Any]:
    path = os.fspath(file) if isinstance(file, os.PathLike) else file
    if path == os.devnull or bundle.holds(path):
        binary: Any = _Null() if path == os.devnull else io.BytesIO(bundle.read(path))
        return binary if "b" in mode else io.TextIOWrapper(binary, options.get("encoding"))
    file = _STREAMS.get(path, file) if isinstance(path, str) else file
    if file in (0, 1, 2) and len(args) < 5:
        streams.flush()
        options["closefd"] = False
    opened: IO[Any] = _open(file, mode, *args, **options)
    if mode not in ("r", "rb", "rt"):
        _written.add(opened)
    return opened


def _explained(function: Callable[..., Any]) -> Callable[..., Any]:
    def explained(*args: Any, **options: Any) -> Any:
        if function is not _open_any and args and bundle.holds(args[0]):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), args[0])
        try:
            return function(*args, **options)
        except OSError as error:
            if error.errno in _LINUX_NUMBERS:
                error.errno = _Errno(error.errno)
            if isinstance(error, PermissionError | FileNotFoundError) and (reason := denials.take()):
                error.strerror = f"{error.strerror} ({reason})"
            raise

    return explained
