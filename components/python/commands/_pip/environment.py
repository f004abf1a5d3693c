"""What is installed in this session, and changing that."""

import contextlib
import csv
import importlib.metadata
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator
from importlib.metadata import Distribution
from pathlib import Path

from _sandbox import installed
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from . import Failure, wheels


def distributions() -> dict[str, Distribution]:
    """By name. One that is installed stands in for a bundled one."""
    sys.path.clear()
    bundled = {name_of(each): each for each in importlib.metadata.distributions()}
    return bundled | (within(installed.PREFIX) if installed.is_offered else {})


def within(prefix: str) -> dict[str, Distribution]:
    found = map(Distribution.at, Path(prefix, wheels.LIBRARY).glob("*.dist-info"))
    return {name_of(each): each for each in found}


def name_of(package: Distribution | Requirement) -> str:
    return canonicalize_name(package.name)


def is_bundled(distribution: Distribution) -> bool:
    return not str(distribution.locate_file("")).startswith(installed.PREFIX)


def editable_location(distribution: Distribution) -> str | None:
    origin = getattr(distribution, "origin", None)
    is_editable = getattr(getattr(origin, "dir_info", None), "editable", False)
    return origin.url.removeprefix("file://") if origin and is_editable else None


def needs(distribution: Distribution, extras: Iterable[str] = ()) -> Iterator[Requirement]:
    for need in map(Requirement, distribution.requires or ()):
        if not need.marker or any(need.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            yield need


def is_satisfied(wanted: Requirement, present: dict[str, Distribution], seen: set[str] | None = None) -> bool:
    """Whether it is there, with all that it needs."""
    seen = set() if seen is None else seen
    if name_of(wanted) == "pip" or str(wanted) in seen:
        return True
    seen.add(str(wanted))
    found = present.get(name_of(wanted))
    if found is None or not wanted.specifier.contains(found.version, prereleases=True):
        return False
    # A bundled one has been made to work without some of what it names.
    is_whole = is_bundled(found) and not wanted.extras
    return is_whole or all(is_satisfied(need, present, seen) for need in needs(found, wanted.extras))


def require_place() -> None:
    if not installed.is_offered:
        raise Failure(
            "there is nowhere to install to; add this table, which may be empty, to the policy:\n[packages]"
        )


def files_of(distribution: Distribution) -> list[str]:
    """From the prefix. Bytecode that there could be counts too."""
    rows = csv.reader((distribution.read_text("RECORD") or "").splitlines())
    paths = [os.path.normpath(f"{wheels.LIBRARY}/{row[0]}") for row in rows if row]
    return paths + [importlib.util.cache_from_source(path) for path in paths if path.endswith(".py")]


def remove(distribution: Distribution) -> None:
    paths = [f"{installed.PREFIX}/{path}" for path in files_of(distribution)]
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)
    # An empty directory would still import.
    for directory in sorted({os.path.dirname(path) for path in paths}, reverse=True):
        while (
            directory.startswith(f"{installed.SITE}/")
            and os.path.isdir(directory)
            and not os.listdir(directory)
        ):
            os.rmdir(directory)
            directory = os.path.dirname(directory)


def move_in(distribution: Distribution, prefix: str) -> None:
    """Takes its files from another prefix. Moving copies nothing."""
    os.makedirs(installed.SITE, exist_ok=True)
    moved: set[str] = set()
    for path in files_of(distribution):
        top = "/".join(path.split("/")[: wheels.LIBRARY.count("/") + 2])
        if top in moved:
            continue
        if path.startswith(wheels.LIBRARY) and not os.path.exists(f"{installed.PREFIX}/{top}"):
            moved.add(path := top)
        os.makedirs(os.path.dirname(f"{installed.PREFIX}/{path}"), exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            os.replace(f"{prefix}/{path}", f"{installed.PREFIX}/{path}")


def write(wheel: wheels.Wheel, prefix: str) -> None:
    for path, file in wheel.files.items():
        target = Path(prefix, path)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(file.content)
        if file.is_executable:
            target.chmod(0o755)
