"""What the sandbox offers a script: the host's tools, its own grants, and sub-tasks.

A function that waits has a twin, `.aio`, to await: `await tools.search.aio(query="x")`.
"""

import json
import os
import types
from collections.abc import Iterable
from typing import Any

from _sandbox import loop
from _sandbox.display import display
from componentize_py_types import Err
from wit_world.imports import grants as _grants
from wit_world.imports import log as _log
from wit_world.imports import tasks as _tasks
from wit_world.imports import tools as _tools

__all__ = [
    "ToolError",
    "budget",
    "display",
    "grants",
    "last_denial",
    "list_tools",
    "note",
    "run_task",
    "search_tools",
    "tools",
]


class ToolError(Exception):
    """A tool of the host failed. One that the policy refuses raises `PermissionError`."""


def grants() -> Any:
    """This session's policy, as a dict. Take things out of it to get a sub-task's."""
    return json.loads(_grants.policy())


def budget() -> dict[str, int]:
    """What is left of each limit. Sizes are in bytes, and `timeout` is in milliseconds."""
    return dict(_grants.budget())


def last_denial() -> dict[str, str] | None:
    """The `target` and `reason` of the latest thing that the policy refused."""
    denial = _grants.last_denial()
    return {"target": denial.target, "reason": denial.reason} if denial else None


def note(message: str, data: object = None, level: str = "info") -> None:
    """Adds a note to the audit log."""
    _log.note(_log.Level[level.upper()], message, None if data is None else json.dumps(data))


def list_tools() -> list[dict[str, Any]]:
    """The `name`, `description`, `input_schema` and `output_schema` of each tool that may be called."""
    return [
        vars(tool)
        | {key: json.loads(getattr(tool, key) or "null") for key in ("input_schema", "output_schema")}
        for tool in _tools.list_tools()
    ]


def search_tools(query: str, limit: int = 10) -> list[dict[str, Any]]:
    """As `list_tools`, for those that have any word of `query` in their name or description, best first."""

    def score(tool: dict[str, Any]) -> int:
        name, description = tool["name"].lower(), tool["description"].lower()
        return sum(2 * (word in name) + (word in description) for word in query.lower().split())

    return sorted(filter(score, list_tools()), key=score, reverse=True)[:limit]


class _Tool:
    """Takes its input as keywords, or as one value. An attribute is a tool of the server of this name."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getitem__(self, name: str) -> "_Tool":
        if not isinstance(name, str):
            raise TypeError("a tool's name is a str")
        return _Tool(f"{self.__name__}.{name}")

    def __getattr__(self, name: str) -> "_Tool":
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __call__(self, value: object = None, /, **members: object) -> Any:
        with self._start(value, members) as call:
            loop.wait(call)
            return self._finish(call)

    async def aio(self, value: object = None, /, **members: object) -> Any:
        with self._start(value, members) as call:
            await loop.ready(call)
            return self._finish(call)

    def _start(self, value: object, members: dict[str, object]) -> _tools.Call:
        if value is not None and members:
            raise TypeError(f"{self.__name__}() takes keywords or one value, not both")
        return _tools.start(self.__name__, json.dumps(members if value is None else value))

    def _finish(self, call: _tools.Call) -> Any:
        try:
            return json.loads(call.wait())
        except Err as failure:
            error = failure.value
        if isinstance(error, _tools.Error_Denied):
            raise PermissionError(f"denied by the sandbox's policy: {error.value}")
        raise ToolError(f"{self.__name__}: {error.value}")


class _Tools:
    """`tools.search(...)`, `tools.server.search(...)`, or `tools["any-name"](...)`."""

    def __getitem__(self, name: str) -> _Tool:
        return _Tool(name)

    def __getattr__(self, name: str) -> _Tool:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Tool(name)

    def __dir__(self) -> list[str]:
        return [tool.name for tool in _tools.list_tools()]

    def __iter__(self) -> Any:
        return iter(dir(self))


class _RunTask:
    """Runs the file at `path`, or `code` in a `language`, under `policy`: a dict or TOML.

    Returns its report, whose attributes include `succeeded`, `stdout`, `stderr`, `result` and `changes`.
    """

    def __call__(self, *args: Any, **options: Any) -> types.SimpleNamespace:
        with self._start(*args, **options) as task:
            loop.wait(task)
            return self._finish(task)

    async def aio(self, *args: Any, **options: Any) -> types.SimpleNamespace:
        with self._start(*args, **options) as task:
            await loop.ready(task)
            return self._finish(task)

    def _start(
        self,
        path: Any = None,
        *,
        code: str | None = None,
        language: str = "python",
        policy: object = "",
        args: Iterable[str] = (),
        stdin: str | bytes = b"",
        call: str | None = None,
        input: object = None,
    ) -> _tasks.Task:
        if (path is None) == (code is None):
            raise TypeError("run_task() takes a path or code, and not both")
        program = (
            _tasks.Program_Path(os.path.abspath(path))
            if code is None
            else _tasks.Program_Inline(_tasks.Source(f"main.{language}", code.encode()))
        )
        request = _tasks.Request(
            program,
            policy if isinstance(policy, str) else json.dumps(policy),
            [str(arg) for arg in args],
            stdin.encode() if isinstance(stdin, str) else bytes(stdin),
            _tasks.Invocation(call, json.dumps(input or {})) if call else None,
        )
        try:
            return _tasks.start(request)
        except Err as failure:
            error = failure.value
        if isinstance(error, _tasks.Error_Denied):
            raise PermissionError(f"denied by the sandbox's policy: {error.value}")
        raise ValueError(error.value)

    def _finish(self, task: _tasks.Task) -> types.SimpleNamespace:
        outcome = task.wait()
        stdout, stderr = outcome.stdout.decode(errors="replace"), outcome.stderr.decode(errors="replace")
        return types.SimpleNamespace(
            succeeded=outcome.succeeded, stdout=stdout, stderr=stderr, **json.loads(outcome.report)
        )


tools = _Tools()
run_task = _RunTask()
