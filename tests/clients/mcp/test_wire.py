"""What no official client would send, what a browser sends, and what a client is sent unasked."""

import contextlib
import json
import re
import subprocess
from pathlib import Path

import anyio
import httpx2
import pytest
from conftest import SECRET

META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
HEADERS = {
    "authorization": f"Bearer {SECRET}",
    "accept": "application/json, text/event-stream",
    "content-type": "application/json",
    "mcp-protocol-version": "2026-07-28",
    "mcp-method": "tools/call",
    "mcp-name": "close_session",
}
PARSE_ERROR, INVALID_REQUEST = -32700, -32600


def closing(session):
    """A call that runs no guest. Its id comes last, as the TypeScript client writes it."""
    start = b'{"method":"tools/call","params":{"name":"close_session","_meta":' + json.dumps(META).encode()
    return start + b',"arguments":{"session":' + session + b'}},"jsonrpc":"2.0","id":7}'


@contextlib.contextmanager
def on_stdio(sandbox):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(sandbox.command(""), env=sandbox.env, **pipes) as server:

        def send(message):
            server.stdin.write(message + b"\n")
            server.stdin.flush()
            return json.loads(server.stdout.readline())

        yield send, server


@contextlib.contextmanager
def on_http(sandbox):
    with sandbox.serving("") as (url, server):

        def send(message):
            text = httpx2.post(url, content=message, headers=HEADERS, timeout=300).text
            return json.loads(re.search("{.*", text)[0])

        yield send, server


@pytest.fixture(params=[on_stdio, on_http])
def wire(request, sandbox):
    with request.param(sandbox) as connected:
        yield connected


def peak_bytes(process):
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())[1]) << 10


def test_what_cannot_be_read_is_answered_with_its_id_and_the_server_goes_on(wire):
    send, _ = wire
    for message, id, code, why in [
        (closing(rb'"\ud83c"'), 7, PARSE_ERROR, "surrogate"),
        (closing(rb'"\udf89 a"'), 7, PARSE_ERROR, "surrogate"),
        (closing(b'"\xff"'), 7, PARSE_ERROR, "UTF-8"),
        (closing(b"1e999"), 7, PARSE_ERROR, "out of range"),
        (closing(b"[" * 1000 + b"]" * 1000), 7, PARSE_ERROR, "recursion limit"),
        (closing(b'""') + b" x", 7, PARSE_ERROR, "trailing"),
        (closing(b"NaN"), None, PARSE_ERROR, "not valid JSON"),
        (b'{"jsonrpc":"2.0","id":"a","method":"tools/call","params":{', "a", PARSE_ERROR, "EOF"),
        (b"hello", None, PARSE_ERROR, "not valid JSON"),
        (b'{"jsonrpc":"1.0","id":3,"method":"ping"}', 3, INVALID_REQUEST, "not a message"),
        (b'{"jsonrpc":"2.0","id":{},"method":"ping"}', None, INVALID_REQUEST, "not a message"),
        (rb'{"jsonrpc":"2.0","id":3,"result":"\ud83c"}', None, PARSE_ERROR, "surrogate"),
        (b"[]", None, INVALID_REQUEST, "not a message"),
        (b'{"id":4,"method":"ping","params":"'.ljust(2**26 + 1, b"a"), 4, INVALID_REQUEST, "at most 64 MiB"),
    ]:
        answer = send(message)
        assert (answer.get("id"), answer["error"]["code"]) == (id, code), message[-80:]
        assert why in answer["error"]["message"]
        assert "`🎉`" in send(closing(rb'"\ud83c\udf89"'))["result"]["content"][0]["text"]


def test_a_notification_or_an_empty_line_is_never_answered(sandbox):
    with on_stdio(sandbox) as (send, _):
        unreadable = rb'{"jsonrpc":"2.0","method":"notifications/other","params":{"a":"\ud83c"}}'
        assert send(unreadable + b"\n\r\n" + closing(b'"a"'))["id"] == 7


def test_a_message_of_many_values_takes_memory_near_its_size(wire):
    send, server = wire
    send(closing(b'"a"'))
    before = peak_bytes(server)
    for value in (b"0,", b"[],", b'{"":0},'):
        answer = send(closing(b"[" + value * ((6 << 20) // len(value)) + b"0]"))
        assert peak_bytes(server) - before < 40 << 20
        assert answer["id"] == 7 and "at most 250000 JSON values" in answer["error"]["message"]
    for within in (b"[" + b"0," * 249_000 + b"0]", b'"' + rb"\",[{" * 300_000 + b'"'):
        assert "result" in send(closing(within))


def test_a_browser_may_call_from_a_listed_origin_and_from_no_other(sandbox):
    asking = {
        "access-control-request-method": "POST",
        "access-control-request-headers": "authorization,content-type,mcp-name",
    }
    with sandbox.serving("", "--allow-origin", "https://app.test") as (url, _):
        page = {"origin": "https://app.test"}
        preflight = httpx2.options(url, headers=asking | page)
        assert preflight.status_code == 204
        assert preflight.headers["access-control-allow-headers"] == "authorization,content-type,mcp-name"
        assert "DELETE" in preflight.headers["access-control-allow-methods"]
        called = httpx2.post(url, content=closing(b'"a"'), headers=HEADERS | page)
        stranger = httpx2.post(url, content=closing(b'"a"'), headers=page)
        assert (called.status_code, stranger.status_code) == (200, 401)
        for response in (preflight, called, stranger):
            assert response.headers["access-control-allow-origin"] == "https://app.test"
            assert "Mcp-Session-Id" in response.headers["access-control-expose-headers"]

        for origin in ("https://app.test.evil.test", "http://app.test", "null"):
            refused = httpx2.options(url, headers=asking | {"origin": origin})
            assert refused.status_code == 403 and "access-control-allow-origin" not in refused.headers
        assert httpx2.options(url, headers=asking).status_code == 401


@pytest.mark.anyio
@pytest.mark.parametrize("way", ["stdio legacy", "http legacy"])
@pytest.mark.parametrize("ending", ["approval.timeout = '1s'", "cancelled call"])
async def test_a_question_that_nobody_waits_for_is_withdrawn(sandbox, site, way, ending):
    asked, withdrawn = anyio.Event(), anyio.Event()

    async def ponder(*_):
        asked.set()
        try:
            await anyio.sleep_forever()
        finally:
            withdrawn.set()

    policy = f"{ending if '=' in ending else ''}\n{site.rule}ask = true"
    async with sandbox.connect(way, policy, elicitation_callback=ponder) as client:
        async with anyio.create_task_group() as group:
            group.start_soon(client.call_tool, "run_javascript", {"code": f"fetch('{site.origin}')"})
            await asked.wait()
            if ending == "cancelled call":
                group.cancel_scope.cancel()
        with anyio.fail_after(60):
            await withdrawn.wait()
    assert site.paths == []
