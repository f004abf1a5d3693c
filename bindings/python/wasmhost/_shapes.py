"""What an annotation means for JSON: the schema that describes it, and how to make its value."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import decimal
import enum
import inspect
import json
import pathlib
import sys
import types
import typing
import uuid
from collections import abc
from collections.abc import Callable, Mapping
from typing import Any

from ._to_json import plain

_PLAIN: dict[type, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    type(None): "null",
}


class Mismatch(Exception):
    """`place` is where in the input, such as `.user.tags[2]`."""

    def __init__(self, problem: str, place: str = "") -> None:
        super().__init__(problem)
        self.problem, self.place = problem, place


@dataclasses.dataclass(frozen=True)
class Shape:
    schema: dict[str, Any]
    make: Callable[[Any], Any]

    @property
    def kinds(self) -> list[str]:
        """JSON's types. Empty for any."""
        kinds = self.schema.get("type", [])
        return [kinds] if isinstance(kinds, str) else kinds

    def admits(self, value: object) -> bool:
        kinds, given = self.kinds, _PLAIN[type(value)]
        return not kinds or given in kinds or (given == "integer" and "number" in kinds)

    def read(self, value: Any, place: str = "") -> Any:
        if not self.admits(value):
            raise Mismatch(f"must be {' or '.join(self.kinds)}, not {_PLAIN[type(value)]}", place)
        try:
            return self.make(value)
        except Mismatch as wrong:
            raise Mismatch(wrong.problem, place + wrong.place) from None


ANY = Shape({}, lambda value: value)


class Shapes:
    """The shapes of one function's parameters. `definitions` is the `$defs` of the schema that holds them.

    With `is_result`, the schemas are of what is written, and not of what can be read.
    """

    def __init__(self, is_result: bool = False) -> None:
        self._is_result = is_result
        self.definitions: dict[str, Any] = {}
        self._records: dict[type, Shape | None] = {}

    def of(self, annotation: Any) -> Shape:
        """What JSON cannot describe is passed on as it comes."""
        origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
        if any(map(_is_pydantic, arguments[1:] if origin is typing.Annotated else [origin])):
            return self._by_pydantic(annotation)
        if origin is typing.Annotated:
            return self.of(arguments[0])
        if origin is typing.Literal:
            return _choice(arguments)
        if origin in (typing.Union, types.UnionType):
            return _union([self.of(each) for each in arguments])
        # A `NewType`, and a `type` statement.
        for name in ("__supertype__", "__value__"):
            if hasattr(origin, name):
                return self._once(origin, lambda: self.of(getattr(origin, name)))  # noqa: B023
        if origin is None:
            return self.of(type(None))
        return self._of_class(origin, arguments) if isinstance(origin, type) else ANY

    def _of_class(self, kind: Any, arguments: tuple[Any, ...]) -> Shape:
        if issubclass(kind, enum.Enum):
            return _choice(list(kind))
        if dataclasses.is_dataclass(kind) or hasattr(kind, "_fields") or hasattr(kind, "__required_keys__"):
            return self._once(kind, lambda: self._record(kind))
        if kind in (dict, abc.Mapping, abc.MutableMapping):
            return _mapping(*(map(self.of, arguments) if len(arguments) == 2 else (ANY, ANY)))
        if kind is tuple and arguments and arguments[-1] is not ...:
            return _tuple([self.of(each) for each in arguments])
        if kind in _COLLECTIONS:
            return _collection(_COLLECTIONS[kind], self.of(arguments[0]) if arguments else ANY)
        if issubclass(kind, pathlib.PurePath):
            return _parsed({"type": "string"}, kind, "a path")
        return Shape({"type": _PLAIN[kind]}, ANY.make) if kind in _PLAIN else _SCALARS.get(kind, ANY)

    def _once(self, kind: Any, make: Callable[[], Shape]) -> Shape:
        """A type can hold itself."""
        if kind not in self._records:
            self._records[kind] = None
            self._records[kind] = make()
        return self._records[kind] or Shape({}, lambda value: (self._records[kind] or ANY).read(value))

    def _record(self, kind: Any) -> Shape:
        hints = _hints_of(kind)
        if hasattr(kind, "__required_keys__"):
            names, required = list(hints), [name for name in hints if name in kind.__required_keys__]
        else:
            parameters = inspect.signature(kind).parameters
            names = list(parameters)
            required = [name for name, each in parameters.items() if each.default is each.empty]
        fields = {name: self.of(hints.get(name)) if name in hints else ANY for name in names}

        def make(members: Any) -> Any:
            if isinstance(members, list):
                if len(members) > len(names):
                    raise Mismatch(f"must have at most {len(names)} items")
                members = dict(zip(names, members, strict=False))
            if missing := [name for name in required if name not in members]:
                raise Mismatch("is missing", f".{missing[0]}")
            if unknown := members.keys() - fields.keys():
                raise Mismatch(f"is not one of {names}", f".{min(unknown)}")
            return kind(**{name: fields[name].read(value, f".{name}") for name, value in members.items()})

        if self._is_result and issubclass(kind, tuple):
            return _tuple(list(fields.values()))
        # A named tuple is written as an array, and has to be read back.
        kinds = ["object", "array"] if issubclass(kind, tuple) else "object"
        properties = {name: shape.schema for name, shape in fields.items()}
        return Shape({"type": kinds, "properties": properties, "required": required}, make)

    def _by_pydantic(self, annotation: Any) -> Shape:
        # Whoever wrote the annotation has imported it. This package does not depend on it.
        pydantic = sys.modules["pydantic"]
        adapter = pydantic.TypeAdapter(annotation)
        schema = adapter.json_schema(
            **({"mode": "serialization", "by_alias": False} if self._is_result else {})
        )
        self.definitions.update(schema.pop("$defs", {}))

        def make(value: Any) -> Any:
            try:
                return adapter.validate_json(json.dumps(value))
            except pydantic.ValidationError as error:
                first = error.errors()[0]
                place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"])
                raise Mismatch(f"is not valid: {first['msg']}", place) from None

        return Shape(schema, make)


