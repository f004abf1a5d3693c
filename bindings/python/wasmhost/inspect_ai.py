"""A sandbox for Inspect, which finds it by its entry point. Install the extra `inspect`.

```python
Task(dataset, solver, sandbox=("wasmhost", "task.toml"))
```
"""

from __future__ import annotations

import contextlib
import errno
import posixpath
import shlex
import threading
import uuid
from collections.abc import Iterator
from typing import Literal, overload

from ._commands import Commands, how_it_was_cut
from ._errors import Error, missing_extra
from ._host import default_host
from ._reports import Step
from ._session import Session

try:
    import anyio
    from anyio.to_thread import run_sync
    from inspect_ai.util import (
        ExecResult,
        OutputLimitExceededError,
        SandboxEnvironment,
        SandboxEnvironmentConfigType,
        SandboxEnvironmentLimits,
        SandboxTimeoutError,
        SandboxUnavailableError,
        SandboxUserUnsupportedError,
        sandboxenv,
    )
except ImportError as error:
    raise missing_extra(__name__, "inspect") from error

__all__ = ["WasmhostSandboxEnvironment"]

_CANNOT_EXECUTE = 126


@sandboxenv(name="wasmhost")
class WasmhostSandboxEnvironment(SandboxEnvironment):
    """One session for each sample, under the policy whose path is the sandbox's config.

    A sample's changes are discarded, so that each starts from the same files.
    """

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self._commands = Commands(session)
        # With no grant the shell starts in `/`, where a sample's files could not be written.
        start = session.run('[ "$PWD" != / ] || cd; pwd', language="bash")
        self.directory = _result(start, "pwd").stdout.removesuffix("\n")

    @classmethod
    def config_files(cls) -> list[str]:
        return ["wasmhost.toml"]

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        if not isinstance(config, str | None):
            raise TypeError(
                f"the config of a wasmhost sandbox is a policy's path, not {type(config).__name__}"
            )
        trigger = f"inspect: {task_name}"
        opened = await run_sync(lambda: cls(default_host().session(config, language="bash", trigger=trigger)))
        return {"default": opened}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        with anyio.CancelScope(shield=True):
            for environment in environments.values():
                await run_sync(environment.as_type(cls).session.cancel)

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        """Cancelling it interrupts the command and keeps the session, which a scorer may still need."""
        _check_user(user)
        line, stop = _line(cmd, self._resolve(cwd or "."), env or {}), threading.Event()
        try:
            with _while_it_lives():
                step = await run_sync(self._run, line, input, timeout, stop, abandon_on_cancel=True)
        finally:
            stop.set()
        return _result(step, cmd[0])

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        _check_user(user)
        with _while_it_lives():
            await run_sync(self.session.write_file, self._resolve(file), contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        _check_user(user)
        too_large = OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        try:
            with _while_it_lives():
                content = await run_sync(self.session.read_file, self._resolve(file))
        except OSError as error:
            if error.errno == errno.EFBIG:
                raise too_large from error
            raise
        if len(content) > SandboxEnvironmentLimits.MAX_READ_FILE_SIZE:
            raise too_large
        return content.decode() if text else content

    def _resolve(self, path: str) -> str:
        return posixpath.join(self.directory, path)

    def _run(self, line: str, input: str | bytes | None, timeout: int | None, stop: threading.Event) -> Step:
        # A step has no stdin.
        if input:
            path = f"/tmp/.stdin-{uuid.uuid4().hex}"
            self.session.write_file(path, input)
            line = f"exec < {path}; rm {path}; {line}"
        return self._commands.run(line, timeout, stop)


@contextlib.contextmanager
def _while_it_lives() -> Iterator[None]:
    try:
        yield
    except Error as error:
        if error.kind == "ended":
            raise SandboxUnavailableError(str(error)) from error
        raise


def _check_user(user: str | None) -> None:
    if user not in (None, "guest"):
        raise SandboxUserUnsupportedError(f"a wasmhost sandbox has only the user 'guest', and not {user!r}")


def _line(cmd: list[str], cwd: str, env: dict[str, str]) -> str:
    if not cmd:
        raise ValueError("cmd is empty")
    exports = [["export", f"{name}={value}"] for name, value in env.items()]
    return " && ".join(map(shlex.join, [["cd", cwd], *exports, ["exec", *cmd]]))


def _result(step: Step, program: str) -> ExecResult[str]:
    if cut := how_it_was_cut(step):
        if step.interrupted and not step.report:
            raise SandboxTimeoutError(cut, step.stdout + step.stderr, reason="command")
        raise SandboxUnavailableError(cut)
    limit, status = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE, step.exit_code or 0
    for stream in (step.stdout_bytes, step.stderr_bytes):
        if len(stream) > limit:
            tail = stream[-limit:].decode(errors="replace")
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR, tail)
    if status == _CANNOT_EXECUTE and f": {program}: Permission denied" in step.stderr:
        raise PermissionError(errno.EACCES, "Permission denied", program)
    return ExecResult(status == 0, status, step.stdout, step.stderr)
