"""Sessions of several steps."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from typing import Any

from . import _native
from ._errors import Error
from ._jobs import Caller, settle, wait
from ._native import Job
from ._options import Language, to_strings
from ._reports import Report, Step, read_report, read_step


class _Steps:
    _native: _native.Session
    # It owns the callbacks.
    _caller: Caller
    # It closes the session at exit.
    _host: object
    _report: Report | None = None
    _interruption: Job | None = None

    @property
    def report(self) -> Report | None:
        """Set once it is closed or cancelled, or a step has ended it or met Ctrl-C."""
        if (job := self._interruption) and job.wait(0):
            self._interruption = None
            self._ended(job.take())
        return self._report

    @property
    def id(self) -> str:
        """As its report and its log have it."""
        return self._native.id

    def interrupt(self) -> None:
        """Ends the step that is running, from any thread, and keeps the session."""
        self._native.interrupt()

    def _step(self, parts: Any) -> Step:
        if not parts:
            raise Error(f"session {self.id} is closed", "ended")
        step = read_step(parts)
        self._report = step.report or self._report
        return step

    def _ended(self, parts: Any) -> Report:
        self._report = read_report(parts)
        return self._report

    def _interrupt(self) -> Job:
        self._interruption = self._native.end(False)
        return self._interruption


class Session(_Steps):
    """Steps that keep their variables and staged files: one policy, one budget, one log, one commit.

    A step is in the session's language, unless `run` names another.
    Leaving its `with` block closes it, or cancels it if the block raised.
    """

    def __init__(self, native: _native.Session, host: object, caller: Caller) -> None:
        self._native, self._host, self._caller = native, host, caller

    def run(self, code: str, *, language: Language | None = None, labels: Iterable[str] = ()) -> Step:
        """An exception in `code` does not end the session. Ctrl-C does."""
        given = to_strings("labels", labels)
        with self._caller.awaited():
            return self._step(wait(self._native.run(code, given, language), self._interrupt))

    def close(self) -> Report:
        """Its changes go where the policy says."""
        with self._caller.awaited():
            return self._ended(wait(self._native.end(True), self._interrupt))

    def cancel(self) -> Report:
        """Nothing is applied."""
        return self._ended(wait(self._native.end(False), self._interrupt))

    def __enter__(self) -> Session:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self.cancel() if kind else self.close()


class AsyncSession(_Steps):
    """As `Session`, for asyncio. It starts with `async with`, or by being awaited."""

    def __init__(self, start: Callable[[], tuple[Job, Caller]], host: object) -> None:
        self._host = host
        self._start: Callable[[], tuple[Job, Caller]] | None = start

    async def run(self, code: str, *, language: Language | None = None, labels: Iterable[str] = ()) -> Step:
        """An exception in `code` does not end the session. Cancelling this does."""
        native, given = self._started(), to_strings("labels", labels)
        with self._caller.awaited():
            return self._step(await settle(native.run(code, given, language), self._interrupt))

    async def close(self) -> Report:
        """Its changes go where the policy says."""
        native = self._started()
        with self._caller.awaited():
            return self._ended(await settle(native.end(True), self._interrupt))

    async def cancel(self) -> Report:
        """Nothing is applied."""
        return self._ended(await settle(self._started().end(False), self._interrupt))

    async def __aenter__(self) -> AsyncSession:
        if start := self._start:
            self._start = None
            job, self._caller = start()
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
