"""One server over HTTP, and several callers."""

import contextlib
import hashlib
import http.server
import json
import subprocess
import threading
import time

import httpx2
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from jwt.algorithms import ECAlgorithm, RSAAlgorithm
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from prometheus_client.openmetrics.parser import text_string_to_metric_families

pytestmark = pytest.mark.anyio

SECRETS = {"ada": "a" * 20, "bob": "b" * 20}
HELLO = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "t", "version": "1"},
    },
}


@pytest.fixture
def listed(sandbox):
    entries = [
        f"[{name}]\nsha256 = '{hashlib.sha256(it.encode()).hexdigest()}'\n" for name, it in SECRETS.items()
    ]
    (sandbox.root / "work/callers.toml").write_text("\ufeff" + entries[0] + "max_sessions = 1\n" + entries[1])
    return "--callers", str(sandbox.root / "work/callers.toml")


@contextlib.asynccontextmanager
async def calling(url, secret, mode="auto"):
    async with (
        httpx2.AsyncClient(headers={"authorization": f"Bearer {secret}"}, timeout=300) as web,
        Client(streamable_http_client(url, http_client=web), mode=mode) as client,
    ):
        yield client


def post(url, secret, message=HELLO, **headers):
    usual = {"authorization": f"Bearer {secret}", "accept": "application/json, text/event-stream"}
    return httpx2.post(url, json=message, headers=usual | headers, timeout=300)


async def python(client, code, **more):
    return await client.call_tool("run_python", {"code": code, **more})


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
async def test_callers_have_their_own_sessions_labels_quota_and_name(sandbox, site, listed, mode):
    (sandbox.root / "work/key").write_text("k")
    policy = f"[[dir]]\npath = './work'\nlabel = 'secret'\n{site.rule}"
    fetch = f"import urllib.request as r; r.urlopen('{site.origin}')"
    with sandbox.serving(policy, *listed) as (url, _):
        async with calling(url, SECRETS["ada"], mode) as ada, calling(url, SECRETS["bob"], mode) as bob:
            hers = (await python(ada, "x = open('key').read()", session="new")).structured_content["session"]
            assert (await python(ada, fetch)).is_error and not (await python(bob, fetch)).is_error
            for tool, arguments in [
                ("run_python", {"code": "x"}),
                ("read_file", {"path": "key"}),
                ("diff", {}),
                ("close_session", {"discard": True}),
            ]:
                result = await bob.call_tool(tool, {"session": hers, **arguments})
                assert result.is_error and "no open session has the id" in result.content[0].text
            with pytest.raises(MCPError, match="no open session"):
                await bob.read_resource(f"wasmhost://{hers}/work/key")

            assert "no more sessions" in (await python(ada, "1", session="new")).content[0].text
            his = (await python(bob, "1", session="new")).structured_content
            assert (
                his["labels"] == []
                and (await python(ada, "x", session=hers)).structured_content["result"] == "k"
            )
            assert "FileNotFoundError" in (await python(bob, "open('callers.toml')")).content[0].text
        async with calling(url, SECRETS["ada"], mode) as ada:
            assert (await python(ada, fetch)).is_error
    for session, name in [(hers, "ada"), (his["session"], "bob")]:
        log = (sandbox.root / "state/sessions" / session / "audit.jsonl").read_text()
        assert json.loads(log.splitlines()[0])["caller"] == name


def test_the_protocols_own_session_is_one_callers_too(sandbox, listed):
    with sandbox.serving("", *listed) as (url, _):
        session = {"mcp-session-id": post(url, SECRETS["ada"]).headers["mcp-session-id"]}
        ping = {"jsonrpc": "2.0", "id": 2, "method": "ping"}
        statuses = [
            post(url, secret, ping, **session).status_code for secret in [*SECRETS.values(), "c" * 20]
        ]
        assert statuses == [200, 404, 401]
        assert post(url, sandbox.env["WASMHOST_MCP_SECRET"]).status_code == 401


async def test_a_traceparent_reaches_the_log_from_meta_or_a_header(sandbox, listed):
    ours, theirs = (f"00-{digit * 32}-{digit * 16}-01" for digit in "ab")
    with sandbox.serving("", *listed) as (url, _):
        headers = {"authorization": f"Bearer {SECRETS['ada']}", "traceparent": theirs}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=300) as web,
            Client(streamable_http_client(url, http_client=web)) as client,
        ):
            for meta, expected in [({"traceparent": ours}, ours), (None, theirs)]:
                result = await client.call_tool("run_python", {"code": "1"}, meta=meta)
                log = sandbox.root / f"state/sessions/{result.structured_content['session']}.jsonl"
                assert expected in log.read_text()


def test_a_caller_has_only_so_many_clients(sandbox, listed):
    with sandbox.serving("", *listed) as (url, _):
        long = HELLO | {"params": HELLO["params"] | {"clientInfo": {"name": "x" * 70_000, "version": "1"}}}
        assert post(url, SECRETS["ada"], long).status_code == 413
        usual = {"authorization": f"Bearer {SECRETS['ada']}", "accept": "application/json, text/event-stream"}
        with httpx2.Client(headers=usual) as web:
            assert [web.post(url, json=HELLO).status_code for _ in range(257)] == [200] * 256 + [429]
        assert post(url, SECRETS["bob"]).status_code == 200


