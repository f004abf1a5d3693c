"""Files: the reason for a denial in its exception, the usual devices, and a flush at exit."""

import builtins
import contextlib
import errno
import functools
import io
import os
import pathlib
import stat
import tarfile
import tempfile
import tokenize
import weakref
from collections.abc import Callable
from typing import IO, Any

from . import built_in, bundle, denials, descriptors, devices, modes, pipes, process_calls, streams
from .errnos import LINUX_NUMBERS, Errno
from .file_objects import open_file
from .stand_ins import grp, pwd

_written: weakref.WeakSet[IO[Any]] = weakref.WeakSet()
_TAKE_PATHS = """
    chdir link listdir lstat mkdir open readlink remove rename replace rmdir scandir stat symlink truncate
    unlink utime
"""


def install() -> None:
    built_in.replace(io, open=functools.wraps(io.open)(_explained(_open_any)))
    builtins.open = io.open
    # These have kept the one that they found on import.
    vars(tokenize).update(_builtin_open=io.open)
    vars(tarfile).update(bltn_open=io.open)
    chmod = _explained(modes.chmod)
    built_in.replace(os, fstat=modes.reporting(os.fstat, True), chmod=chmod, fchmod=chmod, umask=modes.umask)
    built_in.replace(os, access=_with_modes_and_devices(os.access), pipe=pipes.pipe)
    vars(os).update(DirEntry=modes.DirEntry)
    adapters: dict[str, Any] = {
        "open": lambda real: _with_devices(modes.opening(real)),
        "mkdir": modes.making,
        "scandir": modes.scanning,
        "stat": lambda real: _status(modes.reporting(real, True)),
        "lstat": lambda real: _status(modes.reporting(real, False)),
    }
    for name in _TAKE_PATHS.split():
        original = getattr(os, name)
        adapted = adapters[name](_for_the_host(original)) if name in adapters else _for_the_host(original)
        built_in.replace(os, **{name: functools.wraps(original)(_explained(adapted))})
        for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if original in supported:
                supported.add(getattr(os, name))
    # It has looked for these modules already.
    pathlib.Path.owner = lambda path, **options: pwd.getpwuid(path.stat(**options).st_uid).pw_name  # type: ignore[method-assign]
    pathlib.Path.group = lambda path, **options: grp.getgrgid(path.stat(**options).st_gid).gr_name  # type: ignore[method-assign]
    tempfile.tempdir = "/tmp"


def flush_all() -> None:
    for file in list(_written) if _written else ():
        with contextlib.suppress(ValueError, BrokenPipeError):
            file.flush()


def _open_any(file: Any, mode: str = "r", *args: Any, **options: Any) -> IO[Any]:
    if bundle.holds(file):
        binary = io.BytesIO(bundle.read(os.fspath(file)))
        return binary if "b" in mode else io.TextIOWrapper(binary, options.get("encoding"))
    if file in (0, 1, 2):
        streams.flush()
    opened = open_file(file, mode, *args, **options)
    if mode not in ("r", "rb", "rt"):
        _written.add(opened)
    return opened


def _device_opener(path: object) -> Callable[[], int] | None:
    return devices.OPENERS.get(os.fsdecode(path)) if isinstance(path, str | bytes | os.PathLike) else None


def _with_devices(open_real: Callable[..., int]) -> Callable[..., int]:
    def open_any(path: Any, flags: int, *args: Any, **options: Any) -> int:
        opener = _device_opener(path)
        return opener() if opener else descriptors.adopt(open_real(path, flags, *args, **options))

    return open_any


def _with_modes_and_devices(access: Callable[..., bool]) -> Callable[..., bool]:
    def access_any(path: Any, mode: int, **options: Any) -> bool:
        if not (_device_opener(path) or access(path, mode, **options)):
            return not mode & os.W_OK and process_calls.is_command(path)
        return not mode & os.X_OK or bool(os.stat(path, dir_fd=options.get("dir_fd")).st_mode & stat.S_IXUSR)

    return access_any


def _status(stat_real: Callable[..., os.stat_result]) -> Callable[..., os.stat_result]:
    def stat_any(path: Any, **options: Any) -> os.stat_result:
        if isinstance(path, int):
            return os.fstat(path)
        if _device_opener(path):
            return descriptors.Device(bytes).fstat()
        try:
            return stat_real(path, **options)
        except FileNotFoundError:
            if not process_calls.is_command(path):
                raise
        return os.stat_result((stat.S_IFREG | 0o755, 0, 0, 1, 0, 0, 0, 0, 0, 0))

    return stat_any


def _for_the_host(function: Callable[..., Any]) -> Callable[..., Any]:
    """The host has no file of the bundle, and the C library knows no duplicate of a descriptor."""

    def for_the_host(*args: Any, **options: Any) -> Any:
        if args and bundle.holds(args[0]):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(args[0]))
        if args and isinstance(args[0], int):
            args = (_real(args[0]), *args[1:])
        for name in options:
            if name.endswith("dir_fd") and options[name] is not None:
                options[name] = _real(options[name])
        return function(*args, **options)

    return for_the_host


def _real(number: int) -> int:
    real = descriptors.real_number(number)
    return number if real is None else real


def _explained(function: Callable[..., Any]) -> Callable[..., Any]:
    def explained(*args: Any, **options: Any) -> Any:
        try:
            return function(*args, **options)
        except OSError as error:
            if error.errno in LINUX_NUMBERS:
                error.errno = Errno(error.errno)
            if isinstance(error, PermissionError | FileNotFoundError) and (reason := denials.take()):
                error.strerror = f"{error.strerror} ({reason})"
            raise

    return explained
