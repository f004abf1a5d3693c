"""The standard streams.

A limit ends a session with no chance to flush, so output is written line by line. Each write is a record in
the audit log, so a script that prints a great deal gets whole buffers after its first lines.
"""

import contextlib
import io
import math
import signal
import sys
from typing import Any, cast

from . import bells, descriptors
from .file_objects import Stream

_EAGER_FLUSHES = 1000


class _Output(io.BufferedWriter):
    flushes = 0

    def flush(self) -> None:
        self.flushes += 1
        if (
            self.flushes <= _EAGER_FLUSHES
            or self.closed
            or descriptors.real_number(self.fileno()) not in (1, 2)
        ):
            super().flush()

    def write_at_once(self, data: Any) -> int:
        count = super().write(data)
        super().flush()
        return count


_outputs: list[io.TextIOWrapper] = []


class _Input(Stream):
    def readinto(self, buffer: Any) -> int | None:
        flush()
        while bells.needs_listening and descriptors.real_number(0) == 0 and not bells.is_stdin_ready():
            bells.listen(math.inf)
        return super().readinto(buffer)


_stdin: io.TextIOWrapper


def install() -> None:
    global _stdin
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    _stdin = io.TextIOWrapper(
        io.BufferedReader(_Input(0, "<stdin>", "rb"), 65536), "utf-8", "surrogateescape", "\n"
    )
    for number, name, errors in ((1, "<stdout>", "strict"), (2, "<stderr>", "backslashreplace")):
        _outputs.append(
            io.TextIOWrapper(_Output(Stream(number, name, "wb"), 16384), "utf-8", errors, line_buffering=True)
        )
    for stream, mode in zip((_stdin, *_outputs), "rww", strict=True):
        stream.mode = mode  # type: ignore[misc]
    # Now, because modules such as `logging` keep the stream that they find on import.
    connect()


def connect() -> None:
    for name, stream in zip(("stdin", "stdout", "stderr"), (_stdin, *_outputs), strict=True):
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def stop_buffering() -> None:
    for stream in _outputs:
        stream.reconfigure(write_through=True)
        buffer = cast(_Output, stream.buffer)
        vars(buffer).update(write=buffer.write_at_once)


def flush() -> None:
    """Called before the script waits for anything."""
    for stream in _outputs:
        # Each step comes here, and `contextlib.suppress` costs more than the flush.
        try:
            stream.flush()
            io.BufferedWriter.flush(stream.buffer)  # type: ignore[arg-type]
        except (OSError, ValueError):
            pass


def flush_stdout() -> None:
    """Unlike the others here, it raises if the output is lost."""
    if not _outputs[0].closed:
        io.BufferedWriter.flush(_outputs[0].buffer)  # type: ignore[arg-type]


def flush_fully() -> None:
    for stream in (sys.stdout, sys.stderr):
        # The script may have wrapped the buffer in a stream of its own.
        buffer = getattr(stream, "buffer", None)
        if isinstance(buffer, _Output):
            buffer.flushes = 0
        if stream is not _outputs[0] and stream is not _outputs[1]:
            with contextlib.suppress(Exception):
                stream.flush()
    flush()
