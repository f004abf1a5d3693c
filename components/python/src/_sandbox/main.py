"""Running a script as `python script.py` would."""

import atexit
import builtins
import gc
import multiprocessing.util
import os
import sys
import types
from typing import Any

from wit_world.imports import host

from . import (
    checkouts,
    command,
    extensions,
    files,
    gaps,
    installed,
    local_time,
    process_calls,
    pumps,
    steps,
    streams,
    threads,
)
from .source import compiled, complain, remember, report

_AS_COMMAND = "arguments"
_multiprocessing: Any = multiprocessing.util


def run() -> None:
    script = host.get_script()
    _enter(script)
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    status = _execute(script, vars(module))
    try:
        threads.finish_all()
    except RuntimeError as error:
        report(error)
        status = 1
    _finalise(vars(module))
    if script.dialect == _AS_COMMAND and not _is_output_delivered():
        status = status or 120
    if status:
        host.exit(status)


def _enter(script: host.Script) -> None:
    """Replaces all that the snapshot holds of the build. componentize-py has seeded `random` by now."""
    gaps.restart_clocks()
    streams.connect()
    process_calls.default_path()
    if "TZ" in os.environ:
        local_time.tzset()
    if script.directory != "/":
        os.chdir(script.directory)
    installed.enter(script.mounts)
    extensions.enter()
    if script.dialect == _AS_COMMAND:
        return
    sys.argv[0] = script.path
    sys.orig_argv = ["python", *sys.argv]
    # With no grant, a failed import must not look like an attempt at the files.
    home = os.path.dirname(script.path) or (script.directory if script.directory != "/" else "")
    extra = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    sys.path[:] = [os.path.abspath(path) for path in (home, *extra) if path]


def _execute(script: host.Script, names: dict[str, Any]) -> int:
    names["__builtins__"] = builtins
    try:
        if script.dialect == _AS_COMMAND:
            command.run(script, names)
            return 0
        names.update(__file__=script.path, __cached__=None)
        checkouts.add_installed()
        if script.has_steps:
            steps.serve(names)
        else:
            code = compiled(script.path, script.source)
            remember(script.path, script.source)
            exec(code, names)
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return (request.code or 0) & 0xFF
        complain(request.code)
        return 1
    except BaseException as error:
        report(error)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _finalise(names: dict[str, Any]) -> None:
    atexit._run_exitfuncs()
    if _multiprocessing._finalizer_registry:
        _multiprocessing._run_finalizers()
    files.flush_all()
    # Runs the `__del__` of the script's globals, which may well use its functions and imports.
    finalised = [name for name, value in names.items() if hasattr(type(value), "__del__")]
    for name in finalised:
        del names[name]
    if finalised:
        gc.collect()
        files.flush_all()
    streams.flush_fully()
    pumps.hand_over()


def _is_output_delivered() -> bool:
    try:
        streams.flush_stdout()
    except OSError as error:
        complain(f"Exception ignored while flushing sys.stdout:\n{type(error).__name__}: {error}")
        return False
    return True
