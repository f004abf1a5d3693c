"""`pwd`, with the sandbox's one user."""

import os
from typing import NamedTuple

NAME, ID, HOME = "guest", 1000, "/home/guest"


class struct_passwd(NamedTuple):
    pw_name: str
    pw_passwd: str
    pw_uid: int
    pw_gid: int
    pw_gecos: str
    pw_dir: str
    pw_shell: str


def getpwall() -> list[struct_passwd]:
    return [struct_passwd(NAME, "x", ID, ID, "", os.environ.get("HOME", HOME), "/bin/sh")]


def getpwuid(uid: int, /) -> struct_passwd:
    if uid != ID:
        raise KeyError(f"getpwuid(): uid not found: {uid}")
    return getpwall()[0]


def getpwnam(name: str, /) -> struct_passwd:
    if name != NAME:
        raise KeyError(f"getpwnam(): name not found: {name!r}")
    return getpwall()[0]
