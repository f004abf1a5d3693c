"""Sessions of several steps."""

from __future__ import annotations

import asyncio
import builtins
import contextlib
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, TypeAlias

from . import _native
from ._errors import Error, FileError
from ._jobs import Caller, settle, wait
from ._native import Job
from ._options import Language, to_strings
from ._reports import DirEntry, Report, Step, read_entries, read_report, read_step

GuestPath: TypeAlias = str | os.PathLike[str]
# Starts a session, from another if that is named. It gives the callbacks too, which the session has to own.
Opener: TypeAlias = Callable[[asyncio.AbstractEventLoop | None, str | None], tuple[Job, Caller]]


class _Steps:
    _native: _native.Session
    # It owns the callbacks.
    _caller: Caller
    # It closes the session at exit.
    _host: object
    _opener: Opener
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
        step = read_step(parts)
        self._report = step.report or self._report
        return step

    @contextlib.contextmanager
    def _at(self, path: GuestPath) -> Iterator[str]:
        with self._caller.awaited():
            try:
                yield os.fspath(path)
            except FileError as error:
                error.filename = os.fspath(path)
                raise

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

    def __init__(self, opener: Opener, host: object, origin: str | None = None) -> None:
        self._opener, self._host = opener, host
        job, self._caller = opener(None, origin)
        self._native = wait(job)

    def run(self, code: str, *, language: Language | None = None, labels: Iterable[str] = ()) -> Step:
        """An exception in `code` does not end the session. Ctrl-C does."""
        given = to_strings("labels", labels)
        with self._caller.awaited():
            return self._step(wait(self._native.run(code, given, language), self._interrupt))

    def read_file(self, path: GuestPath) -> bytes:
        """A file of at most 256 MiB, as the guest would read it now.

        `path` is the guest's, and a relative one starts at the first grant. The policy, its labels and the
        log apply as to the guest. Where the guest would fail, this raises `FileError`.
        """
        with self._at(path) as name:
            content: bytes = wait(self._native.read_file(name), self._interrupt)
        return content

    def write_file(self, path: GuestPath, content: str | bytes) -> None:
        """Stages a file as the guest would, and makes the directories on the way. See `read_file`."""
        with self._at(path) as name:
            wait(self._native.write_file(name, _to_bytes(content)), self._interrupt)

    def list(self, path: GuestPath = ".") -> builtins.list[DirEntry]:
        """What the guest would find in a directory, sorted by name. See `read_file`."""
        with self._at(path) as name:
            return read_entries(wait(self._native.list(name), self._interrupt))

    def diff(self) -> bytes:
        """Its changes so far, as a patch. That shows what the files held, so it sets their labels."""
        with self._caller.awaited():
            patch: bytes = wait(self._native.diff(), self._interrupt)
        return patch

    def fork(self) -> Session:
        """A second session with the same variables, staged files, labels and options.

        From here on neither affects the other, and no request or tool call is repeated. The policy has to say
        `audit.replay = true`.
        """
        with self._caller.awaited():
            wait(self._native.checkpoint(), self._interrupt)
        return Session(self._opener, self._host, self.id)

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

    def __init__(self, opener: Opener, host: object, origin: str | None = None) -> None:
        self._opener, self._host, self._origin = opener, host, origin
        self._has_begun = False

    async def run(self, code: str, *, language: Language | None = None, labels: Iterable[str] = ()) -> Step:
        """An exception in `code` does not end the session. Cancelling this does."""
        native, given = self._started(), to_strings("labels", labels)
        with self._caller.awaited():
            return self._step(await settle(native.run(code, given, language), self._interrupt))

    async def read_file(self, path: GuestPath) -> bytes:
        """See `Session.read_file`."""
        native = self._started()
        with self._at(path) as name:
            content: bytes = await settle(native.read_file(name), self._interrupt)
        return content

    async def write_file(self, path: GuestPath, content: str | bytes) -> None:
        """See `Session.write_file`."""
        native = self._started()
        with self._at(path) as name:
            await settle(native.write_file(name, _to_bytes(content)), self._interrupt)

    async def list(self, path: GuestPath = ".") -> builtins.list[DirEntry]:
        """See `Session.list`."""
        native = self._started()
        with self._at(path) as name:
            return read_entries(await settle(native.list(name), self._interrupt))

    async def diff(self) -> bytes:
        """See `Session.diff`."""
        native = self._started()
        with self._caller.awaited():
            patch: bytes = await settle(native.diff(), self._interrupt)
        return patch

    async def fork(self) -> AsyncSession:
        """See `Session.fork`. It has started."""
        native = self._started()
        with self._caller.awaited():
            await settle(native.checkpoint(), self._interrupt)
        return await AsyncSession(self._opener, self._host, self.id)

    async def close(self) -> Report:
        """Its changes go where the policy says."""
        native = self._started()
        with self._caller.awaited():
            return self._ended(await settle(native.end(True), self._interrupt))

    async def cancel(self) -> Report:
        """Nothing is applied."""
        return self._ended(await settle(self._started().end(False), self._interrupt))

    async def __aenter__(self) -> AsyncSession:
        if not self._has_begun:
            self._has_begun = True
            job, self._caller = self._opener(asyncio.get_running_loop(), self._origin)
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


def _to_bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content
