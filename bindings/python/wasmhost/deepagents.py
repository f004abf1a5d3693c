"""A session as a sandbox backend of Deep Agents. Install the extra `deepagents`.

```python
with wasmhost.session("task.toml", language="bash") as session:
    agent = create_deep_agent(model, backend=WasmhostSandbox(session).with_artifacts())
```
"""

from __future__ import annotations

import asyncio
import errno
import shlex
import threading

from ._commands import Commands, how_it_was_cut
from ._errors import FileError, missing_extra
from ._session import Session

try:
    from deepagents.backends import CompositeBackend
    from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
    from deepagents.backends.sandbox import BaseSandbox
except ImportError as error:
    raise missing_extra(__name__, "deepagents") from error

__all__ = ["WasmhostSandbox"]

# As `timeout` exits.
_TIMED_OUT = 124
_FAILURES: dict[int | None, str] = {
    errno.ENOENT: "file_not_found",
    errno.EACCES: "permission_denied",
    errno.EISDIR: "is_directory",
    errno.ENOTDIR: "invalid_path",
    errno.EINVAL: "invalid_path",
}


class WasmhostSandbox(BaseSandbox):
    """Runs an agent's commands and file tools in `session`, which stays yours to close.

    Each command has a fresh subshell, and they run one at a time. Once the session has ended, every call
    raises `wasmhost.Error`.
    """

    def __init__(self, session: Session) -> None:
        if not isinstance(session, Session):
            raise TypeError(f"it takes what wasmhost.session() returns, not {type(session).__name__}")
        self.session = session
        self._commands = Commands(session)

    @property
    def id(self) -> str:
        return self.session.id

    def with_artifacts(self, directory: str = "/tmp") -> CompositeBackend:
        """Has Deep Agents keep long results and old messages in `directory`. It would try `/`, and fail."""
        return CompositeBackend(default=self, routes={}, artifacts_root=directory)

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return self._execute(command, timeout, threading.Event())

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Cancelling it interrupts the command, and keeps the session."""
        stop = threading.Event()
        try:
            return await asyncio.to_thread(self._execute, command, timeout, stop)
        finally:
            stop.set()

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _execute(self, command: str, timeout: int | None, stop: threading.Event) -> ExecuteResponse:
        step = self._commands.run(f"eval {shlex.quote(command)} 2>&1", timeout or None, stop)
        output = step.stdout + step.stderr
        if cut := how_it_was_cut(step):
            return ExecuteResponse(f"{output}\n[{cut}]".lstrip("\n"), 1 if step.report else _TIMED_OUT)
        return ExecuteResponse(output, step.exit_code)

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if not path.startswith("/"):
            return FileUploadResponse(path, error="invalid_path")
        try:
            self.session.write_file(path, content)
        except FileError as error:
            return FileUploadResponse(path, error=_failure(error))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        if not path.startswith("/"):
            return FileDownloadResponse(path, error="invalid_path")
        try:
            return FileDownloadResponse(path, self.session.read_file(path))
        except FileError as error:
            return FileDownloadResponse(path, error=_failure(error))


def _failure(error: FileError) -> str:
    return _FAILURES.get(error.errno, str(error))
