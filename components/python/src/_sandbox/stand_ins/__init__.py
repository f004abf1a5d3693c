"""The modules of the standard library that this Python is built without.

Each can be imported, because packages import them for what they seldom use. It does what the real one does
with no terminal and one user, and what it cannot do fails where it is used.
"""

import importlib
import sys
import tarfile
from typing import Any, NoReturn

from . import compression, ctypes, curses, grp, multiprocessing, pwd, readline, resource, syslog, termios


def install() -> None:
    """Call it once `shutil`, `zipfile` and the HTTP clients have looked for compression, and found none."""
    for module, opener in {"_bz2": "bz2open", "_lzma": "xzopen", "_zstd": "zstopen"}.items():
        # An interpreter with native packages can have the real one.
        if sys.modules.setdefault(module, compression) is compression:
            setattr(tarfile.TarFile, opener, staticmethod(_refuse_archive))
    sys.modules.update(_ctypes=ctypes, _curses=curses, _curses_panel=curses)
    sys.modules.update(_multiprocessing=multiprocessing, _posixshmem=multiprocessing)
    sys.modules.update(grp=grp, pwd=pwd, readline=readline, resource=resource, syslog=syslog, termios=termios)
    # Its absence is how packages tell that a Python has no C API to call, as with PyPy.
    del vars(importlib.import_module("ctypes"))["pythonapi"]
    vars(tarfile).update(grp=grp, pwd=pwd)


def _refuse_archive(*args: Any, **options: Any) -> NoReturn:
    """`tarfile` tries each format in turn, and goes on to the next only after an error of its own."""
    raise tarfile.CompressionError(compression.ADVICE)
