"""What the sandbox lacks: filled in where that is honest, else an error that says what to do instead."""

import csv
import errno
import getpass
import hashlib
import locale
import logging
import mimetypes
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import zoneinfo
from collections.abc import Callable
from typing import Any, NoReturn

from wit_world.imports import host

from . import bundle, file_locks, key_derivation, memory_map, resumable, sqlite, streams, strftime

_NO_PROCESSES = "the sandbox has no subprocesses; do it in Python itself, with pathlib, shutil, re or urllib"
_NO_SOCKETS = "the sandbox has no sockets; use urllib, requests or httpx, to a host that the policy allows"
_NO_PACKAGE = (
    "the sandbox cannot install packages or load native extensions; use the standard library, "
    "requests, httpx, or a pure-Python package in a granted directory"
)
_NOT_BUILT = {
    **dict.fromkeys(["_bz2", "_lzma", "_zstd"], "use gzip, zlib or zipfile"),
    "_ctypes": "use struct or array for binary data",
    "_multiprocessing": "use multiprocessing.Pool or concurrent.futures, which run their work in turn",
    "readline": "input() works without it",
    "resource": "use time.perf_counter or tracemalloc",
}
_started = 0


def install() -> None:
    subprocess.Popen.__init__ = _refusal(_NO_PROCESSES)  # type: ignore[method-assign]
    subprocess.Popen._child_created = False  # type: ignore[attr-defined]
    for name in ("system", "fork", "popen", "execv", "execve", "posix_spawn", "kill"):
        setattr(os, name, _refusal(_NO_PROCESSES))
    socket.socket.__init__ = _refusal(_NO_SOCKETS)  # type: ignore[method-assign]
    for name in (
        "create_connection",
        "getaddrinfo",
        "gethostbyname",
        "gethostbyname_ex",
        "gethostbyaddr",
        "socketpair",
    ):
        setattr(socket, name, _refusal(_NO_SOCKETS))
    for name in ("alarm", "setitimer"):
        setattr(
            signal,
            name,
            _refusal("the sandbox delivers no signals; check time.monotonic(), or use asyncio.wait_for"),
        )
    time.tzset = _refusal("local time is always UTC in the sandbox; use zoneinfo.ZoneInfo")
    locale._setlocale = _setlocale  # type: ignore[attr-defined]

    socket.gethostname = lambda: "sandbox"
    getpass.getuser = lambda: os.environ.get("USER", "sandbox")
    os.getuid = os.geteuid = os.getgid = os.getegid = lambda: 1000
    expand = os.path.expanduser
    vars(os.path).update(expanduser=lambda path: _in_home(expand(path)))
    os.cpu_count = os.process_cpu_count = lambda: 1
    os._exit = _exit  # type: ignore[assignment]
    shutil.which = lambda *args, **options: None
    vars(hashlib).update(pbkdf2_hmac=key_derivation.pbkdf2_hmac, scrypt=key_derivation.scrypt)
    sys.modules.update(mmap=memory_map, fcntl=file_locks)
    resumable.prepare(file_locks.flock)
    time.strftime = strftime.strftime
    sqlite.install()
    _widen_maxsize()
    time.process_time_ns = time.thread_time_ns = lambda: time.perf_counter_ns() - _started
    time.process_time = time.thread_time = lambda: time.process_time_ns() / 1e9
    sys.executable = "python"
    # Each of these would look at the host's files, and be reported as a denial.
    mimetypes.knownfiles.clear()
    zoneinfo.reset_tzpath(())


def restart_clocks() -> None:
    global _started
    _started = time.perf_counter_ns()
    logging._startTime = time.time_ns()  # type: ignore[attr-defined]


def explain(error: BaseException) -> None:
    """Adds advice to an import that has failed for good. One that a script catches stays as it is."""
    if isinstance(error, ModuleNotFoundError) and error.name:
        advice = _NOT_BUILT.get(error.name)
        if advice or error.name in sys.stdlib_module_names:
            error.msg += f": this Python is built without it; {advice or 'do without it'}"
        else:
            error.msg += f": {_NO_PACKAGE}"


def _refusal(message: str) -> Callable[..., NoReturn]:
    def refuse(*args: object, **options: object) -> NoReturn:
        raise OSError(errno.ENOTSUP, message)

    return refuse


def _widen_maxsize() -> None:
    """Scripts take `sys.maxsize` for infinity, and 2**31 is too small. The library needs the true one."""
    true_size, set_limit = vars(sys).pop("maxsize"), csv.field_size_limit

    def look_up(name: str) -> int:
        if name != "maxsize":
            raise AttributeError(f"module 'sys' has no attribute {name!r}")
        path = sys._getframe(1).f_code.co_filename
        return true_size if bundle.holds(path) or path.startswith("<frozen ") else 2**63 - 1

    def field_size_limit(new_limit: int | None = None) -> int:
        return set_limit() if new_limit is None else set_limit(min(new_limit, true_size))

    vars(sys).update(__getattr__=look_up)
    vars(csv).update(field_size_limit=field_size_limit)


def _setlocale(category: int, name: str | None = None) -> str:
    """The C library takes any name, and then ignores it."""
    if name not in (None, "", "C", "POSIX", "C.UTF-8", "C.utf8"):
        raise locale.Error(
            f"the sandbox has only the C locale, not {name}; format it yourself, as in f'{{n:,.2f}}'"
        )
    return "C.UTF-8" if category == locale.LC_CTYPE else "C"


def _in_home(path: Any) -> Any:
    """With no `HOME`, a place that no grant covers: using it is a denial that says how to grant one."""
    if path == "~/.pdbrc":
        return os.devnull  # `doctest` looks for it.
    return f"/home/sandbox{path[1:]}" if isinstance(path, str) and f"{path}/".startswith("~/") else path


def _exit(status: int) -> None:
    streams.flush()
    host.exit(status & 0xFF)
