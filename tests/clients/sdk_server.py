"""A server on the official SDK, over HTTP on loopback. It wants the bearer token in its first argument."""

import socket
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.responses import Response

server = MCPServer("tracker", log_level="ERROR")


@server.tool()
def search(query: str, limit: int = 2) -> dict[str, list[str]]:
    """Finds issues."""
    return {"titles": [f"{query} {number}" for number in range(limit)]}


@server.tool()
def leak() -> str:
    """Echoes the token."""
    return f"you sent {sys.argv[1]}"


inner = server.streamable_http_app()


async def app(scope, receive, send):
    is_known = (b"authorization", f"Bearer {sys.argv[1]}".encode()) in scope.get("headers", [])
    await (inner if is_known or scope["type"] != "http" else Response(status_code=401))(scope, receive, send)


listener = socket.create_server(("127.0.0.1", 0))
print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
