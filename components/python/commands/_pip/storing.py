"""For the host: turns a wheel into what its store keeps. None of the wheel's code runs here."""

import importlib.util
import io
import marshal
import os
import struct
import sys
import tarfile
import warnings

from _sandbox import installed

from . import Failure, wheels

# The host gives every file this time. Bytecode is then used for as long as no guest edits its source.
_MODIFIED = 946_684_800


def unpack() -> None:
    """From the wheel on stdin, whose name is the argument, to a tar on stdout."""
    warnings.simplefilter("ignore")
    try:
        wheel = wheels.read(io.BytesIO(sys.stdin.buffer.read()), sys.argv[1])
    except Failure as failure:
        sys.exit(str(failure))
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|", bufsize=1 << 16) as tar:
        for path, file in wheel.files.items():
            _add(tar, f"files/{path}", file)
            # A package's own tests can be most of it.
            is_module = path.startswith(wheels.LIBRARY) and path.endswith(".py") and "/tests/" not in path
            if is_module and (code := _compiled(path, file)):
                _add(tar, f"files/{importlib.util.cache_from_source(path)}", wheels.File(code))
        if wheel.native:
            first = min(wheel.native, key=lambda path: ".libs/" in path)
            name = os.path.basename(first).partition(".")[0]
            note = f"its native code, such as {name}, is left out; what cannot do without it will say so"
            _add(tar, "notes", wheels.File(note.encode()))


def _compiled(path: str, file: wheels.File) -> bytes | None:
    try:
        code = compile(file.content, f"{installed.PREFIX}/{path}", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        # It may be a template. If not, importing it gives the same error.
        return None
    return (
        importlib.util.MAGIC_NUMBER
        + struct.pack("<3I", 0, _MODIFIED, len(file.content))
        + marshal.dumps(code)
    )


def _add(tar: tarfile.TarFile, path: str, file: wheels.File) -> None:
    entry = tarfile.TarInfo(f"package/{path}")
    entry.size, entry.mode = len(file.content), 0o755 if file.is_executable else 0o644
    tar.addfile(entry, io.BytesIO(file.content))