def _is_pydantic(thing: object) -> bool:
    """A model or another of its types, or what constrains an `Annotated` one."""
    return "pydantic" in sys.modules and (
        hasattr(thing, "__get_pydantic_core_schema__")
        or hasattr(thing, "__pydantic_validator__")
        or type(thing).__module__.partition(".")[0] in ("pydantic", "annotated_types")
    )


def _hints_of(kind: type) -> dict[str, Any]:
    """One by one, since an annotation may name something that only the type checker imports."""
    hints = {}
    for base in reversed(kind.__mro__):
        names = {**getattr(sys.modules.get(base.__module__), "__dict__", {}), base.__name__: base}
        for name, annotation in getattr(base, "__annotations__", {}).items():
            hints[name] = resolved(annotation, names)
    return hints


def resolved(annotation: Any, names: dict[str, Any]) -> Any:
    """With its strings evaluated, however deep they are."""
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    try:
        hint = typing.get_type_hints(holder, names, include_extras=True)["it"]
    except (NameError, SyntaxError, TypeError):
        return annotation
    is_marked = getattr(typing.get_origin(hint), "_name", "") in ("Required", "NotRequired", "ReadOnly")
    return typing.get_args(hint)[0] if is_marked else hint


def _choice(choices: abc.Sequence[Any]) -> Shape:
    written = [plain(each) for each in choices]

    def make(value: Any) -> Any:
        if value not in written:
            raise Mismatch(f"must be one of {written}")
        return choices[written.index(value)]

    return Shape({**_typed([_PLAIN[type(each)] for each in written]), "enum": written}, make)


def _union(choices: list[Shape]) -> Shape:
    def make(value: Any) -> Any:
        *others, last = [choice for choice in choices if choice.admits(value)]
        for choice in others:
            with contextlib.suppress(Mismatch):
                return choice.read(value)
        return last.read(value)

    kinds = [kind for choice in choices for kind in choice.kinds]
    schema = _typed(kinds) if all(choice.kinds for choice in choices) else {}
    if any(choice.schema.keys() - {"type"} for choice in choices):
        schema["anyOf"] = [choice.schema for choice in choices]
    return Shape(schema, make)


def _typed(kinds: list[str]) -> dict[str, Any]:
    distinct = list(dict.fromkeys(kinds))
    return {"type": distinct[0] if len(distinct) == 1 else distinct}


def _collection(kind: Callable[[list[Any]], Any], item: Shape) -> Shape:
    def make(items: list[Any]) -> Any:
        made = [item.read(value, f"[{index}]") for index, value in enumerate(items)]
        try:
            return kind(made)
        except TypeError:
            raise Mismatch("is a set, and cannot hold an array or an object") from None

    return Shape({"type": "array", **({"items": item.schema} if item.schema else {})}, make)


def _tuple(shapes: list[Shape]) -> Shape:
    def make(items: list[Any]) -> Any:
        if len(items) != len(shapes):
            raise Mismatch(f"must have {len(shapes)} items, not {len(items)}")
        return tuple(shape.read(items[index], f"[{index}]") for index, shape in enumerate(shapes))

    lengths = {"minItems": len(shapes), "maxItems": len(shapes)}
    return Shape({"type": "array", "prefixItems": [shape.schema for shape in shapes], **lengths}, make)


def _mapping(key: Shape, item: Shape) -> Shape:
    def read_key(name: Any) -> Any:
        place = f".{name}"
        # JSON writes a number as a string when it is a key.
        with contextlib.suppress(ValueError):
            name = name if key.admits(name) else json.loads(name)
        return key.read(name, place)

    def make(members: Mapping[str, Any]) -> Any:
        return {read_key(name): item.read(value, f".{name}") for name, value in members.items()}

    return Shape({"type": "object", **({"additionalProperties": item.schema} if item.schema else {})}, make)


def _parsed(schema: dict[str, Any], parse: Callable[[Any], Any], what: str) -> Shape:
    def make(value: Any) -> Any:
        try:
            return parse(value)
        except (ValueError, ArithmeticError):
            raise Mismatch(f"must be {what}") from None

    return Shape(schema, make)


def _iso(kind: Any, form: str) -> Shape:
    # JavaScript ends its times with Z, which Python reads only from 3.11.
    return _parsed(
        {"type": "string", "format": form},
        lambda text: kind.fromisoformat(text.replace("Z", "+00:00")),
        f"a {form} as ISO 8601 writes it",
    )


_COLLECTIONS: dict[type, Callable[[list[Any]], Any]] = {
    **{kind: kind for kind in (list, tuple, set, frozenset)},
    **dict.fromkeys((abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable), list),
    **dict.fromkeys((abc.Set, abc.MutableSet), set),
}
_SCALARS: dict[type, Shape] = {
    datetime.datetime: _iso(datetime.datetime, "date-time"),
    datetime.date: _iso(datetime.date, "date"),
    datetime.time: _iso(datetime.time, "time"),
    datetime.timedelta: _parsed(
        {"type": "number", "description": "Seconds."}, lambda count: datetime.timedelta(0, count), "seconds"
    ),
    decimal.Decimal: _parsed(
        {"type": ["string", "number"]}, lambda number: decimal.Decimal(str(number)), "a decimal number"
    ),
    uuid.UUID: _parsed({"type": "string", "format": "uuid"}, uuid.UUID, "a UUID"),
    bytes: _parsed({"type": "string"}, str.encode, "text"),
}
