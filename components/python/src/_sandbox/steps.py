"""Running the steps of a session, as the cells of a notebook."""

import ast
import json
import traceback
from typing import Any, cast

from wit_world.imports import host

from . import bundle, checkouts, display, files, interrupts, pumps, step_loop, streams
from .source import compiled, remember, report

_MAX_SHOWN = 64 * 1024
_MAX_JSON = 1024 * 1024


def serve(names: dict[str, Any]) -> None:
    step_loop.enter()
    interrupts.enter()
    number = 0
    while (source := host.next_step()) is not None:
        number += 1
        shown = data = problem = ""
        try:
            shown, data = _run(f"step{number}.py", source, names)
        except SystemExit as request:
            if _is_explicit(request):
                raise
            problem = _cut(_summary(request)) if request.code not in (None, 0) else ""
        except BaseException as error:
            report(error)
            problem = _cut(_summary(error))
        try:
            pumps.catch_up()
            files.flush_all()
        except OSError as error:
            problem = problem or _summary(error)
        streams.flush_fully()
        host.finish_step(shown, data, problem)


def _run(path: str, source: str, names: dict[str, Any]) -> tuple[str, str]:
    """Gives the step's value, as it is shown and as JSON."""
    try:
        interrupts.allow()
        checkouts.add_installed()
        value = _evaluate(path, source, names)
        if value is None:
            return "", ""
        names["_"] = value
        display.show_picture(value)
        return _cut(_shown(value)), _as_json(value)
    finally:
        interrupts.are_allowed = False


def _is_explicit(request: SystemExit) -> bool:
    """Whether a step's own code asked to exit. A library that does, as `unittest.main` does, is only done."""
    frames = [frame for frame, _ in traceback.walk_tb(request.__traceback__)]
    # `exit` and `quit` raise it for their caller.
    asker = next(each for each in reversed(frames) if each.f_globals.get("__name__") != "_sitebuiltins")
    return asker.f_code.co_filename in bundle.scripts


def _evaluate(path: str, source: str, names: dict[str, Any]) -> object:
    try:
        # Not `ast.parse`, whose frame would be in the traceback.
        tree = cast(ast.Module, compile(source, f"<{path}>", "exec", ast.PyCF_ONLY_AST, dont_inherit=True))
    except SyntaxError as error:
        error.filename = path
        raise
    remember(path, source.encode())
    parts: list[ast.Module | ast.Expression] = [tree]
    if tree.body and isinstance(last := tree.body[-1], ast.Expr):
        tree.body.pop()
        parts = [tree, ast.Expression(last.value)] if tree.body else [ast.Expression(last.value)]
    return step_loop.evaluate([compiled(path, part, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT) for part in parts], names)


def _shown(value: object) -> str:
    try:
        return repr(value)
    except Exception as error:
        return f"<{type(value).__name__} that cannot be shown: {_summary(error)}>"


def _survives_json(value: object) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _survives_json(item) for key, item in value.items())
    if isinstance(value, list | tuple):
        return all(map(_survives_json, value))
    return -(2**63) <= value < 2**64 if isinstance(value, int) else isinstance(value, float | str | None)


def _as_json(value: object) -> str:
    try:
        text = json.dumps(value, allow_nan=False) if _survives_json(value) else ""
    except (TypeError, ValueError, RecursionError):
        return ""
    return text if len(text) <= _MAX_JSON else ""


def _summary(error: BaseException) -> str:
    try:
        message = str(error)
    except Exception:
        message = ""
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def _cut(text: str) -> str:
    whole = text if len(text) <= _MAX_SHOWN else text[:_MAX_SHOWN] + "…"
    return whole.encode(errors="backslashreplace").decode()
