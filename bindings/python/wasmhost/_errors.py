"""Exceptions."""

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


def from_native(message: str, kind: str, help: str | None) -> Error:
    return Error(message, cast(ErrorKind, re.sub("(?<=.)(?=[A-Z])", "_", kind).lower()), help)
