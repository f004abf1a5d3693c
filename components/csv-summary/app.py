"""A tool in Python, built straight against the WIT: summarises the columns of a CSV file."""

# Only what is imported at build time is in the component, so the two that Python imports late are here too.
import csv
import encodings.utf_8_sig  # noqa: F401
import heapq  # noqa: F401
import json
import math
import statistics
from collections import Counter

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import tool
from wit_world.imports import grants, log

SUMMARISE = tool.Definition(
    name="summarise",
    description="Describes each column of a CSV file: the range of its numbers, or its commonest values.",
    input_schema=json.dumps(
        {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
    ),
    output_schema=None,
)


class Tool(exports.Tool):
    def list_tools(self) -> list[tool.Definition]:
        return [SUMMARISE]

    def call_tool(self, name: str, input: str) -> str:
        if name != SUMMARISE.name:
            raise Err(tool.Error_UnknownTool())
        path = json.loads(input).get("path")
        if not isinstance(path, str):
            raise Err(tool.Error_InvalidInput("`path` must be a string"))
        try:
            return json.dumps(summarise(path))
        except (OSError, UnicodeError, csv.Error) as error:
            denial = grants.last_denial()
            raise Err(
                tool.Error_Failed(f"{denial.target}: {denial.reason}" if denial else str(error))
            ) from error


def summarise(path: str) -> dict[str, object]:
    with open(path, newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file)
        rows = list(reader)
    log.note(log.Level.INFO, "read", json.dumps({"rows": len(rows)}))
    columns = {name: describe([row[name] for row in rows if row[name]]) for name in reader.fieldnames or []}
    return {"rows": len(rows), "columns": columns}


def describe(values: list[str]) -> dict[str, object]:
    try:
        numbers = [float(value) for value in values]
    except ValueError:
        numbers = []
    if numbers and all(map(math.isfinite, numbers)):
        return {
            "filled": len(values),
            "min": min(numbers),
            "mean": statistics.fmean(numbers),
            "max": max(numbers),
        }
    return {"filled": len(values), "commonest": dict(Counter(values).most_common(3))}
