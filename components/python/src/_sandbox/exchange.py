"""One HTTP exchange through the host, with failures as Python's own exceptions."""

import errno
import socket
from collections.abc import Callable, Iterable

from componentize_py_types import Err
from wit_world.imports import host

from . import denials, loop, tls
from .errnos import Errno


class Exchange:
    """`timeout` is for each wait, as a socket's is."""

    def __init__(
        self, method: str, url: str, headers: Iterable[tuple[str, str]], body: bytes, timeout: float | None
    ) -> None:
        self._inner: host.Exchange | None = host.send(method, url, list(headers), body)
        self._timeout = timeout

    def head(self) -> host.Head:
        assert self._inner
        return self._take(loop.wait(self._inner, self._timeout), self._inner.head)

    def read(self) -> bytes:
        """Empty at the end."""
        return (
            self._last(self._take(loop.wait(self._inner, self._timeout), self._inner.read))
            if self._inner
            else b""
        )

    async def head_async(self) -> host.Head:
        assert self._inner
        return self._take(await loop.ready(self._inner, self._timeout), self._inner.head)

    async def read_async(self) -> bytes:
        return (
            self._last(self._take(await loop.ready(self._inner, self._timeout), self._inner.read))
            if self._inner
            else b""
        )

    def close(self) -> None:
        if self._inner:
            self._inner.__exit__(None, None, None)
        self._inner = None

    def _last(self, chunk: bytes) -> bytes:
        if not chunk:
            self.close()
        return chunk

    def _take[T](self, is_ready: bool, take: Callable[[], T]) -> T:
        try:
            if is_ready:
                return take()
            error: OSError = TimeoutError("timed out")
        except Err as failure:
            error = _as_exception(failure.value)
        self.close()
        raise error


def _as_exception(failure: host.Failure) -> OSError:
    match failure.cause:
        case host.Cause.DENIED:
            return PermissionError(
                Errno(errno.EACCES), denials.take() or f"denied by the sandbox: {failure.message}"
            )
        case host.Cause.DNS:
            return socket.gaierror(-2, failure.message)
        case host.Cause.REFUSED:
            return ConnectionRefusedError(Errno(errno.ECONNREFUSED), failure.message)
        case host.Cause.TIMEOUT:
            return TimeoutError(failure.message)
        case host.Cause.TLS:
            return tls.SSLCertVerificationError(failure.message)
        case _:
            return ConnectionError(failure.message)
