"""Compiling a script or a step, and reporting its exceptions."""

import _imp
import ast
import contextlib
import importlib.util
import linecache
import sys
import traceback
import types

from . import bundle, gaps


def compiled(path: str, source: str | bytes | ast.Module | ast.Expression, flags: int = 0) -> types.CodeType:
    mode = "eval" if isinstance(source, ast.Expression) else "exec"
    try:
        # To show a mistake, the compiler would open a file of the script's name. There is none by this one.
        code: types.CodeType = compile(
            source,
            path if "/" in path or path.startswith("<") else f"<{path}>",
            mode,
            flags,
            dont_inherit=True,
        )
    except SyntaxError as error:
        error.filename = path
        if not flags and _compiles_with_await(source):
            error.msg += ": put it in `async def main():`, and end the script with `asyncio.run(main())`"
        raise
    _imp._fix_co_filename(code, path)  # type: ignore[attr-defined]
    return code


def _compiles_with_await(source: str | bytes | ast.Module | ast.Expression) -> bool:
    try:
        compile(source, "<script>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except SyntaxError:
        return False
    return True


def remember(path: str, source: bytes) -> None:
    bundle.scripts[path] = source
    # `inspect` takes a name that is in the cache for a file that exists.
    linecache.cache[path] = (lambda: importlib.util.decode_source(source),)


def report(error: BaseException) -> None:
    gaps.explain(error)
    _hide_own_frames(error, set())
    with contextlib.suppress(Exception):
        sys.stdout.flush()
    if sys.excepthook is sys.__excepthook__:
        # The hook in C reads source files itself when it cannot import this, and there are none.
        _show(error)
        return
    try:
        sys.excepthook(type(error), error, error.__traceback__)
    except Exception as failure:
        _hide_own_frames(failure, set())
        _show(failure)


def complain(message: object) -> None:
    with contextlib.suppress(OSError, ValueError):
        print(message, file=sys.stderr)


def _show(error: BaseException) -> None:
    # As with `complain`, stderr may be closed, or a pipe that nobody reads.
    with contextlib.suppress(OSError, ValueError):
        traceback.print_exception(error)


def _hide_own_frames(error: BaseException | None, seen: set[int]) -> None:
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    kept, entry = [], error.__traceback__
    while entry:
        if not entry.tb_frame.f_globals.get("__name__", "").startswith(("_sandbox.", "wit_world")):
            kept.append(entry)
        entry = entry.tb_next
    shown = None
    for entry in reversed(kept):
        entry.tb_next, shown = shown, entry
    # Assigning to `__traceback__` would fail for an exception that is a frozen dataclass.
    BaseException.with_traceback(error, shown)
    _hide_own_frames(error.__cause__, seen)
    _hide_own_frames(error.__context__, seen)
