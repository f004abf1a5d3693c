"""Files as a child's streams. The host connects it only to pipes, so this script copies whenever it waits."""

import contextlib
import os
import sys

from wit_world.imports import processes

from . import bells, descriptors, modes
from .pipes import CHUNK_BYTES

_running: dict["Pump", None] = {}
# Each is a program that takes over from a pump, given its file's path and position.
_FEEDER = """import shutil, sys
with open(sys.argv[1], "rb") as file:
    file.seek(int(sys.argv[2]))
    shutil.copyfileobj(file, sys.stdout.buffer)"""
_COLLECTOR = """import sys
with open(sys.argv[1], "ab", 0) as file:
    while data := sys.stdin.buffer.read1():
        file.write(data)"""


class Pump:
    """It has its own duplicate of the descriptor, as a child would."""

    def __init__(self, number: int, end: processes.Reader | processes.Writer) -> None:
        self._number, self._end = descriptors.dup(number), end
        self._bell = bells.Bell(end, self._turn)
        _running[self] = None
        bells.needs_listening.add(self)

    def catch_up(self) -> None:
        """Moves all that can be moved without waiting."""
        while self in _running and self._turn():
            pass

    def close(self) -> None:
        if self in _running:
            del _running[self]
            bells.needs_listening.discard(self)
            self._bell.close()
            bells.drop(self._end)
            descriptors.close(self._number)

    def _turn(self) -> bool:
        self._bell.arm()
        try:
            return self._move()
        except OSError as error:
            self.close()
            _warn(f"a child's stream was closed, since its file failed: {error}")
            return False

    def _move(self) -> bool:
        """Returns whether there may be more."""
        raise NotImplementedError

    def _hand_over(self, path: str | None) -> None:
        raise NotImplementedError


class Feeder(Pump):
    def __init__(self, number: int, writer: processes.Writer) -> None:
        super().__init__(number, writer)
        self._writer, self._chunk = writer, b""

    def _move(self) -> bool:
        self._chunk = self._chunk or os.read(self._number, CHUNK_BYTES)
        written = self._writer.write(self._chunk) if self._chunk else processes.Written.CLOSED
        if written is processes.Written.CLOSED:
            self.close()
        elif written is processes.Written.ALL:
            self._chunk = b""
        return written is processes.Written.ALL

    def _hand_over(self, path: str | None) -> None:
        if not path:
            _warn("a child's input was cut short, since its file has no name and its parent has ended")
            return
        position = os.lseek(self._number, 0, os.SEEK_CUR) - len(self._chunk)
        _start(_FEEDER, [path, str(position)], processes.Input_Null(), processes.Output_Pipe(self._writer))


class Collector(Pump):
    def __init__(self, number: int, reader: processes.Reader) -> None:
        super().__init__(number, reader)
        self._reader = reader

    def _move(self) -> bool:
        data = self._reader.read()
        if data is None:
            self.close()
        view = memoryview(data or b"")
        while view:
            view = view[os.write(self._number, view) :]
        return bool(data)

    def _hand_over(self, path: str | None) -> None:
        _start(_COLLECTOR, [path or os.devnull], processes.Input_Pipe(self._reader), processes.Output_Null())


def catch_up() -> None:
    for pump in list(_running):
        pump.catch_up()


def hand_over() -> None:
    """At exit, so that a child that lives on keeps its files."""
    if not _running:
        return
    catch_up()
    # When the session's own program ends, every process does.
    while _running and os.getppid():
        with contextlib.closing(next(iter(_running))) as pump:
            pump._hand_over(modes.locate(pump._number, None))


def _warn(message: str) -> None:
    with contextlib.suppress(OSError, ValueError):
        print(f"warning: {message}", file=sys.stderr)


def _start(program: str, args: list[str], stdin: processes.Input, stdout: processes.Output) -> None:
    command = [sys.executable, "-I", "-c", program, *args]
    bells.drop(processes.spawn(command, [], "/", stdin, stdout, processes.Output_Null()))
