"""`grp`, with the group of the sandbox's one user."""

from typing import NamedTuple

from .pwd import ID, NAME


class struct_group(NamedTuple):
    gr_name: str
    gr_passwd: str
    gr_gid: int
    gr_mem: list[str]


def getgrall() -> list[struct_group]:
    return [struct_group(NAME, "x", ID, [])]


def getgrgid(id: int) -> struct_group:
    if id != ID:
        raise KeyError(f"getgrgid(): gid not found: {id}")
    return getgrall()[0]


def getgrnam(name: str) -> struct_group:
    if name != NAME:
        raise KeyError(f"getgrnam(): name not found: {name!r}")
    return getgrall()[0]
