"""Running the steps of a session, as the cells of a notebook."""

import ast
import asyncio
import inspect
import json
import types
from typing import Any, cast

from wit_world.imports import host

from . import files, streams
from .source import compiled, remember, report

_MAX_SHOWN = 64 * 1024
_MAX_JSON = 1024 * 1024

# One loop for all steps, so that what one has awaited the next can use.
_runner = asyncio.Runner()


def serve(names: dict[str, Any]) -> None:
    number = 0
    while (source := host.next_step()) is not None:
        number += 1
        shown = data = problem = ""
        try:
            value = _evaluate(f"step{number}.py", source, names)
            if value is not None:
                names["_"] = value
                shown, data = _cut(_shown(value)), _as_json(value)
        except SystemExit:
            raise
        except BaseException as error:
            report(error)
            problem = _cut(_summary(error))
        try:
            files.flush_all()
        except OSError as error:
            problem = problem or _summary(error)
        streams.flush_fully()
        host.finish_step(shown, data, problem)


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
    value = None
    for code in [compiled(path, part, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT) for part in parts]:
        value = _run(code, names)
    return value


def _run(code: types.CodeType, names: dict[str, Any]) -> object:
    result = eval(code, names)
    if not code.co_flags & inspect.CO_COROUTINE:
        return result
    return _runner.get_loop().run_until_complete(result)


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
