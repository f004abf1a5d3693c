"""What `pip install` is asked for, in its arguments and in requirements files."""

import dataclasses
import os
import re
import shlex
import sys
import tokenize
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from . import Failure

ONLY_NAMES = "only names and versions can be given: the registries are the operator's choice"
_ARCHIVES = (".whl", ".tar.gz", ".tgz", ".zip")
_OPTION = re.compile(r"(-[rce]|--requirement|--constraint|--editable)[\s=]*(.*)")


@dataclasses.dataclass
class Project:
    """A directory or an archive among the guest's own files."""

    path: str
    extras: list[str]
    is_editable: bool


@dataclasses.dataclass
class Wishes:
    requirements: list[Requirement] = dataclasses.field(default_factory=list)
    constraints: list[Requirement] = dataclasses.field(default_factory=list)
    projects: list[Project] = dataclasses.field(default_factory=list)
    # Each is given to the host as it is, which refuses it and puts that on record.
    urls: list[str] = dataclasses.field(default_factory=list)
    _files: set[tuple[str, bool]] = dataclasses.field(default_factory=set)

    def add(self, text: str, is_editable: bool = False, is_constraint: bool = False) -> None:
        path, _, extras = text.removesuffix("]").partition("[")
        if re.search(r"(^|@)\s*[\w+]+:/", text):
            self.urls.append(text)
        elif is_editable or path.startswith(".") or "/" in path.partition(";")[0] or path.endswith(_ARCHIVES):
            if not os.path.exists(path):
                raise Failure(f"{path} does not exist in the sandbox")
            self.projects.append(Project(os.path.abspath(path), re.findall(r"[^,\s]+", extras), is_editable))
        else:
            try:
                wanted = Requirement(text)
            except InvalidRequirement as error:
                raise Failure(f"Invalid requirement: {text!r}: {error}") from None
            if not wanted.marker or wanted.marker.evaluate():
                (self.constraints if is_constraint else self.requirements).append(wanted)

    def add_file(self, path: str, is_constraint: bool = False) -> None:
        if (key := (os.path.abspath(path), is_constraint)) in self._files:
            return
        self._files.add(key)
        text = re.sub(r"(^|\s)#.*", "", _text_of(path), flags=re.MULTILINE).replace("\\\n", " ")
        text, hashes = re.subn(r"\s--hash[= ]\S+", "", text)
        if hashes:
            print(f"WARNING: the registry's hashes are checked, and not those in {path}", file=sys.stderr)
        for line in filter(None, map(str.strip, text.splitlines())):
            option = _OPTION.fullmatch(line)
            if not line.startswith("-"):
                self.add(line, is_constraint=is_constraint)
            elif not option or not option[2]:
                raise Failure(f"{path} has the line {line!r}, and {ONLY_NAMES}")
            elif (letter := option[1].lstrip("-")[0]) == "e":
                self.add(shlex.split(option[2])[0], is_editable=True)
            else:
                nested = os.path.join(os.path.dirname(path), shlex.split(option[2])[0])
                self.add_file(nested, is_constraint or letter == "c")


def _text_of(path: str) -> str:
    try:
        # PowerShell saves the output of `pip freeze` in UTF-16.
        is_wide = Path(path).read_bytes().startswith((b"\xff\xfe", b"\xfe\xff"))
        with open(path, encoding="utf-16") if is_wide else tokenize.open(path) as file:
            return file.read()
    except (OSError, SyntaxError, UnicodeError) as error:
        raise Failure(f"Could not open requirements file: {error}") from None
