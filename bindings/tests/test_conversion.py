"""A tool's arguments and result, between JSON and the types that it declares."""

import dataclasses
import datetime as dt
import enum
import json
import uuid
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, NewType, TypedDict

import jsonschema
import pydantic
import pytest
import wasmhost

ID = uuid.UUID(int=7)


class Colour(enum.Enum):
    RED = "red"


class Address(pydantic.BaseModel):
    city: str


class User(pydantic.BaseModel):
    born: dt.date
    homes: list[Address]


@dataclasses.dataclass
class Tree:
    colour: Colour
    children: list["Tree"] = dataclasses.field(default_factory=list)


class Point(NamedTuple):
    x: int
    y: int


class Row(TypedDict):
    day: dt.date


def taking(annotation, seen):
    def echo(it):
        seen.append(it)
        return it

    echo.__annotations__["it"] = annotation
    return wasmhost.Tool(echo)


def call(tool, **arguments):
    source = f"""
import json, wasmhost
try: print(json.dumps(wasmhost.tools.{tool.name}(**{arguments!r})))
except Exception as error: print(json.dumps(str(error)))
"""
    return json.loads(wasmhost.run(source, {"tool": [{"name": tool.name}]}, tools=[tool]).stdout)


@pytest.mark.parametrize(
    ("annotation", "written", "value"),
    [
        (
            User,
            {"born": "2000-01-02", "homes": [{"city": "Oslo"}]},
            User(born=dt.date(2000, 1, 2), homes=[Address(city="Oslo")]),
        ),
        (list[Address] | None, [{"city": "Oslo"}], [Address(city="Oslo")]),
        (Address | None, None, None),
        (
            Tree,
            {"colour": "red", "children": [{"colour": "red", "children": []}]},
            Tree(Colour.RED, [Tree(Colour.RED)]),
        ),
        (dt.datetime, "2024-05-06T07:08:09+00:00", dt.datetime(2024, 5, 6, 7, 8, 9, tzinfo=dt.timezone.utc)),
        (dt.time, "07:08:09", dt.time(7, 8, 9)),
        (dt.timedelta, 1.5, dt.timedelta(seconds=1.5)),
        (dt.date | str, "soon", "soon"),
        (Path, "a/b", Path("a/b")),
        (NewType("Id", uuid.UUID), str(ID), ID),
        (Decimal, "0.10", Decimal("0.10")),
        (bytes, "é", "é".encode()),
        (set[Colour], ["red"], {Colour.RED}),
        (tuple[int, Path], [1, "a"], (1, Path("a"))),
        (dict[int, Decimal], {"1": "2"}, {1: Decimal(2)}),
        (dict[dt.date, int], {"2000-01-02": 1}, {dt.date(2000, 1, 2): 1}),
        (Point, [1, 2], Point(1, 2)),
        (Row, {"day": "2000-01-02"}, {"day": dt.date(2000, 1, 2)}),
        (Literal[Colour.RED], "red", Colour.RED),
        (Annotated[int, pydantic.Field(gt=0)], 1, 1),
    ],
)
def test_a_value_reaches_the_tool_as_its_type_and_comes_back_as_it_went(annotation, written, value):
    seen = []
    tool = taking(annotation, seen)
    assert call(tool, it=written) == written
    assert seen == [value] and type(seen[0]) is type(value)
    jsonschema.validate({"it": written}, tool.input_schema)


@pytest.mark.parametrize(
    ("annotation", "written", "why"),
    [
        (User, {"born": "2000-01-02", "homes": [{}]}, "`it.homes[0].city` is not valid: Field required"),
        (Tree, {"colour": "red", "children": [{"colour": "blue"}]}, "`it.children[0].colour` must be one of"),
        (Tree, {}, "`it.colour` is missing"),
        (Tree, {"colour": "red", "size": 1}, "`it.size` is not one of"),
        (dt.date | None, "soon", "`it` must be a date as ISO 8601 writes it"),
        (list[int], [1, "2"], "`it[1]` must be integer, not string"),
        (tuple[int, int], [1], "must have 2 items"),
        (Decimal, "ten", "must be a decimal number"),
        (Annotated[int, pydantic.Field(gt=0)], 0, "greater than 0"),
    ],
)
def test_an_argument_that_does_not_fit_is_named_and_the_tool_does_not_run(annotation, written, why):
    seen = []
    assert why in call(taking(annotation, seen), it=written) and not seen


def test_the_schema_describes_what_is_inside_a_model():
    schema = taking(User, []).input_schema
    with pytest.raises(jsonschema.ValidationError, match="'city' is a required property"):
        jsonschema.validate({"it": {"born": "2000-01-02", "homes": [{}]}}, schema)


@pytest.mark.parametrize(
    ("result", "told"),
    [
        (iter([dt.date(2000, 1, 2)]), "2000-01-02"),
        (object(), "its result cannot be sent: object cannot be written as JSON"),
        (b"\xff", "not UTF-8"),
        ([float("nan")], "no NaN"),
        (2**64, "more than 64 bits"),
    ],
)
def test_a_result_is_written_or_the_guest_is_told_why_not(result, told):
    assert told in str(call(wasmhost.Tool(lambda: result, name="give")))
