"""Listing and calling."""

import hashlib

import pytest
from mcp import MCPError

pytestmark = pytest.mark.anyio

WRITABLE = "[[dir]]\npath = './work'\naccess = 'write'\n"


async def python(client, code, **more):
    return await client.call_tool("run_python", {"code": code, **more})


async def test_scripts_run_fresh_and_the_descriptions_give_the_grants(sandbox, way):
    async with sandbox.connect(way, WRITABLE + "hide = ['.env']") as client:
        tools = {tool.name: tool.description for tool in (await client.list_tools()).tools}
        assert list(tools)[:4] == ["run_python", "run_javascript", "run_bash", "close_session"]
        assert list(tools)[4:] == ["read_file", "write_file", "list_files", "diff"]
        assert "read and write /work" in tools["run_python"]
        assert ".env" not in tools["run_python"] and str(sandbox.root) not in tools["run_python"]

        written = await python(client, "x = 1; open('a', 'w').write(input()); print('hi')", stdin="é")
        assert written.content[0].text == "hi\n[1 file change applied: added /work/a]"
        assert (written.is_error, written.structured_content["outcome"]) == (False, "exited")
        assert "NameError" in (await python(client, "x")).content[0].text
        typed = {
            "code": "const a: string = require('fs').readFileSync('a', 'utf8'); console.log(a)",
            "typescript": True,
        }
        assert (await client.call_tool("run_javascript", typed)).content[0].text == "é\n"


async def test_a_failure_sets_is_error_and_says_why(sandbox):
    async with sandbox.connect("stdio auto", "limits.output = '1MiB'", sandbox.guest("probe")) as client:
        for name, arguments, why in [
            ("run_python", {"code": "raise SystemExit(3)"}, "[exit code 3]"),
            ("run_python", {"code": "print('x' * 2**21)"}, "limits.output is 1MiB"),
            ("run_python", {"code": "open('/etc/passwd')"}, "[denied by the policy: read /etc/passwd"),
            ("run_python", {"code": "1", "policy": {}}, "unknown field `policy`"),
            ("run_python", {}, "missing field `code`"),
            ("probe", {"args": ["trap"]}, "[trapped: the guest aborted"),
        ]:
            result = await client.call_tool(name, arguments)
            assert result.is_error and why in result.content[0].text
        with pytest.raises(MCPError, match="there is no tool"):
            await client.call_tool("absent", {})


async def test_large_source_arrives_whole_and_large_output_is_cut(sandbox, way):
    text = "\\ \" ' \N{CRAB}\n" * 500_000
    async with sandbox.connect(way, "") as client:
        result = await python(
            client,
            "import hashlib, sys; print(hashlib.sha256(sys.stdin.buffer.read()).hexdigest())",
            stdin=text,
        )
        assert result.content[0].text.strip() == hashlib.sha256(text.encode()).hexdigest()
        shown = (await python(client, "print('first' + 'é' * 10**6 + 'last')")).content[0].text
        assert (
            len(shown) < 17_000
            and shown.startswith("first")
            and shown.endswith("last\n")
            and "bytes left out" in shown
        )


async def test_each_tool_and_export_is_offered_and_fits_its_schema(sandbox):
    (sandbox.root / "work/a.txt").write_text("needle")
    components = [sandbox.guest(name) for name in ("search_replace", "echo_values", "hello")]
    async with sandbox.connect("stdio auto", WRITABLE, "--no-scripts", *components) as client:
        names = {tool.name for tool in (await client.list_tools()).tools}
        assert {"search", "repeat", "echo_values_values_ping", "echo_values_other_ping", "hello"} <= names
        assert "run_python" not in names
        with pytest.raises(MCPError):
            await python(client, "1")
        # The client checks each result against the tool's schema.
        for name, arguments, result in [
            ("repeat", {"text": "ab", "times": 2}, "abab"),
            ("echo_values_values_ping", {}, None),
            ("setting", {"key": "absent"}, None),
            ("save", {"file-name": "b", "text": "abc"}, {"ok": 3}),
            ("hello", {}, None),
        ]:
            answer = await client.call_tool(name, arguments)
            assert (answer.is_error, answer.structured_content["result"]) == (False, result)
        assert "a.txt" in (await client.call_tool("search", {"pattern": "needle"})).content[0].text
        assert (await client.call_tool("save", {"file-name": "c", "text": "", "fail": True})).is_error
        assert (await client.call_tool("search", {"pattern": 1})).is_error


