"""Runs in the guest, as source: it gives a CodeAgent's code the functions that its prompt promises."""

import dataclasses
import json
from collections.abc import Callable
from typing import Any

ANSWER_FILE = "/tmp/.final-answer.json"
ANSWERED = "FinalAnswer: given"


class FinalAnswer(SystemExit):
    """It ends the step with no traceback, and `except Exception` does not catch it."""


def define(names: dict[str, Any], tools: Any, inputs: dict[str, list[str]]) -> None:
    """`inputs` has the parameters of each tool, in their order."""
    for name, parameters in inputs.items():
        names[name] = _function(name, parameters, _answer if name == "final_answer" else tools[name])


def _function(name: str, parameters: list[str], call: Callable[[dict[str, Any]], Any]) -> Callable[..., Any]:
    def function(*values: Any, **members: Any) -> Any:
        if len(values) > len(parameters):
            raise TypeError(f"{name}() takes at most {len(parameters)} positional arguments")
        if twice := members.keys() & parameters[: len(values)]:
            raise TypeError(f"{name}() got multiple values for argument {min(twice)!r}")
        return call(dict(zip(parameters, values, strict=False)) | members)

    function.__name__ = name
    return function


def _answer(arguments: dict[str, Any]) -> None:
    text = json.dumps(arguments, default=_plain)
    with open(ANSWER_FILE, "w") as file:
        file.write(text)
    raise FinalAnswer("given")


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, set | frozenset):
        return list(value)
    # NumPy's arrays and scalars.
    return value.tolist() if hasattr(value, "tolist") else str(value)
