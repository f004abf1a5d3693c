"""Points `http.client`, `urllib3` and `httpx` at the host. `urllib` and `requests` stand on the first two."""

import contextlib
import importlib
import socket
from collections.abc import AsyncIterator, Iterator
from typing import Any

from . import bundle
from .exchange import Exchange
from .http_socket import HttpSocket


def install() -> None:
    # urllib3 would open a socket on import to find out.
    vars(socket).update(has_ipv6=False)
    # It would copy its file of certificates out of the bundle, and no one reads that here.
    vars(importlib.import_module("certifi")).update(where=lambda: bundle.ROOT + "certifi/cacert.pem")
    _replace_connections(importlib.import_module("http.client"))
    for name, adapt in ADAPTERS.items():
        adapt(importlib.import_module(name))


def _replace_connections(module: Any) -> None:
    module.HTTPConnection.connect = lambda connection: _connect(connection, "http")
    module.HTTPSConnection.connect = lambda connection: _connect(connection, "https")


def _adapt_urllib3(urllib3: Any) -> None:
    _replace_connections(urllib3.connection)
    # The host keeps connections alive, so each request can start afresh.
    urllib3.connection.HTTPConnection.is_connected = False
    # botocore waits for a `100 Continue`, but nothing is answered before the request is whole.
    urllib3.util.wait_for_read = lambda sock, timeout=None: False


def _adapt_requests(requests: Any) -> None:
    requests.adapters.HTTPAdapter.cert_verify = lambda adapter, connection, url, verify, cert: (
        _refuse_certificate(cert)
    )
    # It would look in the home directory for each request, and credentials are the policy's to attach.
    requests.sessions.get_netrc_auth = lambda url: None


def _connect(connection: Any, scheme: str) -> None:
    name = f"[{connection.host}]" if ":" in connection.host else connection.host
    connection.sock = HttpSocket(f"{scheme}://{name}:{connection.port}", connection.timeout)
    connection.is_verified = connection._has_connected_to_proxy = True


def _refuse_certificate(cert: object) -> None:
    if cert:
        importlib.import_module("ssl").SSLContext().load_cert_chain(cert)


def _replace_transports(httpx: Any) -> None:
    @contextlib.contextmanager
    def httpx_errors(otherwise: type[Exception]) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise (httpx.ReadTimeout if isinstance(error, TimeoutError) else otherwise)(
                error.strerror or str(error)
            ) from error

    class Body(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, exchange: Exchange) -> None:
            self._exchange, self.close = exchange, exchange.close

        def __iter__(self) -> Iterator[bytes]:
            with httpx_errors(httpx.ReadError):
                yield from iter(self._exchange.read, b"")

        async def __aiter__(self) -> AsyncIterator[bytes]:
            with httpx_errors(httpx.ReadError):
                while chunk := await self._exchange.read_async():
                    yield chunk

        async def aclose(self) -> None:
            self.close()

    def start(request: Any, body: bytes) -> Exchange:
        if request.url.scheme not in ("http", "https"):
            raise httpx.UnsupportedProtocol("Request URL is missing an 'http://' or 'https://' protocol.")
        headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in request.headers.raw]
        url = f"{request.url.scheme}://{request.url.netloc.decode()}{request.url.raw_path.decode()}"
        return Exchange(request.method, url, headers, body, request.extensions.get("timeout", {}).get("read"))

    def respond(head: Any, exchange: Exchange) -> Any:
        headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in head.headers]
        return httpx.Response(head.status, headers=headers, stream=Body(exchange))

    def handle_request(transport: object, request: Any) -> Any:
        exchange = start(request, request.read())
        with httpx_errors(httpx.ConnectError):
            return respond(exchange.head(), exchange)

    async def handle_async_request(transport: object, request: Any) -> Any:
        exchange = start(request, await request.aread())
        with httpx_errors(httpx.ConnectError):
            return respond(await exchange.head_async(), exchange)

    # They have no pool of their own to open or close.
    for transport, base, names in (
        (httpx.HTTPTransport, httpx.BaseTransport, ("__enter__", "__exit__", "close")),
        (httpx.AsyncHTTPTransport, httpx.AsyncBaseTransport, ("__aenter__", "__aexit__", "aclose")),
    ):
        transport.__init__ = lambda transport, *args, cert=None, **options: _refuse_certificate(cert)
        for name in names:
            setattr(transport, name, getattr(base, name))
    httpx.HTTPTransport.handle_request = handle_request
    httpx.AsyncHTTPTransport.handle_async_request = handle_async_request


ADAPTERS = {"urllib3": _adapt_urllib3, "requests": _adapt_requests, "httpx": _replace_transports}
