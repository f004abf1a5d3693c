"""The functions of `os` and `shutil` that are about processes."""

import multiprocessing.util
import os
import posix
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from componentize_py_types import Err
from wit_world.imports import processes

from . import built_in, children, resumable, turns
from .refusals import refusal

_DEFAULT_PATH = b"/usr/local/bin:/usr/bin:/bin"
_P_WAIT, _P_NOWAIT = 0, 1
_SIGNAL_BITS = 0x7F
_which_file = shutil.which
_variables: dict[bytes, bytes] = vars(os.environ)["_data"]

_FROM_STATUS: dict[str, Callable[[int], int]] = {
    "WIFEXITED": lambda status: not status & _SIGNAL_BITS,
    "WEXITSTATUS": lambda status: status >> 8 & 0xFF,
    "WIFSIGNALED": lambda status: bool(status & _SIGNAL_BITS),
    "WTERMSIG": lambda status: status & _SIGNAL_BITS,
    "WSTOPSIG": lambda status: status >> 8 & 0xFF,
    # No process is ever paused, or leaves a core.
    **dict.fromkeys(("WIFSTOPPED", "WIFCONTINUED", "WCOREDUMP"), lambda status: False),
}


def install() -> None:
    vars(os).update(WNOHANG=children.WNOHANG, WUNTRACED=2, P_WAIT=_P_WAIT, P_NOWAIT=_P_NOWAIT)
    built_in.replace(os, **_FROM_STATUS, waitstatus_to_exitcode=_exit_code)
    built_in.replace(os, system=_system, wait=_wait, waitpid=children.waitpid, execv=_exec, execve=_exec)
    built_in.replace(os, kill=children.kill, killpg=children.killpg, getpgid=children.getpgid)
    built_in.replace(os, getsid=children.getpgid)
    built_in.replace(os, getpid=lambda: children.ids()[0], getppid=lambda: children.ids()[1])
    # It has kept the C library's, and would take each finaliser for another process's.
    finalise: Any = multiprocessing.util.Finalize.__call__
    finalise.__defaults__ = tuple(
        os.getpid if each is posix.getpid else each for each in finalise.__defaults__
    )
    # Each process leads its own group already.
    built_in.replace(os, getpgrp=lambda: os.getpid(), setsid=lambda: None, setpgrp=lambda: None)
    built_in.replace(os, putenv=_putenv, unsetenv=_unsetenv)
    for ending in ("v", "ve", "vp", "vpe", "l", "le", "lp", "lpe"):
        built_in.replace(os, **{f"spawn{ending}": _spawner(ending)})
    os.fork = refusal("the sandbox cannot fork; use subprocess, or threads")
    os.posix_spawn = refusal("the sandbox has no posix_spawn; use subprocess")
    vars(shutil).update(which=_which)
    sys.executable = vars(sys)["_base_executable"] = "/usr/bin/python3"
    resumable.prepare(_system, _wait)


def default_path() -> None:
    # Each start comes here, and `os.environ` itself would cost several times as much.
    _variables.setdefault(b"PATH", _DEFAULT_PATH)
    # It has the removal of the build's own variables.
    children.exported.clear()


def is_command(path: Any) -> bool:
    """Whether it is where a program that has no file seems to be, as `sys.executable` is."""
    name = os.fsdecode(path)
    return name.startswith(("/usr/local/bin/", "/usr/bin/", "/bin/")) and _find(name)


def _exit_code(status: int) -> int:
    return -(status & _SIGNAL_BITS) or status >> 8 & 0xFF


def _system(command: Any) -> int:
    sys.audit("os.system", command)
    return children.waitpid(children.start(["/bin/sh", "-c", command]), 0)[1]


def _wait() -> tuple[int, int]:
    return children.waitpid(-1, 0)


def _start(program: Any, args: Sequence[Any], env: Mapping[Any, Any] | None, searches: bool) -> int:
    if not args:
        raise ValueError("the arguments must start with the program's name")
    path = os.fsdecode(program)
    return children.start([path if searches or "/" in path else f"./{path}", *args[1:]], env)


def _exec(path: Any, argv: Sequence[Any], env: Mapping[Any, Any] | None = None) -> NoReturn:
    """This process stays until the other ends, but runs nothing more of the script's."""
    pid = _start(path, argv, env, searches=False)
    turns.abandon_others()
    code = _exit_code(children.waitpid(pid, 0)[1])
    os._exit(code if code >= 0 else 128 - code)


def _spawner(ending: str) -> Callable[..., int]:
    def spawn(mode: int, file: Any, *rest: Any) -> int:
        args, env = (rest[:-1], rest[-1]) if ending.endswith("e") else (rest, None)
        pid = _start(file, args[0] if ending.startswith("v") else args, env, searches="p" in ending)
        return pid if mode == _P_NOWAIT else _exit_code(children.waitpid(pid, 0)[1])

    return spawn


def _putenv(name: Any, value: Any, /) -> None:
    posix.putenv(name, value)
    children.exported[os.fsencode(name)] = value


def _unsetenv(name: Any, /) -> None:
    posix.unsetenv(name)
    children.exported[os.fsencode(name)] = None


def _which(cmd: Any, mode: int = os.F_OK | os.X_OK, path: Any = None) -> Any:
    if not mode & os.X_OK:
        return _which_file(cmd, mode, path)
    name = os.fsdecode(cmd)
    if "/" in name:
        return cmd if _find(name) else None
    listed = os.environ.get("PATH", os.defpath) if path is None else os.fsdecode(path)
    places = (os.path.join(directory, name) for directory in listed.split(os.pathsep) if listed and name)
    found = next((place for place in places if _find(place)), None)
    return os.fsencode(found) if found and isinstance(cmd, bytes) else found


def _find(path: str) -> bool:
    try:
        # The bindings would trap on what is not UTF-8.
        path.encode()
        processes.find(path if "/" in path else f"./{path}", "", os.getcwd())
    except (Err, UnicodeEncodeError):
        return False
    return True
