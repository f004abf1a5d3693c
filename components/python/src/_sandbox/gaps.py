"""What the sandbox lacks: filled in where that is honest, else an error that says what to do instead."""

import csv
import hashlib
import locale
import logging
import mimetypes
import os
import signal
import socket
import sys
import sysconfig
import time
import zoneinfo
from collections.abc import Iterable

from wit_world.imports import host

from . import (
    built_in,
    bundle,
    file_locks,
    key_derivation,
    memory_map,
    pumps,
    resumable,
    sqlite,
    streams,
    strftime,
    watchdog,
)
from .refusals import refusal
from .stand_ins import pwd

_NO_SOCKETS = "the sandbox has no sockets; use urllib, requests or httpx, to a host that the policy allows"
_NO_PACKAGE = (
    "it is not installed; a package can be declared under [packages] in the policy, "
    "or added with `pip install` where that allows it"
)
_started = 0
# Where the code is that goes by `sys.maxsize` for the size of a pointer, beside the bundle.
_low_level: tuple[str, ...] = ("<frozen ",)


def install() -> None:
    socket.socket.__init__ = refusal(_NO_SOCKETS)  # type: ignore[method-assign]
    for name in (
        "create_connection",
        "getaddrinfo",
        "gethostbyname",
        "gethostbyname_ex",
        "gethostbyaddr",
        "socketpair",
    ):
        setattr(socket, name, refusal(_NO_SOCKETS))
    for name in ("alarm", "setitimer"):
        setattr(
            signal,
            name,
            refusal("the sandbox delivers no signals; check time.monotonic(), or use asyncio.wait_for"),
        )
    vars(signal).update(ITIMER_REAL=0)
    locale._setlocale = _setlocale  # type: ignore[attr-defined]

    socket.gethostname = lambda: "sandbox"
    os.getuid = os.geteuid = os.getgid = os.getegid = lambda: pwd.ID
    os.getlogin, os.getgroups = lambda: pwd.NAME, lambda: [pwd.ID]
    os.get_terminal_size = refusal("the sandbox has no terminal to measure; use shutil.get_terminal_size")
    # No fork ever calls them.
    os.register_at_fork = lambda **handlers: None
    os.cpu_count = os.process_cpu_count = lambda: 1
    os._exit = _exit  # type: ignore[assignment]
    vars(hashlib).update(pbkdf2_hmac=key_derivation.pbkdf2_hmac, scrypt=key_derivation.scrypt)
    sys.modules.update(mmap=memory_map, fcntl=file_locks)
    resumable.prepare(file_locks.flock)
    built_in.replace(time, strftime=strftime.strftime)
    watchdog.install()
    sqlite.install()
    _widen_maxsize()
    time.process_time_ns = time.thread_time_ns = lambda: time.perf_counter_ns() - _started
    time.process_time = time.thread_time = lambda: time.process_time_ns() / 1e9
    # Each of these would look at the host's files, and be reported as a denial.
    mimetypes.knownfiles.clear()
    zoneinfo.reset_tzpath(())
    # By this, tools such as coverage tell the standard library from a project.
    for scheme in vars(sysconfig)["_INSTALL_SCHEMES"].values():
        scheme["stdlib"] = scheme["platstdlib"] = bundle.ROOT.rstrip("/")


def want_true_maxsize(directories: Iterable[str]) -> None:
    global _low_level
    _low_level = (*_low_level, *set(directories))


def restart_clocks() -> None:
    global _started
    _started = time.perf_counter_ns()
    logging._startTime = time.time_ns()  # type: ignore[attr-defined]


def explain(error: BaseException) -> None:
    """Adds advice to an import that has failed for good. One that a script catches stays as it is."""
    if isinstance(error, ModuleNotFoundError) and error.name:
        error.msg += f": {why_missing(error.name)}"


def why_missing(module: str) -> str:
    return "this Python is built without it" if module in sys.stdlib_module_names else _NO_PACKAGE


def _widen_maxsize() -> None:
    """Scripts take `sys.maxsize` for infinity, and 2**31 is too small. The library needs the true one."""
    true_size, set_limit = vars(sys).pop("maxsize"), csv.field_size_limit

    def look_up(name: str) -> int:
        if name != "maxsize":
            raise AttributeError(f"module 'sys' has no attribute {name!r}")
        path = sys._getframe(1).f_code.co_filename
        return true_size if bundle.holds(path) or path.startswith(_low_level) else 2**63 - 1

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


def _exit(status: int) -> None:
    streams.flush()
    pumps.hand_over()
    host.exit(status & 0xFF)
