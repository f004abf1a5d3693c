"""The file objects of `open`. They go through `os.open` and `os.close`, and so work with any descriptor."""

import _pyio  # type: ignore[import-not-found]
import errno
import io
import os
import signal
import types
import warnings
from collections.abc import Callable
from typing import IO, Any

from wit_world.imports import host

from . import descriptors

_FLAGS = {"r": 0, "w": os.O_CREAT | os.O_TRUNC, "x": os.O_CREAT | os.O_EXCL, "a": os.O_CREAT | os.O_APPEND}


class Stream(io.RawIOBase):
    """Follows its number wherever `os.dup2` points it. It can be made before that is open."""

    _blksize = io.DEFAULT_BUFFER_SIZE

    def __init__(self, number: int, name: object, mode: str, closefd: bool = False) -> None:
        self._number, self.name, self.mode, self.closefd = number, name, mode, closefd

    def fileno(self) -> int:
        return self._number

    def isatty(self) -> bool:
        return os.isatty(self._number)

    _isatty_open_only = isatty

    def readable(self) -> bool:
        return "r" in self.mode or "+" in self.mode

    def writable(self) -> bool:
        return "r" not in self.mode or "+" in self.mode

    def readinto(self, buffer: Any) -> int | None:
        try:
            return os.readinto(self._number, buffer)
        except BlockingIOError:
            return None

    def write(self, data: Any) -> int | None:
        try:
            return os.write(self._number, data)
        except BlockingIOError:
            return None
        except BrokenPipeError:
            # A script that has put back the system's handler means to end quietly.
            if signal.getsignal(signal.SIGPIPE) == signal.SIG_DFL:
                host.exit(128 + signal.SIGPIPE)
            raise descriptors.error(errno.EPIPE) from None

    def close(self) -> None:
        was_open = not self.closed
        super().close()
        if was_open and self.closefd:
            os.close(self._number)


class SeekableStream(Stream):
    def seekable(self) -> bool:
        try:
            self.tell()
        except OSError:
            return False
        return True

    def seek(self, position: int, whence: int = os.SEEK_SET) -> int:
        return os.lseek(self._number, position, whence)

    def truncate(self, size: int | None = None) -> int:
        size = self.tell() if size is None else size
        os.ftruncate(self._number, size)
        return size


def _direct(number: int, name: object, mode: str, closefd: bool) -> io.FileIO:
    """Reads and writes in C, but does not close there, since a duplicate may still need the file.

    A subclass would cost every line that is read or written a third more.
    """
    raw = io.FileIO(number, mode, closefd=False)

    def warn_of_leak(source: object) -> None:
        if closefd:
            warnings.warn(f"unclosed file {source!r}", ResourceWarning, stacklevel=2, source=source)

    def close() -> None:
        if not raw.closed:
            del vars(raw)["close"], vars(raw)["_dealloc_warn"]
            raw.close()
            descriptors.in_direct_use.discard(number)
            if closefd:
                os.close(number)

    vars(raw).update(name=name, close=close, _dealloc_warn=warn_of_leak)
    descriptors.in_direct_use.add(number)
    return raw


def _raw(file: Any, mode: str, closefd: bool, opener: Callable[[Any, int], int] | None) -> io.RawIOBase:
    if isinstance(file, int):
        if file < 0:
            raise ValueError("negative file descriptor")
        # The standard streams outlast a step that wraps one.
        return _around(file, file, mode, closefd and file > 2)
    if not closefd:
        raise ValueError("Cannot use closefd=False with file name")
    access = os.O_RDWR if "+" in mode else os.O_RDONLY if "r" in mode else os.O_WRONLY
    flags = access | _FLAGS[mode[0]]
    number = opener(file, flags) if opener else os.open(file, flags, 0o666)
    try:
        return _around(number, file, mode, True)
    except OSError as error:
        os.close(number)
        if error.errno == errno.EISDIR:
            error.filename = file
        raise


def _around(number: int, name: object, mode: str, closefd: bool) -> io.RawIOBase:
    if number > 2 and descriptors.real_number(number) == number:
        return _direct(number, name, mode, closefd)
    kind = Stream if descriptors.real_number(number) in (0, 1, 2) else SeekableStream
    return kind(number, name, f"{mode[0]}b{mode[1:]}", closefd)


# The library's own `open` in Python, which checks the arguments and stacks the layers, on our raw files.
_layered: Any = vars(_pyio)["open"].__func__
open_file: Callable[..., IO[Any]] = types.FunctionType(
    _layered.__code__,
    {**vars(io), "__name__": __name__, "os": os, "FileIO": _raw},
    None,
    _layered.__defaults__,
)