async def test_a_session_continues_until_it_is_closed(sandbox, way):
    async with sandbox.connect(way, WRITABLE, "--max-sessions", "1") as client:
        session = (
            await python(client, "x = 20; open('a', 'w').write('x')", session="new")
        ).structured_content["session"]
        assert (await python(client, "1 / 0", session=session)).is_error
        assert (await python(client, "x + 22", session=session)).structured_content["result"] == 42
        assert session in (await python(client, "1", session="new")).content[0].text
        read = {"code": "require('fs').readFileSync('a', 'utf8')", "session": session}
        assert (await client.call_tool("run_javascript", read)).structured_content["result"] == "x"
        assert not (sandbox.root / "work/a").exists()

        assert (await client.call_tool("close_session", {"session": session})).structured_content[
            "commit"
        ] == "applied"
        assert "no open session" in (await python(client, "x", session=session)).content[0].text
        await python(client, "open('left-open', 'w').write('x')", session="new")
    assert [summary["commit"] for summary in sandbox.sessions()] == ["applied", "held"]


async def test_labels_stay_with_the_client(sandbox, way, site):
    fetch = f"import urllib.request; urllib.request.urlopen('{site.origin}')"
    async with sandbox.connect(way, f"[[dir]]\npath = './work'\nlabel = 'secret'\n{site.rule}") as client:
        session = (await python(client, fetch, session="new")).structured_content["session"]
        assert not (await python(client, fetch)).is_error
        await python(client, "import os; os.listdir()")
        for more in ({}, {"session": session}):
            assert (
                "does not accept the label `secret`" in (await python(client, fetch, **more)).content[0].text
            )
    assert len(site.paths) == 2


async def test_a_value_that_is_not_plain_data_is_in_the_structured_content_as_text(sandbox):
    async with sandbox.connect("stdio auto", "") as client:
        for tool, code, result, text in [
            ("run_python", "import datetime; datetime.date(2024, 5, 6)", None, "datetime.date(2024, 5, 6)"),
            ("run_python", "{1}", None, "{1}"),
            ("run_python", "[1]", [1], "[1]"),
            ("run_python", "x = 1", None, None),
            ("run_javascript", "new Map([[1, 2]])", None, "Map(1) { 1 => 2 }"),
        ]:
            facts = (await client.call_tool(tool, {"code": code, "session": "new"})).structured_content
            assert (facts["result"], facts["text"]) == (result, text)
        long = (await python(client, "'a' * 10**5", session="new")).structured_content
        assert long["result"] is None and long["text"].startswith("'aaa") and len(long["text"]) < 17_000


async def test_no_result_names_a_path_of_the_host(sandbox):
    (sandbox.root / "manual").mkdir()
    async with sandbox.connect("stdio auto", WRITABLE + "[[dir]]\npath = './manual'") as client:
        refused = await python(client, "open('/manual/a', 'w')")
        assert "is read-only" in refused.structured_content["denials"][0]["reason"]

        opened = await python(client, "open('a', 'w').close()", session="new")
        (sandbox.root / "work/a").write_text("the user's")
        conflict = await client.call_tool("close_session", {"session": opened.structured_content["session"]})
        assert "/work/a" in conflict.structured_content["message"]
        ended = await python(client, "raise SystemExit", session="new")

        (sandbox.root / "manual").rmdir()
        unstarted = await python(client, "1")
        for result in (refused, opened, conflict, ended, unstarted, await client.list_tools()):
            assert str(sandbox.root) not in result.model_dump_json()
        assert unstarted.is_error and "server's stderr" in unstarted.content[0].text
