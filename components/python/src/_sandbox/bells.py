"""The one place that waits for the host.

Whatever the script is waiting for, it listens for every bell that is armed. So children's streams keep
moving, and the host's interrupt, which ends only a poll, always gets through.
"""

import math
import select
import time
from collections.abc import Callable
from typing import Any, Protocol

from wit_world.imports import host, poll

# Only the C library can poll stdin, and it can poll nothing else, so the two take turns this often.
_STDIN_TURN_SECONDS = 0.02
_LONGEST_SECONDS = 1e6


class Source(Protocol):
    def subscribe(self) -> poll.Pollable: ...


class Bell:
    """Rings once `source` is ready, and then stays rung until it is armed again. Close it before `source`."""

    def __init__(self, source: Source, on_ring: Callable[[], object] | None = None) -> None:
        pollable: Any = source.subscribe()
        # To drop a source before its pollable is a trap, whether by the collector or at exit.
        pollable.source = source
        for resource in (pollable, source):
            vars(resource)["finalizer"].atexit = False
        self.pollable: poll.Pollable = pollable
        self.on_ring = on_ring
        self.arm()

    def arm(self) -> None:
        _armed[self] = None

    def has_rung(self) -> bool:
        return self not in _armed

    def close(self) -> None:
        _armed.pop(self, None)
        self.on_ring = None
        drop(self.pollable)

    def __enter__(self) -> "Bell":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


_armed: dict[Bell, None] = {}
# Whatever cannot wait while the script blocks in some other call of the host's.
needs_listening: set[object] = set()
_wants_stdin = False
_sleep = time.sleep
_stdin = select.poll()
_stdin.register(0, select.POLLIN)


def drop(resource: Any) -> None:
    resource.__exit__(None, None, None)


def can_ring() -> bool:
    return bool(_armed) or _wants_stdin


def is_stdin_ready() -> bool:
    """If it is not, the next `listen` ends once it is."""
    global _wants_stdin
    _wants_stdin = not _stdin.poll(0)
    return not _wants_stdin


def listen(seconds: float) -> None:
    """Waits for a bell, for at most `seconds`. It can end early with none."""
    global _wants_stdin
    wants_stdin, _wants_stdin = _wants_stdin, False
    if _armed:
        _ring(min(seconds, _STDIN_TURN_SECONDS) if wants_stdin else seconds)
    elif wants_stdin:
        _stdin.poll(min(max(seconds, 0), _LONGEST_SECONDS) * 1000)
    elif seconds > 0:
        _sleep(seconds)


def _ring(seconds: float) -> None:
    bells = list(_armed)
    pollables = [bell.pollable for bell in bells]
    if seconds == math.inf:
        places = poll.poll(pollables)
    else:
        with host.timer(int(min(max(seconds, 0), _LONGEST_SECONDS) * 1e9)) as timer:
            places = poll.poll([*pollables, timer])
    for bell in (bells[place] for place in sorted(places) if place < len(bells)):
        # An earlier one may have closed it.
        if bell in _armed:
            del _armed[bell]
            if bell.on_ring:
                bell.on_ring()
