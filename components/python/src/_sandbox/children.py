"""Starting other processes, waiting for them and killing them."""

import contextlib
import errno
import functools
import os
import signal
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from componentize_py_types import Err
from wit_world.imports import processes

from . import bells, descriptors, devices, pipes, pumps, resumable, streams, turns
from .errnos import Errno

WNOHANG = 1
_HARMLESS = (0, signal.SIGCHLD, signal.SIGCONT, signal.SIGURG, signal.SIGWINCH)
_PAUSING = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)


class Child:
    def __init__(self, process: processes.Process, own_pumps: list[pumps.Pump], leads_group: bool) -> None:
        self.pid = process.id()
        # As `os.wait` gives it.
        self.status: int | None = None
        self.on_end: Callable[[], object] | None = None
        self._process, self._pumps, self._leads_group = process, own_pumps, leads_group
        self._bell = bells.Bell(process, self._end)

    def has_ended(self) -> bool:
        return self.status is not None

    def kill(self, number: int) -> None:
        if self.status is None:
            self._process.kill(number)

    def _end(self) -> None:
        status = self._process.wait()
        self._bell.close()
        self.status = status.value << 8 if isinstance(status, processes.Status_Exited) else status.value
        if self._leads_group:
            _leaders[self.pid] = self._process
        else:
            bells.drop(self._process)
        for pump in self._pumps:
            pump.catch_up()
        pipes.look_for_breaks()
        if self.on_end:
            self.on_end()


# Until they have been waited for.
_children: dict[int, Child] = {}
_reaped: set[int] = set()
# Those that have ended, and whose own children `killpg` can still reach.
_leaders: dict[int, processes.Process] = {}
# What `os.putenv` and `os.unsetenv` have done, which `os.environ` does not show.
exported: dict[Any, Any] = {}


def start(
    args: Sequence[Any],
    env: Mapping[Any, Any] | None = None,
    cwd: Any = None,
    numbers: Sequence[int] = (0, 1, 2),
    leads_group: bool = False,
) -> int:
    """`numbers` are the descriptors for its three streams. Returns its process id."""
    words, variables = _texts(args), _variables(env)
    (directory,) = _texts([os.path.abspath(os.fsdecode(cwd)) if cwd is not None else os.getcwd()])
    streams.flush()
    own_pumps: list[pumps.Pump] = []
    try:
        with contextlib.ExitStack() as lent:
            stdin = _input(numbers[0], own_pumps, lent)
            stdout = _output(numbers[1], own_pumps, lent)
            # Through one pipe, so that they stay in order.
            is_merged = _identity(numbers[1]) == _identity(numbers[2])
            stderr = stdout if is_merged else _output(numbers[2], own_pumps, lent)
            process = processes.spawn(words, variables, directory, stdin, stdout, stderr)
    except BaseException as error:
        for pump in own_pumps:
            pump.close()
        if isinstance(error, Err):
            raise _as_exception(error.value, args[0], cwd or directory) from None
        raise
    child = Child(process, own_pumps, leads_group)
    _children[child.pid] = child
    for pump in own_pumps:
        pump.catch_up()
    return child.pid


def await_end(pid: int, timeout: float | None) -> bool:
    """Returns false if the timeout passes first. It leaves the status to be taken."""
    child = _children.get(pid)
    if child and not turns.wait_until(child.has_ended, timeout, True):
        return False
    # A thread that reads its output would have done so by now.
    turns.run_ready()
    return True


def when_ended(pid: int, callback: Callable[[], object]) -> None:
    _children[pid].on_end = callback


def waitpid(pid: int, options: int, /) -> tuple[int, int]:
    def wanted() -> list[Child]:
        return [child for child in _children.values() if pid in (-1, 0) or child.pid == abs(pid)]

    def is_settled() -> bool:
        return not wanted() or any(child.has_ended() for child in wanted())

    if not options & WNOHANG:
        turns.wait_until(is_settled, None)
    elif not is_settled():
        bells.listen(0)
    if not wanted():
        raise descriptors.error(errno.ECHILD)
    for child in wanted():
        if child.status is not None:
            del _children[child.pid]
            _reaped.add(child.pid)
            return child.pid, child.status
    return 0, 0


