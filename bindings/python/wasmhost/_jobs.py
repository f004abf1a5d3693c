"""Waiting for the native library, and answering it.

One thread takes its events. It calls no function of the user's: each gets a thread, or a task on the event
loop of whoever started the session.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import logging
import os
import queue
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from . import _native
from ._errors import Error, ToolError

log = logging.getLogger("wasmhost")

# How soon Ctrl-C is noticed.
_SIGNAL_SECONDS = 0.05
_IDLE_THREAD_SECONDS = 30

_starting = threading.Lock()
_is_dispatching = False
# For each callback that the running code is part of, a list of its `Caller` that is emptied when it returns.
_inside: contextvars.ContextVar[tuple[list[Caller], ...]] = contextvars.ContextVar("wasmhost", default=())


def wait(job: _native.Job, end: Callable[[], _native.Job] | None = None) -> Any:
    """After Ctrl-C, waits until the session has revoked its tokens and sealed its log.

    A second one does not. `end` starts the job that ends a session which would outlast `job`.
    """
    try:
        while not job.wait(_SIGNAL_SECONDS):
            pass
    except BaseException:
        job.cancel()
        last = end() if end else job
        while not last.wait(_SIGNAL_SECONDS):
            pass
        raise
    return job.take()


async def settle(job: _native.Job, end: Callable[[], _native.Job] | None = None) -> Any:
    """As `wait`, where cancelling the task is the interruption."""
    try:
        await _when_done(job).wait()
    except asyncio.CancelledError:
        job.cancel()
        done = _when_done(end() if end else job)
        # anyio cancels every wait in a cancelled scope, and not only the first.
        while not done.is_set():
            with contextlib.suppress(asyncio.CancelledError):
                await done.wait()
        raise
    return job.take()


def _when_done(job: _native.Job) -> asyncio.Event:
    _start_dispatching()
    loop, done = asyncio.get_running_loop(), asyncio.Event()
    job.on_done(lambda: loop.call_soon_threadsafe(done.set))
    return done


class _Reentry(Error, ToolError):
    """The guest is told of it too, unless the tool catches it."""


class Caller:
    """Where a session's callbacks run: in the context that started it, and on its event loop if it awaits."""

    def __init__(self, loop: asyncio.AbstractEventLoop | None, owns_callbacks: bool = False) -> None:
        self._loop = loop
        self._owned: list[object] | None = [] if owns_callbacks else None
        self._context = contextvars.copy_context()
        # What `_inside` was for each call that is now waiting for the session.
        self._awaited_by: dict[object, tuple[list[Caller], ...]] = {}

    @contextlib.contextmanager
    def awaited(self) -> Iterator[None]:
        """Refuses to wait for a session that is itself waiting, through its callbacks, for this code."""
        inside, key = _inside.get(), object()
        self._awaited_by[key] = inside
        try:
            held, seen = [caller for mark in inside for caller in mark], set()
            while held:
                if (caller := held.pop()) is self:
                    advice = "return first, or use another session"
                    raise _Reentry(f"a session cannot be called by what it waits for; {advice}", help=advice)
                if caller not in seen:
                    seen.add(caller)
                    waits = list(caller._awaited_by.values())
                    held += [other for marks in waits for mark in marks for other in mark]
            yield
        finally:
            del self._awaited_by[key]

    def answering(
        self,
        what: str,
        function: Callable[..., Any],
        call: Callable[[bytes], Any],
        encode: Callable[[Any], str],
        is_quick: bool = False,
    ) -> Callable[[_native.Request], None]:
        """`call` passes a request's payload to `function`.

        One that `is_quick` runs on the loop even if it is not async.
        """
        _start_dispatching()
        is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
            type(function).__call__
        )

        def fail(request: _native.Request, error: BaseException) -> None:
            if isinstance(error, _Reentry) or not isinstance(error, ToolError | asyncio.CancelledError):
                log.error("%s raised an exception", what, exc_info=error)
            why = str(error) if isinstance(error, ToolError) else f"{what} raised {type(error).__name__}"
            request.fail(why.encode(errors="replace").decode())

        async def finish(request: _native.Request, start: Callable[[], Any]) -> None:
            task, loop = asyncio.current_task(), asyncio.get_running_loop()
            if task:
                request.on_withdrawal(lambda: loop.call_soon_threadsafe(task.cancel))
            try:
                with self._in_callback():
                    result = start()
                    text = encode(await result if inspect.isawaitable(result) else result)
                request.succeed(text)
            except BaseException as error:
                fail(request, error)

        def on_a_thread(request: _native.Request) -> None:
            try:
                with self._in_callback():
                    result = call(request.payload)
                    # A generator runs only now.
                    text = None if inspect.isawaitable(result) else encode(result)
                if text is not None:
                    request.succeed(text)
                elif self._has_loop():
                    self._schedule(finish(request, lambda: result))
                else:
                    asyncio.run(finish(request, lambda: result))
            except BaseException as error:
                fail(request, error)

        def answer(request: _native.Request) -> None:
            if (is_async or is_quick) and self._has_loop():
                self._context.copy().run(self._schedule, finish(request, lambda: call(request.payload)))
            else:
                _threads.submit(lambda: self._context.copy().run(on_a_thread, request))

        return answer

    def lending(self, answer: Callable[[_native.Request], None]) -> Callable[[_native.Request], None]:
        """The collector cannot see what the native library holds, so a cycle through that would never be
        freed.
        """
        if self._owned is None:
            return answer
        self._owned.append(answer)
        weak = weakref.ref(answer)
        return lambda request: alive(request) if (alive := weak()) else None

    @contextlib.contextmanager
    def _in_callback(self) -> Iterator[None]:
        # A task that the callback leaves behind has a copy of its context, and holds nothing up.
        mark = [self]
        _inside.set((*filter(None, _inside.get()), mark))
        try:
            yield
        finally:
            mark.clear()

    def _has_loop(self) -> bool:
        """A token may have to be revoked after its loop has ended."""
        return self._loop is not None and self._loop.is_running()

    def _schedule(self, coroutine: Any) -> None:
        assert self._loop
        asyncio.run_coroutine_threadsafe(coroutine, self._loop)


class _Threads:
    """Daemons, unlike an executor's, so that a function that never returns cannot keep the process alive."""

    def __init__(self) -> None:
        self._work: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, work: Callable[[], None]) -> None:
        try:
            if not self._idle.acquire(blocking=False):
                threading.Thread(target=self._serve, name="wasmhost-callback", daemon=True).start()
        except RuntimeError:
            # The interpreter is shutting down, and this may be a revocation.
            work()
        else:
            self._work.put(work)

    def _serve(self) -> None:
        while True:
            try:
                # With no name for it, an idle thread keeps nothing of the user's alive.
                self._work.get(timeout=_IDLE_THREAD_SECONDS)()
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    return
            else:
                self._idle.release()


_threads = _Threads()


def _start_dispatching() -> None:
    global _is_dispatching
    with _starting:
        if not _is_dispatching:
            threading.Thread(
                target=_dispatch, args=(_native.event_pipe(),), name="wasmhost-events", daemon=True
            ).start()
            _is_dispatching = True


def _dispatch(pipe: int) -> None:
    while os.read(pipe, 4096):
        _deliver()


def _deliver() -> None:
    for function, request in _native.take_events():
        # An event loop may have closed meanwhile. A request that is dropped counts as failed.
        with contextlib.suppress(RuntimeError):
            function(request) if request else function()
