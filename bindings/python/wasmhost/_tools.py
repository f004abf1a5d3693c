"""Python functions that a guest can call."""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
import types
import typing
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from ._errors import ToolError

_JSON_TYPES: dict[object, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    type(None): "null",
    **dict.fromkeys((tuple, set, frozenset, Sequence, Collection, Iterable), "array"),
    Mapping: "object",
}


class Tool:
    """A function, sync or async, that guests can call where a `[[tool]]` entry names it.

    A bare function will do wherever a `Tool` is taken. Its name, docstring and annotations describe it, and
    each argument is checked against the outermost type of its annotation. It runs with your authority on the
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
        self._types = {
            name: _json_types(each.annotation) for name, each in self._signature.parameters.items()
        }
        self.input_schema = dict(input_schema or self._infer_schema())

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
        for name, argument in bound.arguments.items():
            annotation = self._signature.parameters[name].annotation
            if typing.get_origin(annotation) is typing.Literal and argument not in typing.get_args(
                annotation
            ):
                raise ToolError(
                    f"the input is wrong: `{name}` must be one of {list(typing.get_args(annotation))}"
                )
            allowed, given = self._types[name], _JSON_TYPES.get(type(argument))
            fits = not allowed or given in allowed or (given == "integer" and "number" in allowed)
            if not fits and _is_named(self._signature.parameters[name]):
                raise ToolError(f"the input is wrong: `{name}` must be {' or '.join(allowed)}, not {given}")
        return self.function(**value) if isinstance(value, dict) else self.function(value)

    def _infer_schema(self) -> dict[str, Any]:
        named = [each for each in self._signature.parameters.values() if _is_named(each)]
        kinds = {each.name: self._types[each.name] for each in named}
        return {
            "type": "object",
            "properties": {
                name: {"type": kind[0] if len(kind) == 1 else kind} if kind else {}
                for name, kind in kinds.items()
            },
            "required": [each.name for each in named if each.default is each.empty],
        }


def _signature_of(function: Callable[..., Any], inner: object, fixed: Collection[str]) -> inspect.Signature:
    """Without the keywords that a `partial` has `fixed`: those are the host's choice."""
    defined = inner if inspect.isroutine(inner) else type(inner).__call__
    names = getattr(inspect.unwrap(defined), "__globals__", {})

    def resolved(parameter: inspect.Parameter) -> inspect.Parameter:
        # One by one, since an annotation may name something that only the type checker imports.
        with contextlib.suppress(NameError):
            if isinstance(parameter.annotation, str):
                return parameter.replace(annotation=eval(parameter.annotation, names))
        return parameter

    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([resolved(each) for each in parameters if each.name not in fixed])


def _is_named(parameter: inspect.Parameter) -> bool:
    return parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)


def _json_types(annotation: Any) -> list[str]:
    """Empty for any."""
    origin = typing.get_origin(annotation)
    if origin is typing.Annotated:
        return _json_types(typing.get_args(annotation)[0])
    if origin is typing.Literal:
        return list(
            dict.fromkeys(kind for each in typing.get_args(annotation) for kind in _json_types(type(each)))
        )
    if origin in (typing.Union, types.UnionType):
        choices = [_json_types(each) for each in typing.get_args(annotation)]
        return [kind for choice in choices for kind in choice] if all(choices) else []
    return [kind for known, kind in _JSON_TYPES.items() if known is (origin or annotation)]
