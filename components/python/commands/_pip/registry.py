"""Asking the host for packages."""

import os
import sys
import uuid
from collections.abc import Callable, Iterable

import wasmhost
from _sandbox import installed
from componentize_py_types import Err
from wit_world.imports import installs

from . import Failure


def may_install() -> bool:
    return bool(wasmhost.grants().get("packages", {}).get("on_install", "deny") != "deny")


def new_place() -> str:
    """A free name in a directory that ends with the session."""
    directory = f"{installed.PREFIX}/lib/installs" if installed.is_offered else "/tmp/.installs"
    os.makedirs(directory, exist_ok=True)
    return f"{directory}/{uuid.uuid4().hex[:8]}"


def fetch(requirements: Iterable[str], constraints: Iterable[str], say: Callable[[str], None]) -> str:
    """Gives the prefix that has the packages, and all that they need."""
    with installs.start(installs.Registry.PYTHON, list(requirements), list(constraints)) as install:
        while (line := install.progress()) is not None:
            say(line[:1].upper() + line[1:])
        place = new_place()
        try:
            notes = install.finish(place)
        except Err as error:
            is_denied = isinstance(error.value, installs.Failure_Denied)
            raise Failure("denied by the sandbox's policy: " * is_denied + error.value.value) from None
    for note in notes:
        print(f"WARNING: {note}", file=sys.stderr)
    return f"{place}/local"
