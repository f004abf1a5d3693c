"""Lets a thread give way in the methods of a pipe's file object, which are in C and so have no twins.

The method is called on a pipe that seems to end where it would wait. That loses nothing, so the thread can
wait outside it, and call it again for the rest.
"""

import functools
import io
from collections.abc import Callable, Iterator
from typing import Any

from . import descriptors, pipes, resumable, turns
from .file_objects import SeekableStream

# In any other, a pause could fall inside a character.
_ENCODINGS = {"utf8", "ascii", "latin1", "iso88591"}


def install() -> None:
    for kind in (io.BufferedReader, io.BufferedWriter, io.TextIOWrapper, SeekableStream):
        resumable.method_twins[kind] = _twin_of
        resumable.loop_twins[kind] = _loop_over
    resumable.adopt(_read, _read_lines, _write)


def _end_of(file: Any) -> descriptors.Target | None:
    try:
        end = descriptors.target(file.fileno())
    except (OSError, ValueError, AttributeError):
        return None
    if isinstance(end, pipes.End) and end.is_blocking:
        encoding = getattr(file, "encoding", "ascii").lower().replace("-", "").replace("_", "")
        return end if encoding in _ENCODINGS else None
    return None


def _twin_of(method: Any) -> Any:
    match _end_of(method.__self__), method.__name__:
        case pipes.ReadEnd() as end, "read" | "read1" | "readline":
            return functools.partial(_read, end, method)
        case pipes.ReadEnd() as end, "readlines":
            return functools.partial(_read_lines, end, method.__self__)
        case pipes.WriteEnd() as end, "write" | "writelines" | "flush":
            return functools.partial(_write, end, method)
    return method


def _loop_over(file: Any) -> Any:
    end = _end_of(file)
    return _lines(end, file) if isinstance(end, pipes.ReadEnd) else file


async def _read(end: pipes.ReadEnd, method: Any, size: int | None = -1, /) -> Any:
    parts, left = [], -1 if size is None else size
    while True:
        end.is_hurried, end.has_run_dry = True, False
        end.holds_text = isinstance(method.__self__, io.TextIOWrapper)
        try:
            part = method(left)
        finally:
            end.is_hurried = False
        parts.append(part)
        if not end.has_run_dry:
            return part[:0].join(parts)
        left -= len(part) if left > 0 else 0
        await turns.suspend_until(functools.partial(end.has_more_than, end.unread_bytes()), None)


async def _read_lines(end: pipes.ReadEnd, file: Any, hint: int | None = -1, /) -> list[Any]:
    lines, size = [], 0
    while not 0 < (hint or 0) <= size and (line := await _read(end, file.readline)):
        lines.append(line)
        size += len(line)
    return lines


def _lines(end: pipes.ReadEnd, file: Any) -> Iterator[Any]:
    while line := (yield from resumable.in_loop(_read(end, file.readline))):
        yield line


async def _write(end: pipes.WriteEnd, method: Callable[..., Any], *args: Any) -> Any:
    result = method(*args)
    await turns.suspend_until(end.is_sent, None)
    return result
