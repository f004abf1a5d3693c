"""`scripts/test-python` runs these against the installed wheel, and names the guests and a cache."""

import http.server
import os
import threading
from pathlib import Path

import pytest
import wasmhost


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    Path(os.environ["CACHE"]).mkdir(parents=True, exist_ok=True, mode=0o700)
    (home / "cache").symlink_to(os.environ["CACHE"])
    for name in [
        name
        for name in os.environ
        if name.upper().endswith("_PROXY") or name.startswith(("LANGSMITH", "LANGCHAIN"))
    ]:
        del os.environ[name]
    os.environ["WASMHOST_HOME"] = str(home)
    # What is slow in a child depends on the machine's load.
    os.environ["WASMHOST_QUIET"] = "1"
    assert wasmhost.run("").succeeded
    return home


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def guest():
    return lambda name: Path(os.environ["GUESTS"], f"{name}.wasm")


@pytest.fixture
def writable(tmp_path):
    return {"dir": [{"path": tmp_path, "mount": "/work", "access": "write"}]}


@pytest.fixture
def site():
    """A server on loopback. `seen` has the path and the authorization of each request."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append((self.path, self.headers["authorization"]))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.origin = [], f"http://127.0.0.1:{server.server_port}"
        server.fetch = f"import urllib.request; urllib.request.urlopen('{server.origin}/')"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
