"""What is under `/dev`."""

import errno
import functools
import os
from collections.abc import Callable

from . import descriptors, streams


class Null(descriptors.Device):
    def __init__(self) -> None:
        super().__init__(lambda size: b"")


def _no_terminal() -> int:
    raise OSError(errno.ENXIO, "the sandbox has no terminal of its own; use sys.stdin", "/dev/tty")


def _device(source: Callable[[int], bytes]) -> Callable[[], int]:
    return lambda: descriptors.add(descriptors.Device(source))


def _stream(number: int) -> int:
    streams.flush()
    return descriptors.dup(number)


# Each gives a new descriptor.
OPENERS: dict[str, Callable[[], int]] = {
    "/dev/null": lambda: descriptors.add(Null()),
    "/dev/zero": _device(bytes),
    "/dev/random": _device(os.urandom),
    "/dev/urandom": _device(os.urandom),
    "/dev/stdin": functools.partial(_stream, 0),
    "/dev/stdout": functools.partial(_stream, 1),
    "/dev/stderr": functools.partial(_stream, 2),
    "/dev/tty": _no_terminal,
}
