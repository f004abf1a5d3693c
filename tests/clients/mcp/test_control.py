"""Approval, cancellation, and who may call."""

import fcntl
import json
import subprocess

import anyio
import httpx2
import pytest
from mcp.types import ElicitResult

pytestmark = pytest.mark.anyio

MODERN = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
}
INITIALIZE = {
    "jsonrpc": "2.0",
    "id": 0,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    },
}


def fetching(site, *paths):
    fetch = f"await fetch('{site.origin}' + path).catch(() => console.log('refused', path))"
    return f"for (const path of {list(paths)}) {fetch}"


async def until(condition):
    with anyio.fail_after(120):
        while not condition():
            await anyio.sleep(0.02)


async def test_the_clients_user_is_asked_and_the_guest_runs_once(sandbox, way, site):
    answers = [
        ElicitResult(action="decline"),
        ElicitResult(action="accept", content={"approve": False}),
        ElicitResult(action="accept", content={"approve": True}),
        ElicitResult(action="accept", content={"approve": True, "for_session": True}),
    ]
    asked = []

    async def answer(_, question):
        asked.append(question.message)
        return answers[len(asked) - 1]

    async with sandbox.connect(way, site.rule + "ask = true", elicitation_callback=answer) as client:
        first = await client.call_tool(
            "run_javascript", {"code": fetching(site, "/1", "/2"), "session": "new"}
        )
        assert first.structured_content["stdout"] == "refused /1\nrefused /2\n"
        session = first.structured_content["session"]
        await client.call_tool(
            "run_javascript", {"code": fetching(site, "/3", "/4", "/5"), "session": session}
        )
    assert site.paths == ["/3", "/4", "/5"]
    assert len(asked) == 4 and f"GET {site.origin}/1" in asked[0]


async def test_a_client_that_cannot_ask_means_no_unless_there_is_an_approver(sandbox, site):
    for flags, paths in (((), []), (("--approver", "true"), ["/1"])):
        async with sandbox.connect("stdio auto", site.rule + "ask = true", *flags) as client:
            result = await client.call_tool("run_javascript", {"code": fetching(site, "/1")})
        assert site.paths == paths and ("cannot ask its user" in result.content[0].text) == (not paths)


def test_a_handle_answers_only_its_own_call_and_only_once(sandbox, site):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(sandbox.command(site.rule + "ask = true"), env=sandbox.env, **pipes) as server:

        def call(code, **more):
            params = {"name": "run_javascript", "arguments": {"code": code}, "_meta": MODERN, **more}
            print(
                json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}),
                file=server.stdin,
                flush=True,
            )
            return json.loads(server.stdout.readline())

        code, yes = fetching(site, "/1"), {"approval": {"action": "accept"}}
        assert "error" in call("other", requestState=call(code)["result"]["requestState"], inputResponses=yes)
        assert "error" in call(code, requestState="guessed", inputResponses=yes)
        assert call(code, inputResponses=yes)["result"]["resultType"] == "input_required"
        assert site.paths == []
        handle = call(code)["result"]["requestState"]
        assert call(code, requestState=handle, inputResponses=yes)["result"]["isError"] is False
        assert "error" in call(code, requestState=handle, inputResponses=yes)
    assert site.paths == ["/1"] and all(summary["outcome"] for summary in sandbox.sessions())


@pytest.mark.parametrize("more", [{}, {"session": "new"}])
async def test_a_full_server_says_so_and_cancelling_stops_the_guest(sandbox, way, site, more):
    spin = {"code": fetching(site, "/started") + "; for (;;);", **more}
    async with sandbox.connect(
        way, "limits.timeout = 'unlimited'\n" + site.rule, "--max-calls", "1"
    ) as client:
        async with anyio.create_task_group() as group:
            group.start_soon(client.call_tool, "run_javascript", spin)
            await until(lambda: site.paths)
            busy = await client.call_tool("run_python", {"code": "1"})
            assert busy.is_error and "The server is busy" in busy.content[0].text
            group.cancel_scope.cancel()
        await until(lambda: sandbox.sessions()[0]["outcome"] == "cancelled")
        assert not (await client.call_tool("run_python", {"code": "1"})).is_error


