"""`tests/mcp.rs` runs these, and names the command, the guests and a warm cache."""

import contextlib
import http.server
import json
import os
import subprocess
import threading
from pathlib import Path

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

SECRET = "0123456789abcdef0123"


class Sandbox:
    def __init__(self, root):
        self.root = root
        (root / "work").mkdir()
        (root / "state").mkdir(mode=0o700)
        (root / "state/cache").symlink_to(os.environ["CACHE"])
        self.env = {"WASMHOST_HOME": str(root / "state"), "WASMHOST_MCP_SECRET": SECRET}
        self.env["WASMHOST_ISOLATION"] = os.environ.get("WASMHOST_ISOLATION", "")

    def guest(self, name):
        return str(Path(os.environ["GUESTS"], f"{name}.wasm"))

    def command(self, policy, *flags):
        (self.root / "task.toml").write_text(policy)
        return [os.environ["WASMHOST"], "mcp", "--policy", str(self.root / "task.toml"), *flags]

    def sessions(self):
        listing = [os.environ["WASMHOST"], "audit", "list", "--json"]
        return json.loads(subprocess.run(listing, env=self.env, capture_output=True, check=True).stdout)

    @contextlib.contextmanager
    def serving(self, policy, *flags):
        command = self.command(policy, "--http", "127.0.0.1:0", *flags)
        with subprocess.Popen(command, env=self.env, stderr=subprocess.PIPE, text=True) as server:
            try:
                yield server.stderr.readline().split()[-1], server
            finally:
                server.terminate()

    @contextlib.asynccontextmanager
    async def connect(self, way, policy, *flags, **options):
        transport, mode = way.split()
        if transport == "stdio":
            program, *args = self.command(policy, *flags)
            server = StdioServerParameters(command=program, args=args, env=self.env)
            async with Client(server, mode=mode, **options) as client:
                yield client
            return
        with self.serving(policy, *flags) as (url, _):
            async with (
                httpx2.AsyncClient(headers={"authorization": f"Bearer {SECRET}"}, timeout=300) as web,
                Client(streamable_http_client(url, http_client=web), mode=mode, **options) as client,
            ):
                yield client


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path)


@pytest.fixture(params=["stdio legacy", "stdio 2026-07-28", "http legacy", "http 2026-07-28"])
def way(request):
    return request.param


@pytest.fixture
def site():
    """A server on loopback. `paths` has what it was asked for."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.paths.append(self.path)
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.origin = [], f"http://127.0.0.1:{server.server_port}"
        server.rule = f"[[http]]\nhost = '{server.origin}'\n"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
