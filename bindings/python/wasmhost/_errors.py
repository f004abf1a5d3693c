"""Exceptions."""

import errno
import re
from typing import Literal, cast

ErrorKind = Literal[
    "policy",
    "program",
    "not_installed",
    "input",
    "host",
    "unsealed",
    "tampered",
    "ended",
    "inactive_token",
    "conflict",
    "package",
    "file",
]


class Error(Exception):
    """Something that wasmhost could not do.

    Once a session has started, what goes wrong is in its report instead.
    """

    def __init__(self, message: str, kind: ErrorKind = "input", help: str | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.help = help


class ToolError(Exception):
    """Raise it in a tool to tell the guest why. Of any other exception, the guest learns only the type."""


class FileError(Error, OSError):
    """A session's file cannot be read, written or listed.

    It is also the `OSError` that `open` would raise, such as `FileNotFoundError`.
    """

    _errno: int | None = None

    def __init__(self, message: str, kind: ErrorKind = "file", help: str | None = None) -> None:
        super().__init__(message, kind, help)
        self.errno, self.strerror = self._errno, message

    def __str__(self) -> str:
        return str(self.strerror)


class _NotFound(FileError, FileNotFoundError):
    _errno = errno.ENOENT


class _NotAllowed(FileError, PermissionError):
    _errno = errno.EACCES


class _IsADirectory(FileError, IsADirectoryError):
    _errno = errno.EISDIR


class _NotADirectory(FileError, NotADirectoryError):
    _errno = errno.ENOTDIR


class _BadPath(FileError):
    _errno = errno.EINVAL


class _TooLarge(FileError):
    _errno = errno.EFBIG


_BY_CAUSE: dict[str | None, type[FileError]] = {
    "NotFound": _NotFound,
    "PermissionDenied": _NotAllowed,
    "IsADirectory": _IsADirectory,
    "NotADirectory": _NotADirectory,
    "InvalidFilename": _BadPath,
    "FileTooLarge": _TooLarge,
}


def missing_extra(module: str, extra: str) -> ImportError:
    return ImportError(
        f"{module} needs the extra `{extra}`: install wasmhost-sandbox[{extra}] from its path or git URL"
    )


def from_native(message: str, kind: str, help: str | None, cause: str | None) -> Error:
    if kind == "File":
        return _BY_CAUSE.get(cause, FileError)(message, help=help)
    return Error(message, cast(ErrorKind, re.sub("(?<=.)(?=[A-Z])", "_", kind).lower()), help)
