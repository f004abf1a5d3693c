"""From the arguments of `run` and `session` to what the native library takes."""

from __future__ import annotations

import codecs
import dataclasses
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from ._callbacks import Approver, TokenProvider, TokenRequest, read_question, write_answer, write_secret
from ._errors import Error
from ._jobs import Caller
from ._native import Policy, Program
from ._to_json import to_json
from ._tools import Tool, ToolLike, write_result

Language: TypeAlias = Literal["python", "javascript", "typescript", "bash"]
PolicyLike: TypeAlias = Policy | Mapping[str, Any] | str | os.PathLike[str] | None
ProgramLike: TypeAlias = Program | str | bytes | os.PathLike[str]

_NOTHING = Policy.parse("")


class SessionOptions(TypedDict, total=False):
    """Tools and token providers add to the host's, and an approver replaces the host's."""

    language: Language
    trigger: str | None
    traceparent: str | None
    labels: Iterable[str]
    tools: Iterable[ToolLike]
    approver: Approver | Literal["terminal"] | None
    token_providers: Iterable[TokenProvider]
    on_stdout: Callable[[str], object] | None
    on_stderr: Callable[[str], object] | None


class DescribeOptions(TypedDict, total=False):
    """What the sessions will be given."""

    tools: Iterable[ToolLike]
    token_providers: Iterable[TokenProvider]


class RunOptions(SessionOptions, total=False):
    """`call` names a tool or an export to call with `input`, in place of the program's main."""

    args: Sequence[str]
    stdin: str | bytes
    call: str | None
    input: Mapping[str, Any] | None


@dataclasses.dataclass(frozen=True)
class Defaults:
    tools: Sequence[Tool]
    approver: Approver | Literal["terminal"] | None
    token_providers: Sequence[TokenProvider]


def to_policy(policy: PolicyLike) -> Policy:
    if isinstance(policy, Policy | None):
        return policy or _NOTHING
    if isinstance(policy, Mapping):
        return Policy.from_dict(policy)
    if isinstance(policy, str) and "\n" in policy:
        raise Error("a str is the path of a policy; for its text, use wasmhost.Policy.parse(text)", "policy")
    return Policy.load(policy)


def to_parameters(parameters: Mapping[str, str | os.PathLike[str]]) -> dict[str, str]:
    if wrong := [name for name, value in parameters.items() if not isinstance(value, str | os.PathLike)]:
        raise TypeError(f"the parameter {wrong[0]!r} must be a str or a path")
    return {name: os.fspath(value) for name, value in parameters.items()}


def to_source(program: ProgramLike, language: str) -> Any:
    """A str is always source. A model may have written it, and must not get a file read by naming one."""
    if isinstance(program, str):
        program.encode()
        return language, program
    if isinstance(program, bytes):
        return "main.wasm", program
    if isinstance(program, Program | os.PathLike):
        return program
    raise TypeError(f"a program is source as a str, a Path, bytes or a Program, not {type(program).__name__}")


def to_tools(tools: Iterable[ToolLike]) -> list[Tool]:
    return [tool if isinstance(tool, Tool) else Tool(tool) for tool in tools]


def to_granted(policy: Policy, tools: Iterable[ToolLike]) -> list[object]:
    """Those that `policy` names, to be described and not to be called."""
    names = {each["name"] for each in json.loads(policy.to_json()).get("tool", ())}
    return [(*_described(tool), None) for tool in to_tools(tools) if tool.name in names]


def to_strings(name: str, items: Iterable[str]) -> list[str]:
    if isinstance(items, str):
        raise TypeError(f"{name} is a list of strings; write [{items!r}]")
    strings = list(items)
    if wrong := [item for item in strings if not isinstance(item, str)]:
        raise TypeError(f"{name} is a list of strings, and {wrong[0]!r} is not one")
    return strings


def to_native(
    policy: PolicyLike, given: Mapping[str, Any], known: type, defaults: Defaults, caller: Caller
) -> dict[str, Any]:
    if unknown := given.keys() - known.__annotations__.keys():
        raise TypeError(f"unexpected argument {min(unknown)!r}; there are {', '.join(known.__annotations__)}")
    if given.get("input") is not None and not given.get("call"):
        raise TypeError("`input` is for the function that `call` names; for standard input, use `stdin`")
    own = to_tools(given.get("tools", ()))
    tools = [*own, *(tool for tool in defaults.tools if all(tool.name != other.name for other in own))]
    stdin, approver = given.get("stdin") or b"", given.get("approver") or defaults.approver
    providers = [*defaults.token_providers, *given.get("token_providers", ())]
    return {
        "policy": to_policy(policy),
        "args": to_strings("args", given.get("args", ())),
        "stdin": stdin.encode() if isinstance(stdin, str) else stdin,
        "call": (given["call"], to_json(given.get("input") or {})) if given.get("call") else None,
        "trigger": given.get("trigger"),
        "traceparent": given.get("traceparent"),
        "labels": to_strings("labels", given.get("labels", ())),
        "tools": [_tool(tool, caller) for tool in tools],
        "approver": approver and _approver(approver, caller),
        "token_providers": [_provider(provider, caller) for provider in providers],
        **{name: given.get(name) and _sink(name, given[name], caller) for name in ("on_stdout", "on_stderr")},
    }


def _described(tool: Tool) -> tuple[str, str, str, str | None]:
    result = to_json(tool.output_schema) if tool.output_schema else None
    return tool.name, tool.description, to_json(tool.input_schema), result


def _tool(tool: Tool, caller: Caller) -> object:
    answer = caller.answering(f"the tool {tool.name}", tool.function, tool.call, write_result)
    return *_described(tool), caller.lending(answer)


def _approver(approver: Approver | Literal["terminal"], caller: Caller) -> object:
    if approver == "terminal":
        return approver
    if not callable(approver):
        raise TypeError('an approver is a function, or "terminal"')
    ask = approver
    return caller.lending(
        caller.answering("the approver", ask, lambda payload: ask(read_question(payload)), write_answer)
    )


def _provider(provider: TokenProvider, caller: Caller) -> object:
    what, issue, revoke = f"the token provider {provider.name}", provider.issue, provider.revoke
    return (
        provider.name,
        caller.answering(
            what, issue, lambda payload: issue(TokenRequest(**json.loads(payload))), write_secret
        ),
        revoke and caller.answering(what, revoke, lambda payload: revoke(payload.decode()), lambda _: ""),
    )


def _sink(name: str, function: Callable[[str], object], caller: Caller) -> object:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def write(chunk: bytes) -> object:
        text = decoder.decode(chunk)
        return text and function(text)

    return caller.lending(caller.answering(name, function, write, lambda _: "", is_quick=True))