def kill(pid: int, number: int, /) -> None:
    if not 0 <= number < signal.NSIG:
        raise descriptors.error(errno.EINVAL)
    if number in _PAUSING:
        raise OSError(errno.ENOTSUP, "the sandbox cannot pause a process; end it, and start another later")
    if pid < -1 and -pid in _leaders:
        if number not in _HARMLESS:
            _leaders[-pid].kill(number)
    elif pid == 0 or pid == os.getpid():
        _kill_self(number)
    elif (child := _known(-pid if pid < -1 else pid)) and number not in _HARMLESS:
        child.kill(number)


def killpg(group: int, number: int, /) -> None:
    kill(0 if group == os.getpid() else -group, number)


def getpgid(pid: int) -> int:
    """Every process leads a group: itself, and all that it has started."""
    return os.getpid() if pid in (0, os.getpid()) else _known(pid).pid


@functools.cache
def ids() -> tuple[int, int]:
    return processes.ids()


def _known(pid: int) -> Child:
    if pid in _children:
        return _children[pid]
    if pid in _reaped:
        raise descriptors.error(errno.ESRCH)
    raise OSError(errno.ENOTSUP, "in the sandbox a process knows only its own children; use their `Popen`")


def _kill_self(number: int) -> None:
    handler = signal.getsignal(number) if number else signal.SIG_IGN
    if callable(handler):
        signal.raise_signal(number)
    elif handler != signal.SIG_IGN and number not in _HARMLESS:
        os._exit(128 + number)


def _texts(values: Iterable[Any]) -> list[str]:
    texts = [os.fsdecode(value) for value in values]
    whole = "".join(texts)
    if "\0" in whole:
        raise ValueError("embedded null byte")
    try:
        whole.encode()
    except UnicodeEncodeError:
        raise ValueError(
            "in the sandbox, arguments and variables must be UTF-8; send bytes to stdin"
        ) from None
    return texts


def _variables(env: Mapping[Any, Any] | None) -> list[tuple[str, str]]:
    if env is None:
        changed = {os.fsdecode(name): value for name, value in exported.items()}
        env = {name: value for name, value in {**os.environ, **changed}.items() if value is not None}
    names = _texts(env.keys())
    if any("=" in name for name in names):
        raise ValueError("illegal environment variable name")
    return list(zip(names, _texts(env.values()), strict=True))


def _identity(number: int) -> descriptors.Target | int:
    """The C library's number, or else the target. A standard stream that is closed is taken for null."""
    try:
        real = descriptors.real_number(number)
        os.fstat(number)
    except OSError:
        if number > 2:
            raise
        return devices.Null()
    return descriptors.target(number) or number if real is None else real


def _input(number: int, own_pumps: list[pumps.Pump], lent: contextlib.ExitStack) -> processes.Input:
    match _identity(number):
        case 0:
            return processes.Input_Stdin()
        case devices.Null():
            return processes.Input_Null()
        case pipes.ReadEnd() as end:
            return processes.Input_Pipe(end.for_child())
    reader, writer = processes.pipe()
    own_pumps.append(pumps.Feeder(number, writer))
    return processes.Input_Pipe(lent.enter_context(reader))


def _output(number: int, own_pumps: list[pumps.Pump], lent: contextlib.ExitStack) -> processes.Output:
    match _identity(number):
        case 1:
            return processes.Output_Stdout()
        case 2:
            return processes.Output_Stderr()
        case devices.Null():
            return processes.Output_Null()
        case pipes.WriteEnd() as end:
            return processes.Output_Pipe(end.for_child())
    reader, writer = processes.pipe()
    own_pumps.append(pumps.Collector(number, reader))
    return processes.Output_Pipe(lent.enter_context(writer))


def _as_exception(failure: processes.Failure, program: Any, cwd: Any) -> OSError:
    """The host's own words are kept where they say more than the system's would."""
    message, name = failure.message, program
    match failure.cause:
        case processes.Cause.NOT_FOUND:
            number, is_plain = errno.ENOENT, "bad interpreter" not in message
        case processes.Cause.NO_DIRECTORY:
            number, is_plain, name = errno.ENOTDIR if os.path.isfile(cwd) else errno.ENOENT, True, cwd
        case processes.Cause.NOT_EXECUTABLE if message.endswith(("Permission denied", "Is a directory")):
            number, is_plain = errno.EACCES, True
        case processes.Cause.NOT_EXECUTABLE:
            number, is_plain = errno.E2BIG if message.startswith("Argument list") else errno.ENOEXEC, False
        case _:
            return OSError(errno.ENOTSUP, message)
    return OSError(Errno(number), os.strerror(number) if is_plain else message, name)


resumable.prepare(await_end, waitpid)
