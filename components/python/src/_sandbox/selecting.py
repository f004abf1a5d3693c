"""`select` and `selectors`, for every descriptor. The C library's own know nothing of pipes."""

import errno
import os
import select
import selectors
from collections.abc import Iterable
from typing import Any

from . import bells, built_in, descriptors, pipes, resumable, turns

# These are reported whether or not they were asked for.
_FAULTS = select.POLLERR | select.POLLHUP | select.POLLNVAL
READABLE, WRITABLE = select.POLLIN | _FAULTS, select.POLLOUT | _FAULTS


class Poll:
    def __init__(self) -> None:
        self._wanted: dict[int, int] = {}

    def register(self, fd: Any, eventmask: int = select.POLLIN | select.POLLPRI | select.POLLOUT, /) -> None:
        self._wanted[number_of(fd)] = eventmask

    def modify(self, fd: Any, eventmask: int, /) -> None:
        if number_of(fd) not in self._wanted:
            raise descriptors.error(errno.ENOENT)
        self.register(fd, eventmask)

    def unregister(self, fd: Any, /) -> None:
        del self._wanted[number_of(fd)]

    def poll(self, timeout: float | None = None, /) -> list[tuple[int, int]]:
        turns.wait_until(self._ready, None if timeout is None or timeout < 0 else timeout / 1000, True)
        return self._ready()

    def _ready(self) -> list[tuple[int, int]]:
        found = ((number, events(number, wanted | _FAULTS)) for number, wanted in self._wanted.items())
        return [each for each in found if each[1]]


def install() -> None:
    built_in.replace(select, select=_select, poll=Poll)
    module: Any = selectors
    module.PollSelector._selector_cls, module.SelectSelector._select = Poll, select.select
    resumable.prepare(Poll.poll, _select, module.PollSelector.select, module.SelectSelector.select)


def number_of(file: Any) -> int:
    if not (isinstance(file, int) or hasattr(file, "fileno")):
        raise TypeError(f"{type(file).__name__} is no descriptor, and has no fileno()")
    number: int = file if isinstance(file, int) else file.fileno()
    if number < 0:
        raise ValueError(f"{number} is no descriptor")
    return number


def events(number: int, wanted: int) -> int:
    """Those of `wanted` that hold now. Only a pipe and stdin ever make anyone wait."""
    target = descriptors.target(number)
    if isinstance(target, pipes.End):
        return target.events() & wanted
    try:
        if descriptors.real_number(number) == 0:
            return select.POLLIN if wanted & select.POLLIN and bells.is_stdin_ready() else 0
        os.fstat(number)
    except OSError:
        return select.POLLNVAL
    return (select.POLLIN | select.POLLOUT) & wanted


def _select(
    rlist: Iterable[Any], wlist: Iterable[Any], xlist: Iterable[Any], timeout: float | None = None, /
) -> tuple[list[Any], list[Any], list[Any]]:
    if timeout is not None and timeout < 0:
        raise ValueError("timeout must be non-negative")
    readers, writers = list(rlist), list(wlist)
    for file in (*readers, *writers, *xlist):
        os.fstat(number_of(file))

    def ready(files: list[Any], wanted: int) -> list[Any]:
        return [file for file in files if events(number_of(file), wanted)]

    turns.wait_until(lambda: ready(readers, READABLE) or ready(writers, WRITABLE), timeout, True)
    return ready(readers, READABLE), ready(writers, WRITABLE), []
