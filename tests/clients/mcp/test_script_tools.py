"""What a script can call, and how a model learns of it."""

import shutil
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.anyio

WRITABLE = "[[dir]]\npath = './work'\naccess = 'write'\n"
ODD = f"[mcp.s]\ncommand = ['{sys.executable}', '{Path(__file__).parents[1] / 'odd_server.py'}']\n"


async def text_of(client, tool, **arguments):
    return (await client.call_tool(tool, arguments)).content[0].text


async def test_a_served_component_works_on_the_sessions_files(sandbox):
    (sandbox.root / "work/.env").write_text("needle")
    programs = sandbox.guest("search_replace"), sandbox.guest("probe")
    async with sandbox.connect("stdio auto", WRITABLE + "hide = ['.env']", *programs) as client:
        told = (await client.list_tools()).tools[0].description
        assert "from wasmhost import tools" in told and "It can run the command probe." in told
        assert (
            "tools.search({glob?: string | null, limit?: integer | null, pattern: string, regex?: b" in told
        )
        assert "-> {matches: {line: integer, path: string, text: string}[], truncated: boolean}" in told
        code = """from wasmhost import tools
open('a', 'w').write('a needle')
print([match['path'] for match in tools.search(pattern='needle')['matches']])
tools.replace(pattern='needle', replacement='pin')
print(open('a').read())
tools.search(patern='x')"""
        said = await text_of(client, "run_python", code=code)
        assert said.startswith("['a']\na pin\n") and "ToolError: search: " in said and "patern" in said
        line = """echo pin > b; tools search '{"pattern": "pin"}' | jq -r '.matches[].path'; probe read b"""
        assert (await text_of(client, "run_bash", code=line, session="new")).startswith("b\npin\n")
    assert not (sandbox.root / "work/a").exists()


async def test_an_entry_puts_its_terms_on_a_served_component(sandbox):
    code = "from wasmhost import tools; tools.search(pattern='x')"
    for answer, is_refused in [("false", True), ("true", False)]:
        flags = sandbox.guest("search_replace"), "--approver", answer
        async with sandbox.connect(
            "stdio auto", f"{WRITABLE}[[tool]]\nname = 'search'\nask = true", *flags
        ) as client:
            assert (await client.call_tool("run_python", {"code": code})).is_error == is_refused


async def test_a_component_keeps_a_name_that_the_server_has_too(sandbox):
    shutil.copy(sandbox.guest("probe"), sandbox.root / "diff.wasm")
    async with sandbox.connect("stdio auto", "", str(sandbox.root / "diff.wasm")) as client:
        assert [tool.name for tool in (await client.list_tools()).tools].count("diff") == 1
        assert await text_of(client, "diff", args=["print", "mine"]) == "mine"
        assert await text_of(client, "run_bash", code="diff <(echo a) <(echo a) && echo same") == "same\n"


async def test_few_tools_are_described_and_many_are_searched(sandbox):
    changed = f"[[tool]]\nname = 's.echo'\nsha256 = '{'0' * 64}'\n"
    for count, is_described in [(2, True), (100, False)]:
        grants = "".join(f"[[tool]]\nname = 's.extra{number}'\n" for number in range(count))
        async with sandbox.connect("stdio auto", ODD + changed + grants) as client:
            told = (await client.list_tools()).tools[0].description
            assert ("tools.s.extra1(object)\n    Spare number 1." in told) == is_described
            assert "call the tool s.extra1" in told and "Does what its name says" not in told
            assert (await text_of(client, "search_tools", query="spare 1.")).startswith("tools.s.extra1(")
            assert await text_of(client, "search_tools", query="echo") == "[no tool has any of those words]"
