"""`threading`, on one stack.

A thread that is started waits until the running one blocks, and then runs on top of it. The one below
cannot go on until it returns, so two threads that wait for each other by turns get an error that says so.
"""

import _threading_local
import collections
import contextvars
import dataclasses
import queue
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, Self

from . import streams

_STUCK = (
    "threads in the sandbox run one at a time, each to its end, and this one waits for another that "
    "cannot go on; queue all the work and the stop signals before join(), or use concurrent.futures"
)
_sleep = time.sleep
_bounded_put = queue.Queue.put
_main_ident = threading.get_ident()


class _Abandoned(BaseException):
    """Unwinds a daemon thread that would otherwise keep the ones below it waiting for ever."""


@dataclasses.dataclass
class _Frame:
    thread: threading.Thread
    # When the thread below wanted to go on, if its wait has a timeout.
    due: float | None
    # Whether what the thread below waits for has happened.
    is_awaited: Callable[[], bool]


_waiting: collections.deque[threading.Thread] = collections.deque()
_running: list[_Frame] = []


class Lock:
    def __init__(self) -> None:
        self._is_locked = False

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if self._is_locked and not (
            blocking and wait_until(lambda: not self._is_locked, None if timeout < 0 else timeout)
        ):
            return False
        self._is_locked = True
        return True

    def release(self) -> None:
        if not self._is_locked:
            raise RuntimeError("release unlocked lock")
        self._is_locked = False

    def locked(self) -> bool:
        return self._is_locked

    def __enter__(self) -> bool:
        return self.acquire()

    def __exit__(self, *error: object) -> None:
        self.release()

    def __deepcopy__(self, memo: object) -> Self:
        raise TypeError("cannot pickle '_thread.lock' object")


def wait_until(is_done: Callable[[], bool], timeout: float | None) -> bool:
    """Runs waiting threads until `is_done`. Returns false if the timeout passes first."""
    due = None if timeout is None else time.monotonic() + timeout
    while _waiting and not is_done() and (due is None or time.monotonic() < due):
        _run(_next(), due, is_done)
    if is_done():
        return True
    if _running and _running[-1].thread.daemon and (due is None or _is_wanted_below(due)):
        raise _Abandoned
    if due is None:
        raise RuntimeError(_STUCK)
    streams.flush()
    _sleep(max(0, due - time.monotonic()))
    return False


def run_waiting() -> bool:
    """Runs one waiting thread, if there is any."""
    if not _waiting:
        return False
    _run(_next(), None, lambda: False)
    return True


def finish_all() -> None:
    while any(not thread.daemon for thread in _waiting):
        _run(_next(), None, lambda: all(thread.daemon for thread in _waiting))


def _next() -> threading.Thread:
    """A timer goes last, since it only sleeps until it is due or cancelled."""
    thread = min(
        _waiting,
        key=lambda thread: getattr(thread, "interval", 0) if isinstance(thread, threading.Timer) else 0,
    )
    _waiting.remove(thread)
    return thread


def _is_wanted_below(due: float) -> bool:
    frame = _running[-1]
    return frame.is_awaited() or (frame.due is not None and frame.due < due)


def _run(thread: Any, due: float | None, is_awaited: Callable[[], bool]) -> None:
    _running.append(_Frame(thread, due, is_awaited))
    try:
        (getattr(thread, "_context", None) or contextvars.Context()).run(thread.run)
    except (_Abandoned, SystemExit):
        pass
    except BaseException as error:
        threading.excepthook(threading.ExceptHookArgs((type(error), error, error.__traceback__, thread)))
        # Left alone, the script would go on without this thread's work, and could exit with 0.
        if isinstance(error, RuntimeError) and error.args == (_STUCK,):
            raise RuntimeError(_STUCK) from None
    finally:
        _running.pop()
        thread._is_finished = True
        del threading._active[thread.ident]  # type: ignore[attr-defined]


def _start(thread: Any) -> None:
    if thread._started.is_set():
        raise RuntimeError("threads can only be started once")
    thread._ident, thread._is_finished = id(thread), False
    thread._started.set()
    threading._active[thread.ident] = thread  # type: ignore[attr-defined]
    _waiting.append(thread)


def _join(thread: Any, timeout: float | None = None) -> None:
    if not thread._started.is_set():
        raise RuntimeError("cannot join thread before it is started")
    if thread is threading.current_thread():
        raise RuntimeError("cannot join current thread")
    wait_until(lambda: not thread.is_alive(), timeout)


def _put(inbox: Any, item: object, block: bool = True, timeout: float | None = None) -> None:
    """A producer and a consumer cannot take turns, so a queue grows past its size where it would wait."""
    size = inbox.maxsize
    if block and timeout is None:
        inbox.maxsize = 0
    try:
        _bounded_put(inbox, item, block, timeout)
    finally:
        inbox.maxsize = size


def _sleep_in_turn(seconds: float) -> None:
    if seconds < 0:
        raise ValueError("sleep length must be non-negative")
    wait_until(lambda: False, seconds)


def install() -> None:
    module: Any = threading
    module.get_ident = module.get_native_id = lambda: _running[-1].thread.ident if _running else _main_ident
    module.Lock = module._allocate_lock = module._LockType = Lock
    module._CRLock, module.local = None, _threading_local.local
    module.Thread.start, module.Thread.join = _start, _join
    module.Thread.is_alive = lambda thread: (
        thread._started.is_set() and not getattr(thread, "_is_finished", False)
    )
    queue.SimpleQueue = queue._PySimpleQueue  # type: ignore[attr-defined, misc]
    queue.Queue.put = _put  # type: ignore[method-assign, assignment]
    time.sleep = _sleep_in_turn  # type: ignore[assignment]
    sys.setswitchinterval = lambda interval: None
