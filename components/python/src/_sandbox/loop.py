"""Waiting for the host: at once, or on an `asyncio` event loop."""

import asyncio
import asyncio.unix_events
import functools
import math
import selectors
import signal
import time
from collections.abc import Callable
from typing import Any

from . import bells, children, resumable, selecting, streams, turns

_unix: Any = asyncio.unix_events


def wait(source: bells.Source, timeout: float | None = None) -> bool:
    """Blocks until `source` is ready. Returns false if the timeout passes first."""
    streams.flush()
    if timeout is None and not bells.needs_listening:
        # The call that follows blocks by itself.
        return True
    due = math.inf if timeout is None else time.monotonic() + timeout
    with bells.Bell(source) as bell:
        while True:
            bells.listen(due - time.monotonic())
            if bell.has_rung() or due <= time.monotonic():
                return bell.has_rung()


async def ready(source: bells.Source, timeout: float | None = None) -> bool:
    """As `wait`, while other tasks run."""
    loop = asyncio.get_running_loop()
    future = loop.create_future()

    def finish() -> None:
        if not future.done():
            future.set_result(None)

    with bells.Bell(source, lambda: _wake(loop, finish)):
        try:
            await asyncio.wait_for(future, timeout)
        except TimeoutError:
            return False
    return True


def _wake(loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
    """A bell rings in any wait, whether or not that is the loop's own."""
    if not loop.is_closed():
        loop.call_soon_threadsafe(callback)


class _Selector:
    def __init__(self) -> None:
        # By descriptor and events.
        self.watchers: dict[tuple[int, int], asyncio.Handle] = {}
        self.is_woken = False

    def select(self, timeout: float | None) -> list[asyncio.Handle]:
        self.is_woken = False
        if not (self.watchers or turns.are_others() or bells.can_ring()):
            if timeout == 0:
                return []
            if timeout is None:
                raise RuntimeError("every task is waiting, and nothing is left that could wake one")
        if self._ready():
            # So that a pipe that is never empty does not starve the rest.
            bells.listen(0)
        turns.wait_until(lambda: self.is_woken or self._ready(), timeout, is_timeout_harmless=True)
        return self._ready()

    def get_key(self, number: int) -> selectors.SelectorKey:
        """For the `repr` of a transport."""
        kinds = {selecting.READABLE: selectors.EVENT_READ, selecting.WRITABLE: selectors.EVENT_WRITE}
        events = sum(kind for wanted, kind in kinds.items() if (number, wanted) in self.watchers)
        return selectors.SelectorKey(number, number, events, None)

    def _ready(self) -> list[asyncio.Handle]:
        return [handle for watched, handle in self.watchers.items() if selecting.events(*watched)]


class EventLoop(asyncio.BaseEventLoop):
    def __init__(self) -> None:
        super().__init__()
        self._selector = _Selector()
        self._handlers_before: dict[int, Any] = {}

    def add_reader(self, fd: Any, callback: Callable[..., Any], *args: Any) -> None:  # type: ignore[override]
        self._watch(fd, selecting.READABLE, asyncio.Handle(callback, args, self))

    def add_writer(self, fd: Any, callback: Callable[..., Any], *args: Any) -> None:  # type: ignore[override]
        self._watch(fd, selecting.WRITABLE, asyncio.Handle(callback, args, self))

    def remove_reader(self, fd: Any) -> bool:
        return self._unwatch(fd, selecting.READABLE)

    def remove_writer(self, fd: Any) -> bool:
        return self._unwatch(fd, selecting.WRITABLE)

    # The names by which the library's transports call them.
    _add_reader, _add_writer = add_reader, add_writer
    _remove_reader, _remove_writer = remove_reader, remove_writer

    def add_signal_handler(self, sig: int, callback: Callable[..., Any], *args: Any) -> None:  # type: ignore[override]
        """Only the script itself can send one."""
        before = signal.signal(sig, lambda *_: _wake(self, functools.partial(callback, *args)))
        self._handlers_before.setdefault(sig, before)

    def remove_signal_handler(self, sig: int) -> bool:
        if was_set := sig in self._handlers_before:
            signal.signal(sig, self._handlers_before.pop(sig))
        return was_set

    def close(self) -> None:
        super().close()
        for number in list(self._handlers_before):
            self.remove_signal_handler(number)

    def _watch(self, file: Any, events: int, handle: asyncio.Handle) -> None:
        self._unwatch(file, events)
        self._selector.watchers[selecting.number_of(file), events] = handle

    def _unwatch(self, file: Any, events: int) -> bool:
        handle = self._selector.watchers.pop((selecting.number_of(file), events), None)
        if handle:
            handle.cancel()
        return handle is not None

    def _process_events(self, handles: list[asyncio.Handle]) -> None:
        vars(self)["_ready"].extend(handles)

    def _write_to_self(self) -> None:
        self._selector.is_woken = True

    _make_read_pipe_transport = _unix._UnixSelectorEventLoop._make_read_pipe_transport
    _make_write_pipe_transport = _unix._UnixSelectorEventLoop._make_write_pipe_transport

    async def _make_subprocess_transport(self, *args: Any, **options: Any) -> Any:
        connected = self.create_future()
        transport = _unix._UnixSubprocessTransport(self, *args, waiter=connected, **options)
        popen = transport.get_extra_info("subprocess")
        children.when_ended(popen.pid, lambda: _wake(self, lambda: transport._process_exited(popen.poll())))
        try:
            await connected
        except (Exception, asyncio.CancelledError):
            transport.close()
            await transport._wait()
            raise
        return transport


def install() -> None:
    module: Any = asyncio
    module.unix_events._UnixDefaultEventLoopPolicy._loop_factory = EventLoop
    module.SelectorEventLoop = module.EventLoop = EventLoop
    # So that a loop in another thread can give way.
    base = module.BaseEventLoop
    resumable.prepare(
        module.run,
        module.Runner.run,
        base.run_until_complete,
        base.run_forever,
        base._run_once,
        _Selector.select,
    )
