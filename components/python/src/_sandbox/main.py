"""Running a script as `python script.py` would."""

import atexit
import builtins
import contextlib
import gc
import importlib.util
import linecache
import os
import sys
import traceback
import types

from wit_world.imports import host

from . import bundle, files, gaps, streams, threads


def run() -> None:
    script = host.get_script()
    _enter(script)
    status = _execute(script.path, script.source)
    try:
        threads.finish_all()
    except RuntimeError as error:
        report(error)
        status = 1
    _finalise()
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


def _execute(path: str, source: bytes) -> int:
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(module).update(__file__=path, __builtins__=builtins, __cached__=None)
    try:
        exec(_compile(path, source), vars(module))
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return (request.code or 0) & 0xFF
        print(request.code, file=sys.stderr)
        return 1
    except BaseException as error:
        report(error)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _compile(path: str, source: bytes) -> types.CodeType:
    try:
        # To show a mistake, the compiler would open a file of the script's name. There is none by this one.
        code = compile(source, path if "/" in path else f"<{path}>", "exec", dont_inherit=True)
    except SyntaxError as error:
        error.filename = path
        raise
    bundle.scripts[path] = source
    # `inspect` takes a name that is in the cache for a file that exists.
    linecache.cache[path] = (lambda: importlib.util.decode_source(source),)
    return code if "/" in path else _renamed(code, path)


def _renamed(code: types.CodeType, path: str) -> types.CodeType:
    constants = (
        _renamed(each, path) if isinstance(each, types.CodeType) else each for each in code.co_consts
    )
    return code.replace(co_filename=path, co_consts=tuple(constants))


def report(error: BaseException) -> None:
    gaps.explain(error)
    _hide_own_frames(error, set())
    with contextlib.suppress(Exception):
        sys.stdout.flush()
    if sys.excepthook is sys.__excepthook__:
        # The hook in C reads source files itself when it cannot import this, and there are none.
        traceback.print_exception(error)
    else:
        sys.excepthook(type(error), error, error.__traceback__)


def _hide_own_frames(error: BaseException | None, seen: set[int]) -> None:
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    kept, entry = [], error.__traceback__
    while entry:
        if not entry.tb_frame.f_globals.get("__name__", "").startswith(("_sandbox.", "wit_world")):
            kept.append(entry)
        entry = entry.tb_next
    error.__traceback__ = None
    for entry in reversed(kept):
        entry.tb_next, error.__traceback__ = error.__traceback__, entry
    _hide_own_frames(error.__cause__, seen)
    _hide_own_frames(error.__context__, seen)


def _finalise() -> None:
    atexit._run_exitfuncs()
    files.flush_all()
    # Runs the `__del__` of the script's globals, which may well use its functions and imports.
    names = vars(sys.modules["__main__"])
    finalised = [name for name, value in names.items() if hasattr(type(value), "__del__")]
    for name in finalised:
        del names[name]
    if finalised:
        gc.collect()
        files.flush_all()
    streams.close()
