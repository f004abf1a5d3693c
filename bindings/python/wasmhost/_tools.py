"""Python functions that a guest can call."""

from __future__ import annotations

import functools
import inspect
import json
from collections.abc import Callable, Collection, Mapping
from typing import Any

from ._errors import ToolError
from ._shapes import Mismatch, Shapes, resolved
from ._to_json import NotJson, to_json


class Tool:
    """A function, sync or async, that guests can call where a `[[tool]]` entry names it.

    A bare function will do wherever a `Tool` is taken. Its name, docstring and annotations describe it, and
    each argument is checked against its annotation and converted to it. It runs with your authority on the
    guest's input.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        input_schema: Mapping[str, Any] | None = None,
    ) -> None:
        self.function = function
        inner = function.func if isinstance(function, functools.partial) else function
        self.name: str = name or getattr(inner, "__name__", type(inner).__name__)
        self.description = description or inspect.getdoc(inner) or ""
        self._fixed = frozenset(function.keywords if isinstance(function, functools.partial) else ())
        self._signature = _signature_of(function, inner, self._fixed)
        shapes = Shapes()
        self._shapes = {name: shapes.of(each.annotation) for name, each in self._signature.parameters.items()}
        self.input_schema = dict(input_schema or self._infer_schema(shapes.definitions))

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"

    def call(self, payload: bytes) -> Any:
        """A JSON object's members are the function's arguments, and any other JSON is its first."""
        value = json.loads(payload)
        if isinstance(value, dict) and (fixed := self._fixed & value.keys()):
            raise ToolError(f"the input is wrong: got an unexpected keyword argument {min(fixed)!r}")
        try:
            bound = self._signature.bind(**value) if isinstance(value, dict) else self._signature.bind(value)
        except TypeError as error:
            raise ToolError(f"the input is wrong: {error}") from None
        made = {}
        try:
            for name, given in bound.arguments.items():
                kind, shape = self._signature.parameters[name].kind, self._shapes[name]
                if kind is inspect.Parameter.VAR_KEYWORD:
                    made.update({key: shape.read(item, key) for key, item in given.items()})
                else:
                    made[name] = shape.read(given[0] if isinstance(given, tuple) else given, name)
        except Mismatch as wrong:
            raise ToolError(f"the input is wrong: `{wrong.place}` {wrong.problem}") from None
        return self.function(**made) if isinstance(value, dict) else self.function(*made.values())

    def _infer_schema(self, definitions: Mapping[str, Any]) -> dict[str, Any]:
        named = [each for each in self._signature.parameters.values() if _is_named(each)]
        return {
            "type": "object",
            "properties": {each.name: self._shapes[each.name].schema for each in named},
            "required": [each.name for each in named if each.default is each.empty],
            **({"$defs": definitions} if definitions else {}),
        }


def write_result(result: object) -> str:
    try:
        return to_json(result)
    except NotJson as error:
        raise ToolError(f"the tool ran, but its result cannot be sent: {error}") from None


def _signature_of(function: Callable[..., Any], inner: object, fixed: Collection[str]) -> inspect.Signature:
    """Without the keywords that a `partial` has `fixed`: those are the host's choice."""
    defined = inner if inspect.isroutine(inner) else type(inner).__call__
    names = getattr(inspect.unwrap(defined), "__globals__", {})
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name not in fixed]
    return inspect.Signature(
        [each.replace(annotation=resolved(each.annotation, names)) for each in parameters]
    )


def _is_named(parameter: inspect.Parameter) -> bool:
    return parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
