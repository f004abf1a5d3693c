"""The host, and functions that use one which the whole process shares."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import json
import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._callbacks import Approver, TokenProvider
from ._jobs import Caller, settle, wait
from ._native import Program
from ._options import (
    Defaults,
    DescribeOptions,
    Language,
    PolicyLike,
    ProgramLike,
    RunOptions,
    SessionOptions,
    to_native,
    to_policy,
    to_source,
    to_strings,
    to_tools,
)
from ._reports import Check, Function, Report, read_check, read_report
from ._session import AsyncSession, Opener, Session
from ._tools import ToolLike

if TYPE_CHECKING:
    from typing_extensions import Unpack

# Longer than a revocation may take.
_EXIT_SECONDS = 35


class Host:
    """Loads programs and runs them, from any number of threads and tasks. Make one for each process.

    Logs, keys and compiled code go under `home`: by default `$WASMHOST_HOME`, or the platform's directories.
    `proxy` overrides the environment's, and "" means none. With `isolation`, or `$WASMHOST_ISOLATION`, each
    guest runs in a confined process, and a session that lacks a protection named in `require` is refused.
    So is a policy that grants more than `ceiling`, or than the file that `$WASMHOST_CEILING` names.
    """

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        *,
        tools: Iterable[ToolLike] = (),
        approver: Approver | Literal["terminal"] | None = None,
        token_providers: Iterable[TokenProvider] = (),
        proxy: str | None = None,
        root_certificates: Sequence[str | os.PathLike[str]] = (),
        runtimes: str | os.PathLike[str] | None = None,
        isolation: Literal["off", "auto", "required", "gvisor", "microvm"] | None = None,
        require: Iterable[str] = (),
        ceiling: PolicyLike = None,
    ) -> None:
        self._native = _native.Host(
            home,
            runtimes or None,
            proxy,
            root_certificates,
            isolation,
            to_strings("require", require),
            None if ceiling is None else to_policy(ceiling),
        )
        self._defaults = Defaults(to_tools(tools), approver, list(token_providers))
        _hosts.add(self)

    def run(self, program: ProgramLike, policy: PolicyLike = None, **options: Unpack[RunOptions]) -> Report:
        """Runs `program` in a fresh sandbox: source as a str, or a `Path`, WebAssembly bytes or a `Program`.

        `policy` is a path, a dict or a `Policy`, and by default grants nothing. An exception means that
        nothing ran; after that there is always a report. Ctrl-C stops the guest and applies nothing.
        """
        return read_report(wait(self._start(program, policy, options, None)))

    async def arun(
        self, program: ProgramLike, policy: PolicyLike = None, **options: Unpack[RunOptions]
    ) -> Report:
        """As `run`. Cancelling it stops the guest and applies nothing."""
        return read_report(await settle(self._start(program, policy, options, asyncio.get_running_loop())))

    def session(self, policy: PolicyLike = None, **options: Unpack[SessionOptions]) -> Session:
        """Opens a session of several steps."""
        return Session(self._opener(policy, options), self)

    def asession(self, policy: PolicyLike = None, **options: Unpack[SessionOptions]) -> AsyncSession:
        """As `session`, for `async with`."""
        return AsyncSession(self._opener(policy, options), self)

    def resume(self, session: str, policy: PolicyLike, **options: Unpack[SessionOptions]) -> Session:
        """Opens one with the variables, staged files and labels that `session` had after its last whole step.

        That must have been recorded, and its host may have been killed since. Of its policy, only the limits
        may differ. See `Session.fork`.
        """
        return Session(self._opener(policy, options), self, session)

    def aresume(self, session: str, policy: PolicyLike, **options: Unpack[SessionOptions]) -> AsyncSession:
        """As `resume`, for `async with`."""
        return AsyncSession(self._opener(policy, options), self, session)

    def load(self, program: ProgramLike, *, language: Language = "python") -> Program:
        """Compiles once what is to run many times."""
        loaded: Program = wait(self._native.load(to_source(program, language)))
        return loaded

    def load_bytes(self, name: str, content: bytes) -> Program:
        """As `load`, for a file's content. Its `name` says whether it is a script."""
        loaded: Program = wait(self._native.load((name, content)))
        return loaded

    async def aload(self, program: ProgramLike, *, language: Language = "python") -> Program:
        """As `load`."""
        loaded: Program = await settle(self._native.load(to_source(program, language)))
        return loaded

    def functions(self, program: ProgramLike) -> list[Function]:
        """What `call` can call in a component."""
        return [
            Function(**each)
            for each in json.loads(wait(self._native.functions(to_source(program, "python"))))
        ]

    def check(self, policy: PolicyLike, program: ProgramLike | None = None) -> Check:
        """What `policy` grants, and what is risky. No guest runs, but its MCP servers are asked."""
        source = None if program is None else to_source(program, "python")
        return read_check(wait(self._native.check(source, to_policy(policy))))

    def describe(self, policy: PolicyLike, **options: Unpack[DescribeOptions]) -> str:
        """What `policy` grants, in words for a model, with the shell's commands and each tool's signature.

        It starts or reaches the policy's MCP servers, and raises if one fails.
        """
        text: str = json.loads(wait(self._describe(policy, options, None)))
        return text

    async def adescribe(self, policy: PolicyLike, **options: Unpack[DescribeOptions]) -> str:
        """As `describe`."""
        text: str = json.loads(await settle(self._describe(policy, options, asyncio.get_running_loop())))
        return text

    def build_packages(self, policy: PolicyLike) -> None:
        """Fetches the packages that `policy` declares, and builds those that have native code.

        A session never builds. The first build of numpy or its like takes many minutes.
        """
        wait(self._native.build_packages(to_policy(policy)))

    def diff(self, session: str) -> bytes:
        """A session's file changes, as a patch that `git apply` accepts."""
        patch: bytes = wait(self._native.diff(session))
        return patch

    def apply(self, session: str, *, only: Sequence[str] | None = None) -> None:
        """Applies held changes: all or none. `only` takes those at some paths, and holds the rest."""
        wait(self._native.apply(session, only))

    def commit_to_branch(
        self, session: str, branch: str, *, message: str | None = None, only: Sequence[str] | None = None
    ) -> str:
        """Commits held changes to a new branch, leaves the checkout alone, and returns the commit's id."""
        commit: bytes = wait(self._native.commit_to_branch(session, branch, message, only))
        return commit.decode()

    def discard(self, session: str) -> None:
        """Deletes held changes."""
        wait(self._native.discard(session))

    def verify_token(self, jwt: str, audience: str) -> dict[str, Any]:
        """The claims of a minted token. Raises unless it is active."""
        claims: dict[str, Any] = json.loads(self._native.verify_token(jwt, audience))
        return claims

    @property
    def audit_key(self) -> str:
        """The public key that verifies this host's logs, as PEM."""
        return self._native.audit_key()

    def close(self) -> None:
        """Cancels every session, now and later, and waits until each has revoked its tokens and sealed its
        log.
        """
        wait(self._native.close())

    def __enter__(self) -> Host:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(
        self,
        program: ProgramLike,
        policy: PolicyLike,
        options: RunOptions,
        loop: asyncio.AbstractEventLoop | None,
    ) -> _native.Job:
        native = to_native(policy, options, RunOptions, self._defaults, Caller(loop))
        return self._native.run(to_source(program, options.get("language", "python")), native)

    def _describe(
        self, policy: PolicyLike, options: DescribeOptions, loop: asyncio.AbstractEventLoop | None
    ) -> _native.Job:
        native = to_native(policy, options, DescribeOptions, self._defaults, Caller(loop))
        return self._native.describe(native["policy"], native["tools"], native["token_providers"])

    def _opener(self, policy: PolicyLike, options: SessionOptions) -> Opener:
        # A fork uses them again.
        kept = {
            name: list(value) if isinstance(value, Iterator) else value for name, value in options.items()
        }

        def open_one(
            loop: asyncio.AbstractEventLoop | None, origin: str | None
        ) -> tuple[_native.Job, Caller]:
            nonlocal policy
            policy, caller = to_policy(policy), Caller(loop, owns_callbacks=True)
            native = to_native(policy, kept, SessionOptions, self._defaults, caller)
            return self._native.open((options.get("language", "python"), None), native, origin), caller

        return open_one


