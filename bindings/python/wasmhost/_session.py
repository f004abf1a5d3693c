"""Sessions of several steps."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from typing import Any

from . import _native
from ._errors import Error
from ._jobs import settle, wait
from ._options import to_strings
from ._reports import Report, Step, read_report, read_step


class _Steps:
    report: Report | None = None
    """Set once it is closed or cancelled, or a step has ended it."""

    _native: _native.Session
    # Its host, which closes it at exit, and its callbacks.
    _kept_alive: object

    @property
    def id(self) -> str:
        """As its report and its log have it."""
        return self._native.id

    def _step(self, parts: Any) -> Step:
        if not parts:
            raise Error(f"session {self.id} is closed", "ended")
        step = read_step(parts)
        self.report = step.report or self.report
        return step

    def _ended(self, parts: Any) -> Report:
        self.report = read_report(parts)
        return self.report


class Session(_Steps):
    """An interpreter that keeps its variables and staged files: one policy, one budget, one log, one commit.

    Leaving its `with` block closes it, or cancels it if the block raised.
    """

    def __init__(self, native: _native.Session, kept_alive: object) -> None:
        self._native, self._kept_alive = native, kept_alive

    def run(self, code: str, *, labels: Iterable[str] = ()) -> Step:
        """An exception in `code` does not end the session. Ctrl-C does."""
        return self._step(wait(self._native.run(code, to_strings("labels", labels))))

    def close(self) -> Report:
        """Its changes go where the policy says."""
        return self._ended(wait(self._native.end(True)))

    def cancel(self) -> Report:
        """Nothing is applied."""
        return self._ended(wait(self._native.end(False)))

    def __enter__(self) -> Session:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self.cancel() if kind else self.close()


class AsyncSession(_Steps):
    """As `Session`, for asyncio. It starts with `async with`, or by being awaited."""

    def __init__(self, start: Callable[[], tuple[_native.Job, object]], host: object) -> None:
        self._kept_alive = host
        self._start: Callable[[], tuple[_native.Job, object]] | None = start

    async def run(self, code: str, *, labels: Iterable[str] = ()) -> Step:
        """An exception in `code` does not end the session. Cancelling this does."""
        return self._step(await settle(self._started().run(code, to_strings("labels", labels))))

    async def close(self) -> Report:
        """Its changes go where the policy says."""
        return self._ended(await settle(self._started().end(True)))

    async def cancel(self) -> Report:
        """Nothing is applied."""
        return self._ended(await settle(self._started().end(False)))

    async def __aenter__(self) -> AsyncSession:
        if start := self._start:
            self._start = None
            job, owned = start()
            self._kept_alive = self._kept_alive, owned
            self._native = await settle(job)
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        await (self.cancel() if kind else self.close())

    def __await__(self) -> Generator[Any, None, AsyncSession]:
        return self.__aenter__().__await__()

    def _started(self) -> _native.Session:
        if not hasattr(self, "_native"):
            raise Error("the session has not started; await it, or use it in `async with`")
        return self._native
