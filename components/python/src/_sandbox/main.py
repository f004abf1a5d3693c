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

from . import files, gaps, steps, streams, threads
from .source import compiled, remember, report

_multiprocessing: Any = multiprocessing.util


def run() -> None:
    script = host.get_script()
    _enter(script)
    status = _execute(script)
    try:
        threads.finish_all()
    except RuntimeError as error:
        report(error)
        status = 1
    _finalise()
    if status:
        host.exit(status)


def _enter(script: host.Script) -> None:
    """Replaces all that the snapshot holds of the build. componentize-py has seeded `random` by now."""
    gaps.restart_clocks()
    streams.connect()
    sys.argv[0] = script.path
    sys.orig_argv = ["python", *sys.argv]
    if script.directory != "/":
        os.chdir(script.directory)
    # With no grant, a failed import must not look like an attempt at the files.
    home = os.path.dirname(script.path) or (script.directory if script.directory != "/" else "")
    extra = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    sys.path[:] = [os.path.abspath(path) for path in (home, *extra) if path]


def _execute(script: host.Script) -> int:
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(module).update(__file__=script.path, __builtins__=builtins, __cached__=None)
    try:
        if script.has_steps:
            steps.serve(vars(module))
        else:
            code = compiled(script.path, script.source)
            remember(script.path, script.source)
            exec(code, vars(module))
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return (request.code or 0) & 0xFF
        print(request.code, file=sys.stderr)
        return 1
    except BaseException as error:
        report(error)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _finalise() -> None:
    atexit._run_exitfuncs()
    if _multiprocessing._finalizer_registry:
        _multiprocessing._run_finalizers()
    files.flush_all()
    # Runs the `__del__` of the script's globals, which may well use its functions and imports.
    names = vars(sys.modules["__main__"])
    finalised = [name for name, value in names.items() if hasattr(type(value), "__del__")]
    for name in finalised:
        del names[name]
    if finalised:
        gc.collect()
        files.flush_all()
    streams.flush_fully()
