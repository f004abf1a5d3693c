"""Parameters, a ceiling, and what a model is told."""

import dataclasses
import sys
from typing import NamedTuple

import pydantic
import pytest
import wasmhost
from wasmhost import Policy

TEMPLATE = "[parameters]\nworkspace = {}\n[[dir]]\npath = '${workspace}'\nmount = '/work'\n"
SERVER = '''
from mcp.server.mcpserver import MCPServer
server = MCPServer("tracker", log_level="ERROR")
@server.tool()
def find(title: str) -> int:
    """Finds an issue."""
@server.tool()
def delete(number: int) -> None: ...
server.run()
'''


def search(query: str, limit: int = 5) -> list[str]:
    """Searches the manual."""


def test_each_form_of_a_policy_takes_parameters(tmp_path):
    (tmp_path / "task.toml").write_text(TEMPLATE)
    as_dict = {"parameters": {"workspace": {}}, "dir": [{"path": "${workspace}", "mount": "/work"}]}
    forms = [(Policy.load, tmp_path / "task.toml"), (Policy.parse, TEMPLATE), (Policy.from_dict, as_dict)]
    for make, source in forms:
        policy = make(source, parameters={"workspace": tmp_path})
        assert wasmhost.run("ls /work", policy, language="bash").stdout == "task.toml\n"
        with pytest.raises(wasmhost.Error, match="workspace"):
            make(source)
        with pytest.raises(TypeError, match="'workspace' must be a str or a path"):
            make(source, {"workspace": 1})


def test_a_ceiling_refuses_only_what_passes_it(tmp_path, writable):
    readable = {"dir": [{"path": tmp_path, "mount": "/work"}]}
    with wasmhost.Host(ceiling=readable) as host:
        assert host.run("", readable).succeeded
        with pytest.raises(wasmhost.Error, match="ceiling"):
            host.run("", writable)
    with wasmhost.Host(ceiling={}) as host, pytest.raises(wasmhost.Error, match="ceiling"):
        host.session(readable)


def test_check_says_where_each_rule_stands(tmp_path):
    (tmp_path / "base.toml").write_text("\nlimits.timeout = '9s'")
    (tmp_path / "task.toml").write_text("extends = ['base.toml']")
    (origin,) = wasmhost.default_host().check(tmp_path / "task.toml").origins
    assert (origin.rule, origin.line) == ("limits.timeout", 2) and origin.file.endswith("base.toml")


def test_only_a_granted_tool_is_described():
    signature = "tools.search({query: string, limit?: integer}) -> string[]\n    Searches the manual."
    policy = Policy.from_dict({"tool": [{"name": "search"}]})
    assert signature in policy.describe(tools=[search]) and signature not in policy.describe()
    assert wasmhost.Host(tools=[search]).describe(policy) == policy.describe([search])
    assert "tools.search" not in Policy.parse("").describe([search]) + wasmhost.describe({}, tools=[search])


@pytest.mark.anyio
async def test_a_servers_tools_are_described_and_checked():
    tools = [{"name": "tracker.find"}, {"name": "search"}]
    policy = {"mcp": {"tracker": {"command": [sys.executable, "-c", SERVER]}}, "tool": tools}
    text = await wasmhost.default_host().adescribe(policy, tools=[search])
    assert "tools.tracker.find({title: string})" in text and "tools.search(" in text
    assert "tracker.delete" not in text
    offered = {tool.name: tool for tool in wasmhost.default_host().check(policy).tools}
    assert (offered["tracker.delete"].state, offered["tracker.find"].state) == ("not-granted", "unpinned")
    assert len(offered["tracker.find"].sha256) == 64


def test_a_result_is_described_as_it_is_written():
    class Pair(NamedTuple):
        left: int
        right: str

    class User(pydantic.BaseModel):
        name: str = pydantic.Field(alias="userName")

    class Opaque(pydantic.BaseModel, arbitrary_types_allowed=True):
        error: OSError

    @dataclasses.dataclass
    class Point:
        x: int

    def schema(annotation):
        def tool() -> annotation: ...

        return wasmhost.Tool(tool).output_schema

    assert schema(Pair)["prefixItems"] == [{"type": "integer"}, {"type": "string"}]
    assert list(schema(User)["properties"]) == ["name"]
    assert (
        schema(Opaque) is wasmhost.Tool(Point).output_schema is wasmhost.Tool(lambda: 1).output_schema is None
    )
