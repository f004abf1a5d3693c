"""The modes and owners of files. WASI has neither, so the host is asked for a mode by its file's path."""

import errno
import os
import posix
import stat
from collections.abc import Callable, Iterator
from typing import Any, Self

from componentize_py_types import Err
from wit_world.imports import modes as host

from . import descriptors
from .stand_ins import pwd

_ERRORS = {host.Failure.NOT_FOUND: errno.ENOENT, host.Failure.NOT_PERMITTED: errno.EPERM}
# What the host gives a new file and a new directory by itself.
_FILE_MODE, _DIRECTORY_MODE = 0o644, 0o755

_creation_mask = 0o022
# Where each of the C library's descriptors was opened.
_opened_at: dict[int, str] = {}


class DirEntry:
    """The one in C would give a status with no mode, which `shutil.copytree` would then copy."""

    __slots__ = (
        "_entry",
        "_place",
        "inode",
        "is_dir",
        "is_file",
        "is_junction",
        "is_symlink",
        "name",
        "path",
    )

    def __init__(self, entry: Any, directory: str | None) -> None:
        self._entry, self._place, self.name, self.path = entry, directory, entry.name, entry.path
        self.is_dir, self.is_file, self.is_symlink = entry.is_dir, entry.is_file, entry.is_symlink
        self.inode, self.is_junction = entry.inode, entry.is_junction

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        place = self._place and os.path.join(self._place, os.fsdecode(self.name))
        return _completed(self._entry.stat(follow_symlinks=follow_symlinks), place, follow_symlinks)

    def __fspath__(self) -> Any:
        return self.path

    def __repr__(self) -> str:
        return repr(self._entry)

    def __class_getitem__(cls, item: object) -> type[Self]:
        return cls


class _Entries(Iterator[DirEntry]):
    def __init__(self, entries: Any, directory: str | None) -> None:
        self._entries, self._directory, self.close = entries, directory, entries.close

    def __next__(self) -> DirEntry:
        return DirEntry(next(self._entries), self._directory)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def umask(mask: int, /) -> int:
    global _creation_mask
    before, _creation_mask = _creation_mask, mask & 0o777
    return before


def chmod(path: Any, mode: int, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> None:
    is_link = not follow_symlinks and stat.S_ISLNK(os.lstat(path, dir_fd=dir_fd).st_mode)
    if is_link:
        raise NotImplementedError("chmod: follow_symlinks unavailable on this platform")
    if isinstance(path, int) and os.fstat(path).st_nlink == 0:
        return
    place = locate(path, dir_fd)
    if place is None:
        raise OSError(errno.ENOTSUP, "the sandbox cannot find this open file; use its path")
    try:
        host.set_mode(place, mode & 0o777)
    except Err as failure:
        number = _ERRORS.get(failure.value, errno.EIO)
        raise OSError(
            number, os.strerror(number), path if isinstance(path, int) else os.fspath(path)
        ) from None


def opening(open_real: Callable[..., int]) -> Callable[..., int]:
    def open_with_mode(path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
        place, mode = locate(path, dir_fd), mode & ~_creation_mask & 0o777
        sets_mode = place and flags & os.O_CREAT and mode != _FILE_MODE and host.get_mode(place, True) is None
        number = open_real(path, flags, dir_fd=dir_fd)
        _opened_at[number] = place or ""
        if sets_mode:
            chmod(place, mode)
        return number

    return open_with_mode


def making(mkdir: Callable[..., None]) -> Callable[..., None]:
    def mkdir_with_mode(path: Any, mode: int = 0o777, *, dir_fd: int | None = None) -> None:
        mkdir(path, dir_fd=dir_fd)
        if (mode := mode & ~_creation_mask & 0o777) != _DIRECTORY_MODE:
            chmod(path, mode, dir_fd=dir_fd)

    return mkdir_with_mode


def scanning(scandir: Callable[..., Any]) -> Callable[..., _Entries]:
    def scandir_with_modes(path: Any = None) -> _Entries:
        return _Entries(scandir(path), locate("." if path is None else path, None))

    return scandir_with_modes


def reporting(stat_real: Callable[..., os.stat_result], follows: bool) -> Callable[..., os.stat_result]:
    def stat_with_mode(path: Any, **options: Any) -> os.stat_result:
        status = stat_real(path, **options)
        return _completed(
            status, locate(path, options.get("dir_fd")), options.get("follow_symlinks", follows)
        )

    return stat_with_mode


def _completed(status: os.stat_result, place: str | None, follows: bool) -> os.stat_result:
    parts: Any = status.__reduce__()[1]
    (mode, inode, device, links, _, _, *rest), extras = parts
    if not stat.S_IMODE(mode):
        known = host.get_mode(place, follows) if place else None
        mode |= known if known is not None else _FILE_MODE if stat.S_ISREG(mode) else _DIRECTORY_MODE
    return os.stat_result((mode, inode, device, links, pwd.ID, pwd.ID, *rest), extras)


def locate(path: Any, dir_fd: int | None) -> str | None:
    """The absolute path. An open file has none once it has been moved or removed."""
    if not isinstance(path, int):
        name = os.fsdecode(path)
        start = "/" if name.startswith("/") else posix.getcwd() if dir_fd is None else locate(dir_fd, None)
        return start and name and os.path.join(start, name)
    real = descriptors.real_number(path)
    if real is None or not (place := _opened_at.get(real)):
        return None
    try:
        return place if posix.stat(place).st_ino == posix.fstat(real).st_ino else None
    except OSError:
        return None
