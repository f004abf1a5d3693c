"""Files: the reason for a denial in its exception, the usual devices, and a flush at exit."""

import builtins
import contextlib
import errno
import functools
import io
import os
import stat
import sys
import tempfile
import weakref
from collections.abc import Callable
from typing import IO, Any

from . import bundle, denials, streams
from .errnos import LINUX_NUMBERS, Errno

_open = io.open
_written: weakref.WeakSet[IO[Any]] = weakref.WeakSet()
# What `chmod` has asked for, by inode.
_modes: dict[int, int] = {}
_STREAMS = {"/dev/stdin": 0, "/dev/stdout": 1, "/dev/stderr": 2}
_TAKE_PATHS = """
    chdir link listdir lstat mkdir open remove rename replace rmdir scandir stat symlink truncate unlink utime
"""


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
    os.fstat, os.chmod = _with_usual_mode(os.fstat), _chmod
    for name in _TAKE_PATHS.split():
        original = getattr(os, name)
        wrapper = functools.wraps(original)(
            _explained(_with_usual_mode(original) if "stat" in name else original)
        )
        setattr(os, name, wrapper)
        for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if original in supported:
                supported.add(wrapper)
    tempfile.tempdir = "/tmp"


def flush_all() -> None:
    for file in list(_written) if _written else ():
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


def _with_usual_mode(function: Callable[..., os.stat_result]) -> Callable[..., os.stat_result]:
    """WASI has no permissions, and an archive made with none would unpack into files that no one can read."""

    def with_usual_mode(*args: Any, **options: Any) -> os.stat_result:
        parts: Any = function(*args, **options).__reduce__()[1]
        (mode, *fields), extras = parts
        return os.stat_result(
            (mode | _modes.get(fields[0], 0o644 if stat.S_ISREG(mode) else 0o755), *fields), extras
        )

    return with_usual_mode


def _chmod(path: Any, mode: int, **options: Any) -> None:
    before = os.stat(path)
    _modes[before.st_ino] = stat.S_IMODE(mode)
    is_incidental = sys._getframe(1).f_globals["__name__"] in ("tarfile", "tempfile")
    if stat.S_IMODE(before.st_mode) != stat.S_IMODE(mode) and not is_incidental:
        print(f"warning: the mode of {path} holds only inside the sandbox", file=sys.stderr)


def _explained(function: Callable[..., Any]) -> Callable[..., Any]:
    def explained(*args: Any, **options: Any) -> Any:
        if function is not _open_any and args and bundle.holds(args[0]):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), args[0])
        try:
            return function(*args, **options)
        except OSError as error:
            if error.errno in LINUX_NUMBERS:
                error.errno = Errno(error.errno)
            if isinstance(error, PermissionError | FileNotFoundError) and (reason := denials.take()):
                error.strerror = f"{error.strerror} ({reason})"
            raise

    return explained