def test_the_handshake_does_not_wait_for_compiling(sandbox):
    # With this lock held and no cache, the script below can never be loaded.
    (sandbox.root / "state/cache").unlink()
    (sandbox.root / "state/cache/runtimes").mkdir(parents=True, mode=0o700)
    (sandbox.root / "tool.py").write_text("print(1)")
    with (sandbox.root / "state/cache/runtimes/python.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        command = sandbox.command("", str(sandbox.root / "tool.py"))
        done = subprocess.run(
            command,
            env=sandbox.env,
            input=json.dumps(INITIALIZE) + "\n",
            capture_output=True,
            text=True,
            timeout=120,
        )
    assert json.loads(done.stdout)["result"]["serverInfo"]["name"] == "wasmhost"


def test_http_needs_the_secret_and_a_listed_origin(sandbox):
    def status(url, **headers):
        return httpx2.post(
            url, json=INITIALIZE, headers={"accept": "application/json, text/event-stream", **headers}
        ).status_code

    good = f"Bearer {sandbox.env['WASMHOST_MCP_SECRET']}"
    with sandbox.serving("", "--allow-origin", "https://app.test") as (url, _):
        assert [status(url), status(url, authorization="Bearer wrong"), status(url, authorization=good)] == [
            401,
            401,
            200,
        ]
        origins = ["https://evil.test", "https://app.test:8443", "null", "https://app.test"]
        assert [status(url, authorization=good, origin=origin) for origin in origins] == [403, 403, 403, 200]

    del sandbox.env["WASMHOST_MCP_SECRET"]
    with sandbox.serving("") as (url, server):
        made = server.stderr.readline().split("Authorization: ")[1].strip()
        assert [
            status(url),
            status(url, authorization=made),
            status(url, authorization=made, origin="http://localhost"),
        ] == [401, 200, 403]
    # Refused before anything is bound.
    refused = subprocess.run(
        sandbox.command("", "--http", "0.0.0.0:0"), env=sandbox.env, capture_output=True, text=True
    )
    assert refused.returncode == 125 and "callers have to authenticate" in refused.stderr


def test_a_bad_policy_or_component_stops_the_server_at_once(sandbox):
    (sandbox.root / "notes.txt").write_text("text")
    for policy, flags, why in [
        ("[[dir]]\npath = 'absent'", [], "cannot open"),
        ("", [str(sandbox.root / "notes.txt")], "a text file"),
    ]:
        done = subprocess.run(
            sandbox.command(policy, *flags), env=sandbox.env, input="", capture_output=True, text=True
        )
        assert (done.returncode, done.stdout) == (125, "") and why in done.stderr


async def test_a_waiting_call_can_be_cancelled_and_a_running_step_discarded(sandbox, site):
    policy = (
        f"limits.timeout = 'unlimited'\n{site.rule}[[dir]]\npath = 'work'\naccess = 'write'\nhide = ['.env']"
    )
    (sandbox.root / "work/.env").write_text("secret")
    async with sandbox.connect("stdio auto", policy, "--max-calls", "2") as client:
        code = "const fs = require('fs'); fs.writeFileSync('a', 'x'); fs.existsSync('.env')"
        first = await client.call_tool("run_javascript", {"code": code, "session": "new"})
        assert ".env" not in first.model_dump_json()
        session = {"session": first.structured_content["session"]}
        async with anyio.create_task_group() as group:
            spin = {"code": fetching(site, "/started") + "; await new Promise(done => setTimeout(done, 1e6))"}
            group.start_soon(client.call_tool, "run_javascript", {**spin, **session})
            await until(lambda: site.paths)
            with anyio.move_on_after(0.3):
                await client.call_tool("run_javascript", {"code": "1", **session})
            assert not (await client.call_tool("run_javascript", {"code": "1"})).is_error
            assert sandbox.sessions()[0]["running"]
            closed = await client.call_tool("close_session", {"discard": True, **session})
        assert not closed.is_error and closed.structured_content["commit"] == "discarded"


async def test_a_step_that_is_running_when_the_server_stops_has_its_changes_held(sandbox, site):
    policy = f"{site.rule}[[dir]]\npath = 'work'\naccess = 'write'"
    code = f"require('fs').writeFileSync('a', 'x'); {fetching(site, '/1')}; for (;;);"
    params = {"name": "run_javascript", "arguments": {"code": code, "session": "new"}, "_meta": MODERN}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(sandbox.command(policy), env=sandbox.env, **pipes) as server:
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        print(json.dumps(request), file=server.stdin, flush=True)
        await until(lambda: site.paths)
    assert sandbox.sessions()[0]["held"]
