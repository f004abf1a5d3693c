"""What the sandbox lacks: filled in where that is honest, else an error that says what to do instead."""

import errno
import getpass
import hashlib
import hmac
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

from . import streams

_NO_PROCESSES = "the sandbox has no subprocesses; do it in Python itself, with pathlib, shutil, re or urllib"
_NO_SOCKETS = "the sandbox has no sockets; use urllib, requests or httpx, to a host that the policy allows"
_NO_PACKAGE = (
    "the sandbox cannot install packages or load native extensions; use the standard library, "
    "requests, httpx, or a pure-Python package in a granted directory"
)
_NOT_BUILT = {
    **dict.fromkeys(["_bz2", "_lzma", "_zstd"], "use gzip, zlib or zipfile"),
    "_ctypes": "use struct or array for binary data",
    "mmap": "read the file instead",
    "_multiprocessing": "use multiprocessing.Pool or concurrent.futures, which run their work in turn",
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
    hashlib.pbkdf2_hmac = _pbkdf2_hmac  # type: ignore[assignment]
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


def _pbkdf2_hmac(
    hash_name: str, password: bytes, salt: bytes, iterations: int, dklen: int | None = None
) -> bytes:
    if iterations < 1 or (dklen is not None and dklen < 1):
        raise ValueError("iterations and key length must be greater than 0")
    keyed: Any = hmac.new(password, digestmod=hash_name)
    length, key = dklen or keyed.digest_size, b""
    while len(key) < length:
        link, block = bytes(salt) + (len(key) // keyed.digest_size + 1).to_bytes(4), 0
        for _ in range(iterations):
            link = hmac.digest(password, link, hash_name)
            block ^= int.from_bytes(link)
        key += block.to_bytes(keyed.digest_size)
    return key[:length]
