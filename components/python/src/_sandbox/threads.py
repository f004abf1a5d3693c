"""`threading`, with threads that take turns."""

import _thread
import _threading_local
import concurrent.futures.thread
import contextlib
import contextvars
import operator
import queue
import sys
import threading
import time
import types
from typing import Any, Self

from . import resumable, turns

_main_ident = threading.get_ident()


class _OfRealLock(property):
    def __call__(self, lock: "Lock", *args: object) -> Any:
        """For those who take it from the class, as `ExitStack` does."""
        return self.__get__(lock)(*args)


class Lock:
    """Only the waiting is in Python. A tracer such as coverage's takes a lock on each call of Python code."""

    release = _OfRealLock(operator.attrgetter("_real.release"))
    locked = _OfRealLock(operator.attrgetter("_real.locked"))
    __exit__ = _OfRealLock(operator.attrgetter("_real.__exit__"))

    def __init__(self) -> None:
        self._real = _thread.allocate_lock()

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if blocking and self._real.locked():
            turns.wait_until(lambda: not self._real.locked(), None if timeout < 0 else timeout)
        return self._real.acquire(False)

    def __enter__(self) -> bool:
        return self.acquire()

    def __deepcopy__(self, memo: object) -> Self:
        raise TypeError("cannot pickle '_thread.lock' object")


def finish_all() -> None:
    module: Any = threading
    for function in reversed(module._threading_atexits):
        function()
    while others := [each for each in threading.enumerate() if not each.daemon and each.ident != _main_ident]:
        others[0].join()


async def _live(thread: Any) -> None:
    try:
        resumable.unwrap(await resumable.call(thread.run))
    except (turns.Stuck, GeneratorExit):
        raise
    except BaseException as error:
        threading.excepthook(threading.ExceptHookArgs((type(error), error, error.__traceback__, thread)))
    finally:
        thread._is_finished = True
        # `repr` asks this.
        thread._os_thread_handle = types.SimpleNamespace(is_done=lambda: True)
        del threading._active[thread.ident]  # type: ignore[attr-defined]


def _start(thread: Any) -> None:
    if thread._started.is_set():
        raise RuntimeError("threads can only be started once")
    thread._ident = thread._native_id = id(thread)
    thread._started.set()
    threading._active[thread.ident] = thread  # type: ignore[attr-defined]
    turns.start(thread.ident, _live(thread), getattr(thread, "_context", None) or contextvars.Context())


def _join(thread: Any, timeout: float | None = None) -> None:
    if not thread._started.is_set():
        raise RuntimeError("cannot join thread before it is started")
    if thread is threading.current_thread():
        raise RuntimeError("cannot join current thread")
    turns.wait_until(lambda: not _is_running(thread), timeout)


def _is_running(thread: Any) -> bool:
    return thread._started.is_set() and not getattr(thread, "_is_finished", False)


def _is_alive(thread: Any) -> bool:
    # The main thread may ask in a loop that never waits.
    if turns.current() is None:
        turns.run_ready()
    return _is_running(thread)


def install() -> None:
    module: Any = threading
    module.get_ident = module.get_native_id = lambda: turns.current() or _main_ident
    module.Lock = module._allocate_lock = module._LockType = Lock
    module._CRLock, module.local = None, _threading_local.local
    module.Thread.start, module.Thread.join, module.Thread.is_alive = _start, _join, _is_alive
    queue.SimpleQueue = queue._PySimpleQueue  # type: ignore[attr-defined, misc]
    time.sleep = turns.sleep  # type: ignore[assignment]
    sys.setswitchinterval = lambda interval: None
    # It is a real lock, and is held while a new worker has its first turn.
    vars(concurrent.futures.thread).update(_global_shutdown_lock=contextlib.nullcontext())

    resumable.prepare(Lock.acquire, Lock.__enter__, _join, turns.sleep)
    for library in (threading, queue, concurrent.futures._base, concurrent.futures.thread):
        own = [each for each in vars(library).values() if getattr(each, "__module__", "") == library.__name__]
        methods = [each for owner in own if isinstance(owner, type) for each in vars(owner).values()]
        resumable.prepare(*(each for each in (*own, *methods) if each not in (_start, _is_alive)))
