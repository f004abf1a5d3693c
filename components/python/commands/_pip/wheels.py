"""The files that installing a wheel would make, without its native code."""

import base64
import csv
import dataclasses
import hashlib
import io
import os
import zipfile
from collections.abc import Iterable
from typing import Any, BinaryIO

import installer
from _sandbox import installed
from installer.destinations import WheelDestination
from installer.records import RecordEntry
from installer.scripts import Script
from installer.sources import WheelFile
from installer.utils import fix_shebang

from . import Failure

# Paths start at the prefix.
LIBRARY = os.path.relpath(installed.SITE, installed.PREFIX)
_SCHEMES = {"purelib": LIBRARY, "platlib": LIBRARY, "scripts": "bin", "headers": "include", "data": "."}
_INTERPRETER = "/usr/bin/python3"
_MAX_BYTES = 512 << 20


@dataclasses.dataclass
class File:
    content: bytes
    is_executable: bool = False


@dataclasses.dataclass
class Wheel(WheelDestination):
    files: dict[str, File] = dataclasses.field(default_factory=dict)
    native: list[str] = dataclasses.field(default_factory=list)

    def write_script(self, name: str, module: str, attr: str, section: Any) -> RecordEntry:
        name, content = Script(name, module, attr, section).generate(_INTERPRETER, "posix")
        return self.write_file("scripts", name, io.BytesIO(content), True)

    def write_file(self, scheme: Any, path: Any, stream: BinaryIO, is_executable: bool) -> RecordEntry:
        if os.path.isabs(path) or ".." in path.split("/"):
            raise Failure(f"its archive has the path {path!r}, which leaves the package")
        place = os.path.normpath(f"{_SCHEMES[scheme]}/{path}")
        if scheme != "scripts":
            self.files[place] = File(stream.read(), is_executable)
        elif not path.startswith(("pip3", "python3")) and path not in ("pip", "python"):
            with fix_shebang(stream, _INTERPRETER) as fixed:
                self.files[place] = File(fixed.read(), True)
        return RecordEntry(path, None, None)

    def finalize_installation(self, scheme: Any, record_file_path: str, records: Iterable[Any]) -> None:
        """`read` writes the record, once the native code is out."""


def read(file: BinaryIO, name: str, **metadata: bytes) -> Wheel:
    """`name` is the wheel's file name. `metadata` are more files for its `.dist-info`."""
    wheel = Wheel()
    try:
        archive = zipfile.ZipFile(file)
        archive.filename = name
        if sum(entry.file_size for entry in archive.infolist()) > _MAX_BYTES:
            raise Failure("it unpacks to more than 512MiB")
        source = WheelFile(archive)
        installer.install(source, wheel, {"INSTALLER": b"wasmhost\n", **metadata})
    except Failure:
        raise
    except Exception as error:
        raise Failure(f"its archive is damaged: {' '.join(str(error).split())}") from error
    info = f"{LIBRARY}/{source.dist_info_dir}"
    # Not by its file's name, which its hash does not cover.
    if "-any" not in source.read_dist_info("WHEEL"):
        _leave_out_native_code(wheel, f"{source.distribution} {source.version}")
    if wheel.native:
        wheel.files[f"{info}/{installed.NATIVE_FILES}"] = File("\n".join(wheel.native).encode())
    record = io.StringIO()
    rows = [
        (os.path.relpath(f"/{path}", f"/{LIBRARY}"), *_summary(file)) for path, file in wheel.files.items()
    ]
    csv.writer(record).writerows([*rows, (f"{source.dist_info_dir}/RECORD", "", "")])
    wheel.files[f"{info}/RECORD"] = File(record.getvalue().encode())
    return wheel


def _leave_out_native_code(wheel: Wheel, owner: str) -> None:
    """Whatever would have loaded it gets an error that says so, which a package with a fallback catches."""
    for path in [path for path, file in wheel.files.items() if file.content.startswith(b"\x7fELF")]:
        del wheel.files[path]
        directory, name = os.path.split(path)
        stem = f"{directory}/{name.partition('.')[0]}"
        words = stem.removeprefix(f"{LIBRARY}/").split("/")
        what = f"is native code of {owner}, {installed.IS_NATIVE}"
        if directory == "bin":
            script = f"#!{_INTERPRETER}\nraise SystemExit({f'{name} {what}'!r})\n"
            wheel.files[path] = File(script.encode(), True)
        elif f"{stem}.py" in wheel.files:
            continue
        elif name.endswith(".so") and all(map(str.isidentifier, words)):
            message = f"{'.'.join(words)} {what}"
            wheel.files[f"{stem}.py"] = File(f"raise ModuleNotFoundError({message!r})\n".encode())
        wheel.native.append(path)


def _summary(file: File) -> tuple[str, int]:
    digest = base64.urlsafe_b64encode(hashlib.sha256(file.content).digest())
    return f"sha256={digest.decode().rstrip('=')}", len(file.content)
