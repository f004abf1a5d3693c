"""Waiting for the host: at once, or on an `asyncio` event loop."""

import asyncio
import contextlib
import errno
import time
from typing import Any, NoReturn, Protocol

from wit_world.imports import host, poll

from . import resumable, streams, turns


class Source(Protocol):
    def subscribe(self) -> poll.Pollable: ...


def wait(source: Source, timeout: float | None = None) -> bool:
    """Blocks until `source` is ready. Returns false if the timeout passes first."""
    streams.flush()
    if timeout is None:
        # The call that follows blocks by itself.
        return True
    with source.subscribe() as pollable, _timer(timeout) as timer:
        return 0 in poll.poll([pollable, timer])


async def ready(source: Source, timeout: float | None = None) -> bool:
    """As `wait`, while other tasks run."""
    loop: Any = asyncio.get_running_loop()
    future = loop.create_future()
    with source.subscribe() as pollable:
        loop._selector.waiters[future] = pollable
        try:
            await asyncio.wait_for(future, timeout)
        except TimeoutError:
            return False
        finally:
            del loop._selector.waiters[future]
    return True


def _timer(seconds: float) -> poll.Pollable:
    return host.timer(int(min(max(seconds, 0), 1e9) * 1e9))


class _Selector:
    def __init__(self) -> None:
        self.waiters: dict[asyncio.Future[None], poll.Pollable] = {}
        self.is_woken = False

    def select(self, timeout: float | None) -> list[asyncio.Future[None]]:
        self.is_woken = False
        futures = [future for future in self.waiters if not future.done()]
        if turns.are_others():
            if not futures:
                turns.wait_until(lambda: self.is_woken, timeout, is_timeout_harmless=True)
                return []
            until_due = 0 if turns.run_ready() else max(0, turns.next_due() - time.monotonic())
            timeout = until_due if timeout is None else min(timeout, until_due)
            futures = [future for future in futures if not future.done()]
        if timeout == 0 and not futures:
            return []
        if timeout is None and not futures:
            raise RuntimeError("every task is waiting, and nothing is left that could wake one")
        streams.flush()
        with contextlib.ExitStack() as stack:
            timers = [] if timeout is None else [stack.enter_context(_timer(timeout))]
            indices = poll.poll([*(self.waiters[future] for future in futures), *timers])
        return [futures[index] for index in indices if index < len(futures)]


class EventLoop(asyncio.BaseEventLoop):
    def __init__(self) -> None:
        super().__init__()
        self._selector = _Selector()

    def _process_events(self, futures: list[asyncio.Future[None]]) -> None:
        for future in futures:
            future.set_result(None)

    def _write_to_self(self) -> None:
        self._selector.is_woken = True

    async def _make_subprocess_transport(self, *args: object, **options: object) -> NoReturn:
        raise OSError(errno.ENOTSUP, "the sandbox has no subprocesses; do it in Python itself")

    def add_signal_handler(self, *args: object) -> None:
        """No signal is ever delivered."""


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
