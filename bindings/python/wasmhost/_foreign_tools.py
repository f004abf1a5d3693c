"""LangChain's and smolagents' tools as plain functions. Whoever made one has imported its package."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from ._errors import ToolError

# smolagents' own types, which JSON Schema does not have.
_NOT_JSON = ("any", "image", "audio")


class LangChainTool(Protocol):
    name: str

    def run(self, tool_input: Any, /) -> Any: ...


@dataclass(frozen=True)
class Foreign:
    function: Callable[..., Any]
    name: str
    description: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any] | None = None


def adapt(tool: object) -> Foreign | None:
    if _is_a(tool, "langchain_core.tools.base", "BaseTool"):
        return _from_langchain(tool)
    if _is_a(tool, "smolagents.tools", "Tool") or _is_a(tool, "smolagents.agents", "MultiStepAgent"):
        return _from_smolagents(tool)
    return None


def _is_a(tool: object, module: str, name: str) -> bool:
    return isinstance(tool, getattr(sys.modules.get(module), name, ()))


def _from_langchain(tool: Any) -> Foreign:
    from langchain_core.tools import ToolException
    from langchain_core.utils.function_calling import convert_to_openai_function
    from pydantic import ValidationError

    # It leaves out the injected arguments, which are the application's to give and not a model's.
    schema = convert_to_openai_function(tool)["parameters"]

    def told(error: Exception) -> Exception:
        if isinstance(error, ValidationError) and error.title == getattr(tool.args_schema, "__name__", None):
            first = error.errors()[0]
            return _wrong(f"`{'.'.join(map(str, first['loc']))}` is not valid: {first['msg']}")
        return ToolError(str(error)) if isinstance(error, ToolException) else error

    # Not `invoke`, which would take some inputs for a whole tool call, with arguments of its own.
    def call(*value: Any, **members: Any) -> Any:
        try:
            return tool.run(_arguments(value, members, schema))
        except Exception as error:
            raise told(error) from None

    async def acall(*value: Any, **members: Any) -> Any:
        try:
            return await tool.arun(_arguments(value, members, schema))
        except Exception as error:
            raise told(error) from None

    is_async = getattr(tool, "coroutine", None) and not getattr(tool, "func", None)
    return Foreign(acall if is_async else call, tool.name, tool.description, schema)


def _from_smolagents(tool: Any) -> Foreign:
    from smolagents.tools import validate_tool_arguments  # type: ignore[import-untyped]

    schema = {
        "type": "object",
        "properties": {name: _json_schema(each) for name, each in tool.inputs.items()},
        "required": [name for name, each in tool.inputs.items() if not each.get("nullable")],
    }

    def call(*value: Any, **members: Any) -> Any:
        arguments = _arguments(value, members, schema)
        try:
            validate_tool_arguments(tool, arguments)
        except (TypeError, ValueError) as error:
            raise _wrong(str(error)) from None
        return tool(**arguments)

    result = getattr(tool, "output_schema", None) or _json_schema({"type": tool.output_type})
    return Foreign(call, tool.name, tool.description, schema, result or None)


def _json_schema(described: Mapping[str, Any]) -> dict[str, Any]:
    left_out = ("nullable", "type") if described["type"] in _NOT_JSON else ("nullable",)
    return {key: value for key, value in described.items() if key not in left_out}


def _arguments(value: tuple[Any, ...], members: dict[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """Only those that the schema names: the frameworks give other keywords a meaning of their own."""
    names = schema.get("properties", {})
    if value and not names:
        raise _wrong("too many positional arguments")
    if (unknown := members.keys() - names) and not schema.get("additionalProperties"):
        raise _wrong(f"got an unexpected keyword argument {min(unknown)!r}")
    return dict(zip(names, value, strict=False)) | members


def _wrong(why: str) -> ToolError:
    return ToolError(f"the input is wrong: {why}")
