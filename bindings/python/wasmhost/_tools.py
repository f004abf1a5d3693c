"""Python functions that a guest can call."""

from __future__ import annotations

import functools
import inspect
import json
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeAlias

from ._errors import ToolError
from ._foreign_tools import LangChainTool, adapt
from ._shapes import Mismatch, Shapes, resolved
from ._to_json import NotJson, to_json

ToolLike: TypeAlias = "Tool | Callable[..., Any] | LangChainTool"


class Tool:
    """A function, sync or async, that guests can call where a `[[tool]]` entry names it.

    A bare function will do wherever a `Tool` is taken. Its name, docstring and annotations describe it, and
    each argument is checked against its annotation and converted to it. It runs with your authority on the
    guest's input. A LangChain or smolagents tool will do too, and brings its own description.
    """

    def __init__(
        self,
        function: Callable[..., Any] | LangChainTool,
        *,
        name: str | None = None,
        description: str | None = None,
        input_schema: Mapping[str, Any] | None = None,
        output_schema: Mapping[str, Any] | None = None,
    ) -> None:
        if foreign := adapt(function):
            function, name = foreign.function, name or foreign.name
            description = description or foreign.description
            input_schema = input_schema or foreign.input_schema
            output_schema = output_schema or foreign.output_schema
        if not callable(function):
            raise TypeError(
                f"a tool is a function, or LangChain's or smolagents', not {type(function).__name__}"
            )
        self.function = function
        inner = function.func if isinstance(function, functools.partial) else function
        self.name: str = name or getattr(inner, "__name__", type(inner).__name__)
        self.description = description or inspect.getdoc(inner) or ""
        self._fixed = frozenset(function.keywords if isinstance(function, functools.partial) else ())
        self._signature = _signature_of(function, inner, self._fixed)
        shapes = Shapes()
        self._shapes = {name: shapes.of(each.annotation) for name, each in self._signature.parameters.items()}
        self.input_schema = dict(input_schema or self._infer_schema(shapes.definitions))
        result = Any if isinstance(inner, type) else self._signature.return_annotation
        self.output_schema = dict(output_schema or _schema_of_result(result)) or None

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
    whole = inspect.signature(function)
    parameters = [each for each in whole.parameters.values() if each.name not in fixed]
    return inspect.Signature(
        [each.replace(annotation=resolved(each.annotation, names)) for each in parameters],
        return_annotation=resolved(whole.return_annotation, names),
    )


def _schema_of_result(annotation: Any) -> dict[str, Any]:
    shapes = Shapes(is_result=True)
    try:
        schema = shapes.of(annotation).schema
    # It only describes, so a type that has no schema must not keep the tool from working.
    except Exception:
        return {}
    return {**schema, **({"$defs": shapes.definitions} if shapes.definitions else {})}


def _is_named(parameter: inspect.Parameter) -> bool:
    return parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
