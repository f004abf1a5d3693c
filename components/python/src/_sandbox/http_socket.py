"""A socket, to `http.client`: it reads the request that is written to it, and has the host send that."""

import http
import io
from collections.abc import Iterator
from typing import Any

from wit_world.imports import host

from .exchange import Exchange

_PHRASES = {status.value: status.phrase for status in http.HTTPStatus}


class HttpSocket:
    def __init__(self, origin: str, timeout: object) -> None:
        self._origin, self._written = origin, bytearray()
        self._response: Iterator[bytes] = iter(())
        self.settimeout(timeout)

    def settimeout(self, timeout: object) -> None:
        self._timeout = timeout if isinstance(timeout, int | float) else None

    def sendall(self, data: bytes) -> None:
        self._written += data
        end = self._written.find(b"\r\n\r\n")
        if end < 0:
            return
        first, *lines = self._written[:end].decode("latin-1").split("\r\n")
        headers = [(name, value.strip()) for name, _, value in (line.partition(":") for line in lines)]
        body = _whole_body(self._written, end + 4, {name.lower(): value for name, value in headers})
        if body is not None:
            self._written = bytearray()
            method, target, _ = first.split(" ")
            self._start(
                Exchange(
                    method,
                    target if "://" in target.split("?")[0][:8] else self._origin + target,
                    headers,
                    body,
                    self._timeout,
                )
            )

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(_Reader(self._response), 65536)

    def close(self) -> None:
        """The response outlives its connection, and closes the exchange itself."""

    def _start(self, exchange: Exchange) -> None:
        # Clients expect to hear of a failed connection while they send, and of a slow server while they read.
        try:
            self._response = _wire_form(exchange.head(), exchange)
        except TimeoutError as error:
            self._response = _failing(error)


class _Reader(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._unread = chunks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._unread = self._unread or memoryview(next(self._chunks, b""))
        part, self._unread = self._unread[: len(buffer)], self._unread[len(buffer) :]
        buffer[: len(part)] = part
        return len(part)

    def close(self) -> None:
        getattr(self._chunks, "close", bool)()
        super().close()


def _whole_body(written: bytearray, start: int, headers: dict[str, str]) -> bytes | None:
    """`None` while more is to come."""
    if "chunked" not in headers.get("transfer-encoding", ""):
        return (
            bytes(written[start:]) if len(written) - start >= int(headers.get("content-length", 0)) else None
        )
    if not written.endswith(b"0\r\n\r\n"):
        return None
    body = bytearray()
    while (line_end := written.find(b"\r\n", start)) >= 0:
        size = int(written[start:line_end], 16)
        if size == 0:
            return bytes(body)
        body += written[line_end + 2 : line_end + 2 + size]
        start = line_end + size + 4
    return None


def _wire_form(head: host.Head, exchange: Exchange) -> Iterator[bytes]:
    is_chunked = any(name == "transfer-encoding" and "chunked" in value for name, value in head.headers)
    # The host has lowered the names, which few servers do.
    lines = "".join(f"{name.title()}: {value}\r\n" for name, value in head.headers)
    try:
        yield f"HTTP/1.1 {head.status} {_PHRASES.get(head.status, '')}\r\n{lines}\r\n".encode("latin-1")
        while chunk := exchange.read():
            yield b"%x\r\n%b\r\n" % (len(chunk), chunk) if is_chunked else chunk
        if is_chunked:
            yield b"0\r\n\r\n"
    finally:
        exchange.close()


def _failing(error: OSError) -> Iterator[bytes]:
    yield from ()
    raise error