_hosts: weakref.WeakSet[Host] = weakref.WeakSet()
_default: Host | None = None
_making_default = threading.Lock()


def default_host() -> Host:
    """The host of `run`, `arun`, `session`, `asession` and `describe`."""
    global _default
    with _making_default:
        _default = _default or Host()
        return _default


def run(program: ProgramLike, policy: PolicyLike = None, **options: Unpack[RunOptions]) -> Report:
    """Runs `program` in a fresh sandbox. See `Host.run`."""
    return default_host().run(program, policy, **options)


async def arun(program: ProgramLike, policy: PolicyLike = None, **options: Unpack[RunOptions]) -> Report:
    """See `Host.arun`."""
    return await default_host().arun(program, policy, **options)


def session(policy: PolicyLike = None, **options: Unpack[SessionOptions]) -> Session:
    """Opens a session of several steps. See `Session`."""
    return default_host().session(policy, **options)


def asession(policy: PolicyLike = None, **options: Unpack[SessionOptions]) -> AsyncSession:
    """See `AsyncSession`."""
    return default_host().asession(policy, **options)


def describe(policy: PolicyLike, **options: Unpack[DescribeOptions]) -> str:
    """What `policy` grants, in words for a model. See `Host.describe`."""
    return default_host().describe(policy, **options)


def verify_log(path: str | os.PathLike[str], key: str | None = None) -> int:
    """Raises unless the log is whole and unaltered, and returns its number of records.

    `key` is the `audit_key` of the host that wrote it: by default, the default host's.
    """
    return _native.Host.verify_log(path, key or default_host().audit_key)


_native.installed_as(_native.__file__)


@atexit.register
def _close_all() -> None:
    # A forked child has none of its parent's sessions to close.
    with contextlib.suppress(RuntimeError):
        for job in [host._native.close() for host in list(_hosts)]:
            job.wait(_EXIT_SECONDS)