async def test_only_so_many_callers_are_at_work(sandbox, listed):
    with sandbox.serving("", *listed, "--max-callers", "1") as (url, _):
        async with calling(url, SECRETS["ada"]) as ada:
            session = (await python(ada, "1", session="new")).structured_content["session"]
            assert post(url, SECRETS["bob"]).status_code == 503
            await ada.call_tool("close_session", {"session": session})
            assert post(url, SECRETS["bob"]).status_code == 200


@pytest.mark.parametrize(
    "text", ["[ada]\nsecret = 'hunter2'", "ada = 'hunter2'", "[ada]\nsha256 = 'hunter2'", ""]
)
def test_a_wrong_list_is_refused_without_quoting_it(sandbox, text):
    (sandbox.root / "callers.toml").write_text(text)
    command = sandbox.command("", "--http", "0", "--callers", str(sandbox.root / "callers.toml"))
    run = subprocess.run(command, env=sandbox.env, capture_output=True, text=True, check=False)
    assert run.returncode == 125 and "sha256sum" in run.stderr and "hunter2" not in run.stderr


@pytest.fixture
def provider():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"keys": server.keys}).encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.key = rsa.generate_private_key(65537, 2048)
        public = RSAAlgorithm.to_jwk(server.key.public_key(), as_dict=True) | {"kid": "1", "alg": "RS256"}
        server.keys = [{"kty": "new"}, public, {"kty": "oct", "kid": "shared", "k": "c2hhcmVk" * 6}]
        url = f"http://127.0.0.1:{server.server_port}/keys"
        server.flags = ["--jwks", url, "--issuer", "https://id.test", "--audience", "sandbox"]
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def token(key, kid="1", algorithm="RS256", **changed):
    claims = {"iss": "https://id.test", "aud": "sandbox", "sub": "ada", "exp": time.time() + 600} | changed
    return jwt.encode(
        {name: it for name, it in claims.items() if it is not None}, key, algorithm, {"kid": kid}
    )


async def test_a_jwt_is_checked_and_its_subject_is_no_listed_caller(sandbox, listed, provider):
    key, other = provider.key, ec.generate_private_key(ec.SECP256R1())
    with sandbox.serving("", *listed, *provider.flags) as (url, _):
        for wrong, why in [
            (token(key, exp=time.time() - 600), "expired"),
            (token(key, nbf=time.time() + 600), "not valid yet"),
            (token(key, aud="other"), "another audience"),
            (token(key, iss="other"), "another issuer"),
            *[(token(key, **{claim: None}), "it needs") for claim in ("exp", "iss", "aud", "sub")],
            (token(key, algorithm="PS256"), "no key"),
            (token(rsa.generate_private_key(65537, 2048)), "no key"),
            (token(b"shared" * 6, "shared", "HS256"), "no key"),
            (token(None, algorithm="none"), "no JWT"),
            (token(other, "2", "ES256"), "no key"),
        ]:
            refused = post(url, wrong)
            assert refused.status_code == 401 and why in refused.text
        async with calling(url, token(key)) as subject, calling(url, SECRETS["ada"]) as namesake:
            session = (await python(subject, "1", session="new")).structured_content["session"]
            assert (await python(namesake, "1", session=session)).is_error
        async with calling(url, token(key, jti="renewed")) as subject:
            assert not (await python(subject, "1", session=session)).is_error

        provider.keys = [ECAlgorithm.to_jwk(other.public_key(), as_dict=True) | {"kid": "2"}]
        tries = (time.sleep(0.5) or post(url, token(other, "2", "ES256")) for _ in range(120))
        assert any(answer.status_code == 200 for answer in tries)
        assert post(url, token(key)).status_code == 401


async def test_health_and_metrics(sandbox, provider):
    with sandbox.serving("", *provider.flags, "--metrics", "127.0.0.1:0") as (url, server):
        metrics = server.stderr.readline().split()[-1]
        assert httpx2.get(url.replace("/mcp", "/healthz")).json() == {"status": "ok"}
        assert httpx2.get(url.replace("/mcp", "/metrics")).status_code == 401
        async with calling(url, token(provider.key, sub='a"} 1\n')) as client:
            await python(client, "1", session="new")
            await python(client, "open('/etc/passwd')")
        families = text_string_to_metric_families(httpx2.get(metrics).text)
        seen = {(it.name, *it.labels.values()): it.value for family in families for it in family.samples}
    caller = "jwt:a%22} 1%0A"
    assert seen.items() >= {
        (("wasmhost_calls_total", caller, "run_python", "ok"), 1),
        (("wasmhost_calls_total", caller, "run_python", "error"), 1),
        (("wasmhost_denials_total", caller), 1),
        (("wasmhost_open_sessions", caller), 1),
        (("wasmhost_refused_requests_total", "unauthorized"), 1),
        (("wasmhost_call_seconds_count",), 2),
    }
