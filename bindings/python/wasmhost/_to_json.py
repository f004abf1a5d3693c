"""Python's values as JSON."""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import json
import math
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence, Set, ValuesView

# Not every iterable: a table would give only the names of its columns.
_SEQUENCES = (Sequence, Set, ValuesView, Iterator)


class NotJson(TypeError, ValueError):
    """Its text names a type or a rule and never a value, so a guest may be told."""


def to_json(value: object) -> str:
    try:
        return json.dumps(plain(value))
    except RecursionError:
        raise NotJson("a value holds itself, or is nested too deeply") from None


def plain(value: object) -> object:
    match value:
        case enum.Enum():
            return plain(value.value)
        case int() if not -(2**63) <= value < 2**64:
            raise NotJson("an integer has more than 64 bits, and would be rounded; pass it as a string")
        case float() if not math.isfinite(value):
            raise NotJson("JSON has no NaN or infinity")
        case str() | int() | float() | None:
            return value
        case datetime.date() | datetime.time():
            return value.isoformat()
        case datetime.timedelta():
            return value.total_seconds()
        case decimal.Decimal() | uuid.UUID():
            return str(value)
        case os.PathLike():
            return os.fsdecode(value)
        case bytes() | bytearray() | memoryview():
            try:
                return str(value, "utf-8")
            except UnicodeDecodeError:
                raise NotJson("some bytes are not UTF-8; pass them as base64") from None
        case Mapping():
            return {_key(key): plain(item) for key, item in value.items()}
        case type():
            pass
        case _ if dataclasses.is_dataclass(value):
            return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
        case _ if hasattr(value, "model_dump"):
            return plain(value.model_dump(mode="json"))
        # NumPy's arrays and scalars.
        case _ if hasattr(value, "tolist"):
            return plain(value.tolist())
        case _ if isinstance(value, _SEQUENCES):
            return [plain(item) for item in value]
    raise NotJson(f"{type(value).__name__} cannot be written as JSON")


def _key(key: object) -> object:
    if isinstance(written := plain(key), list | dict):
        raise NotJson(f"{type(key).__name__} cannot be the key of a JSON object")
    return written
