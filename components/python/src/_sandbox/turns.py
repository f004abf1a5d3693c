"""Which thread runs next.

A thread that waits in a twin (see `resumable`) is suspended. One that waits anywhere else, as the main thread
always does, stays on the stack and runs the others on top of itself. It cannot go on until they give way.
"""

import asyncio
import contextlib
import contextvars
import dataclasses
import math
import sys
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

from . import bells, resumable, streams

_DEADLOCK = "deadlock: every thread is waiting, and nothing is left that could wake one"
_IN_THE_WAY = (
    "threads in the sandbox run one at a time, and this one waits where it cannot give way, such as in a "
    "constructor, property, generator or callback; wait in a plain function or method instead"
)
_now = time.monotonic


class Stuck(BaseException):
    """Unwinds the threads above the main one, past any `except Exception` that would hide it."""


class _Interrupted(Stuck):
    """The main thread gets it as `KeyboardInterrupt`."""


def _never() -> bool:
    return False


@dataclasses.dataclass
class _Wait:
    is_done: Callable[[], object]
    due: float

    def is_over(self, now: float) -> bool:
        return self.due <= now or bool(self.is_done())


@dataclasses.dataclass(eq=False)
class _Task:
    ident: int
    steps: Coroutine[Any, None, None]
    context: contextvars.Context
    wait: _Wait
    loop: Any = None


_suspended: dict[_Task, None] = {}
_running: list[_Task] = []
# The waits of the threads that are on the stack.
_below: list[_Wait] = []
# Kept until the main thread has been told, since an executor catches everything.
_failures: list[Stuck] = []


def current() -> int | None:
    """None in the main thread."""
    return _running[-1].ident if _running else None


def start(ident: int, steps: Coroutine[Any, None, None], context: contextvars.Context) -> None:
    """Runs it until it first waits, as CPython nearly always does."""
    _below.append(_Wait(_never, 0))
    try:
        _run(_Task(ident, steps, context, _Wait(_never, 0)))
    finally:
        _below.pop()


def wait_until(
    is_done: Callable[[], object], timeout: float | None, is_timeout_harmless: bool = False
) -> bool:
    """Lets other threads run until `is_done`. Returns false if the timeout passes first."""
    wait = _wait(is_done, timeout)
    while not is_done():
        is_last = wait.due <= _now()
        has_run = _run_ready(wait)
        if is_done():
            break
        if is_last or has_run:
            bells.listen(0)
            if is_last:
                break
            continue
        due = min(wait.due, _next_due())
        if due == math.inf and not bells.can_ring():
            raise _stuck(_IN_THE_WAY if _is_in_the_way() else _DEADLOCK)
        streams.flush()
        bells.listen(due - _now())
    if is_done():
        return True
    # A thread that was kept from running might have ended the wait, so the timeout could be a false one.
    if not is_timeout_harmless and _is_in_the_way():
        raise _stuck(_IN_THE_WAY)
    return False


async def suspend_until(
    is_done: Callable[[], object], timeout: float | None, is_timeout_harmless: bool = False
) -> bool:
    if not is_done():
        await resumable.pause(_wait(is_done, timeout))
    return bool(is_done())


def sleep(seconds: float) -> None:
    if seconds < 0:
        raise ValueError("sleep length must be non-negative")
    wait_until(_never, seconds, is_timeout_harmless=True)


def run_ready() -> bool:
    """Gives a turn to each thread that can use one. Returns whether there was any."""
    return bool(_suspended) and _run_ready(_Wait(_never, _now()))


def _next_due() -> float:
    return min((task.wait.due for task in _suspended), default=math.inf)


def are_others() -> bool:
    return bool(_suspended or _running)


def abandon_others() -> None:
    _suspended.clear()


def interruption() -> BaseException:
    """What to raise for an interrupt. It ends the thread that is running, on its way to the main one."""
    if not _running:
        return KeyboardInterrupt()
    _failures.append(_Interrupted())
    return _failures[-1]


def _wait(is_done: Callable[[], object], timeout: float | None) -> _Wait:
    return _Wait(is_done, math.inf if timeout is None else _now() + timeout)


def _is_in_the_way() -> bool:
    return any(wait.is_over(_now()) for wait in _below)


def _stuck(message: str) -> BaseException:
    if not _running:
        return RuntimeError(message)
    _failures.append(Stuck(message))
    return _failures[-1]


def _run_ready(own: _Wait) -> bool:
    # In the order that they fell due, so that a slow machine does not reorder sleepers.
    now = min(_now(), own.due)
    ready = [task for task in _suspended if task.wait.is_over(now)]
    ready.sort(key=lambda task: 0 if task.wait.is_done() else task.wait.due)
    _below.append(own)
    try:
        for task in ready:
            if task in _suspended and task.wait.is_over(now) and not own.is_done():
                del _suspended[task]
                _run(task)
    finally:
        _below.pop()
    return bool(ready)


def _run(task: _Task) -> None:
    _running.append(task)
    try:
        with event_loop_aside():
            asyncio._set_running_loop(task.loop)
            task.wait = task.context.run(task.steps.send, None) or _Wait(_never, _now())
            task.loop = asyncio._get_running_loop()
        _suspended[task] = None
    except (StopIteration, Stuck):
        pass
    finally:
        _running.pop()
    if _failures:
        error = _failures[0]
        if _running:
            raise error
        _failures.clear()
        told = KeyboardInterrupt() if isinstance(error, _Interrupted) else RuntimeError(*error.args)
        raise told.with_traceback(error.__traceback__) from None


@contextlib.contextmanager
def event_loop_aside() -> Iterator[None]:
    """Lets another loop run. The interpreter keeps these for each real thread, of which it has one."""
    loop, hooks = asyncio._get_running_loop(), sys.get_asyncgen_hooks()
    interrupted = asyncio.current_task() if loop else None
    if loop and interrupted:
        asyncio._leave_task(loop, interrupted)
    asyncio._set_running_loop(None)
    sys.set_asyncgen_hooks(None, None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)
        sys.set_asyncgen_hooks(*hooks)
        if loop and interrupted:
            asyncio._enter_task(loop, interrupted)


resumable.pair(wait_until, suspend_until)
