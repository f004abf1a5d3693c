"""The standard streams.

A limit ends a session with no chance to flush, so output is written line by line. Each write is a record in
the audit log, so a script that prints a great deal gets whole buffers after its first lines.
"""

import contextlib
import io
import os
import sys
from typing import Any

_EAGER_FLUSHES = 1000


class _Output(io.BufferedWriter):
    flushes = 0

    def flush(self) -> None:
        self.flushes += 1
        if self.flushes <= _EAGER_FLUSHES or self.closed:
            super().flush()


_outputs: list[io.TextIOWrapper] = []


class _Descriptor(io.RawIOBase):
    """Unlike a `FileIO`, it can be made before the stream exists."""

    def __init__(self, number: int, name: str) -> None:
        self._number, self.name, self.mode = number, name, "wb" if number else "rb"

    def fileno(self) -> int:
        return self._number

    def isatty(self) -> bool:
        return os.isatty(self._number)

    def readable(self) -> bool:
        return self._number == 0

    def writable(self) -> bool:
        return self._number != 0

    def readinto(self, buffer: Any) -> int:
        flush()
        data = os.read(0, len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def write(self, data: Any) -> int:
        return os.write(self._number, data)


_stdin: io.TextIOWrapper


def install() -> None:
    global _stdin
    _stdin = io.TextIOWrapper(
        io.BufferedReader(_Descriptor(0, "<stdin>"), 65536), "utf-8", "surrogateescape", "\n"
    )
    for number, name, errors in ((1, "<stdout>", "strict"), (2, "<stderr>", "backslashreplace")):
        _outputs.append(
            io.TextIOWrapper(_Output(_Descriptor(number, name), 16384), "utf-8", errors, line_buffering=True)
        )
    for stream, mode in zip((_stdin, *_outputs), "rww", strict=True):
        stream.mode = mode  # type: ignore[misc]
    # Now, because modules such as `logging` keep the stream that they find on import.
    connect()


def connect() -> None:
    for name, stream in zip(("stdin", "stdout", "stderr"), (_stdin, *_outputs), strict=True):
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def flush() -> None:
    """Called before the script waits for anything."""
    for stream in _outputs:
        # Each step comes here, and `contextlib.suppress` costs more than the flush.
        try:
            stream.flush()
            io.BufferedWriter.flush(stream.buffer)  # type: ignore[arg-type]
        except (OSError, ValueError):
            pass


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
