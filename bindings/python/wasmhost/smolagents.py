"""An executor for smolagents' `CodeAgent`. Install the extra `smolagents`.

```python
with WasmhostExecutor("task.toml") as executor:
    CodeAgent(tools=[search], model=model, executor=executor).run("…")
```
"""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _smolagents_guest as guest
from ._errors import Error, missing_extra
from ._host import Host, default_host
from ._options import PolicyLike, SessionOptions, to_policy, to_strings, to_tools
from ._reports import Report, Step
from ._session import Session
from ._to_json import NotJson, to_json
from ._tools import Tool

try:
    from smolagents.local_python_executor import (  # type: ignore[import-untyped]
        DEFAULT_MAX_LEN_OUTPUT,
        CodeOutput,
        InterpreterError,
        PythonExecutor,
    )
    from smolagents.utils import truncate_content  # type: ignore[import-untyped]
except ImportError as error:
    raise missing_extra(__name__, "smolagents") from error

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["WasmhostExecutor"]


class WasmhostExecutor(PythonExecutor):  # type: ignore[misc]
    """Runs an agent's code as the steps of one session, which opens at the first step.

    The agent's tools run on the host, and each needs a `[[tool]]` entry. Only JSON crosses, either way.
    `options` are those of `Host.session`. Leaving its `with` block closes the session, or cancels it if the
    block raised.
    """

    def __init__(
        self, policy: PolicyLike = None, *, host: Host | None = None, **options: Unpack[SessionOptions]
    ) -> None:
        self._policy, self._host, self._options = to_policy(policy), host, options
        self._own_tools = to_tools(options.get("tools", ()))
        self._labels = to_strings("labels", options.get("labels", ()))
        self._tools: dict[str, Any] = {}
        self._unsent: dict[str, str] = {}
        self.session: Session | None = None
        self.report: Report | None = None
        """That of the last session to be closed."""

    def send_tools(self, tools: Mapping[str, Any]) -> None:
        if self.session and tools != self._tools:
            advice = "call cleanup() first, and give each agent an executor of its own"
            raise Error(f"the tools of an open session cannot change; {advice}", help=advice)
        self._tools = dict(tools)

    def send_variables(self, variables: Mapping[str, Any]) -> None:
        for name, value in variables.items():
            try:
                self._unsent[name] = to_json(value)
            except NotJson as error:
                advice = "pass plain data, or put it in a file that the policy grants"
                raise Error(f"the variable {name!r} cannot be sent: {error}; {advice}", help=advice) from None

    def __call__(self, code_action: str) -> CodeOutput:
        session = self.session or self._open()
        while self._unsent:
            name, text = self._unsent.popitem()
            _checked(session.run(f"globals()[{name!r}] = __import__('json').loads({text!r})"))
        step = session.run(code_action)
        logs = truncate_content(step.stdout + step.stderr, DEFAULT_MAX_LEN_OUTPUT)
        if step.error == guest.ANSWERED:
            return CodeOutput(self._answer(session), logs, True)
        _checked(step)
        return CodeOutput(step.text if step.value is None else step.value, logs, False)

    def cleanup(self) -> None:
        """Closes the session, so its changes go where the policy says. A later step opens another."""
        self._end(is_wanted=True)

    def __enter__(self) -> WasmhostExecutor:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._end(is_wanted=not kind)

    def _open(self) -> Session:
        tools = [Tool(tool, name=name) for name, tool in self._tools.items() if name != "final_answer"]
        options: SessionOptions = {
            **self._options,
            "language": "python",
            "tools": [*tools, *self._own_tools],
            "labels": self._labels,
        }
        self.session = (self._host or default_host()).session(self._policy, **options)
        inputs = {"final_answer": ["answer"]} | {
            name: list(tool.inputs) for name, tool in self._tools.items()
        }
        # Under a name of its own, since an exit from a step's own code would end the session.
        code = f"compile({inspect.getsource(guest)!r}, '<smolagents>', 'exec')"
        define = f"define(names, __import__('wasmhost').tools, {inputs!r})"
        _checked(self.session.run(f"exec({code}, _ := {{'names': globals()}}); exec({define!r}, _); del _"))
        return self.session

    def _answer(self, session: Session) -> Any:
        """The guest chose all that is in the file, so the agent's own `final_answer` is called as a tool."""
        text = session.read_file(guest.ANSWER_FILE)
        if tool := self._tools.get("final_answer"):
            return Tool(tool).call(text)
        return json.loads(text)["answer"]

    def _end(self, is_wanted: bool) -> None:
        if session := self.session:
            self.report = session.close() if is_wanted else session.cancel()
            # The agent remembers what it has read, and could write that into the next session's code.
            self.session, self._labels = None, list(self.report.labels)


def _checked(step: Step) -> None:
    if step.report or not step.succeeded:
        raise InterpreterError(step.summary())
