"""`subprocess`. `Popen` is the library's own, but for how it starts a child and waits for it."""

import errno
import os
import subprocess
import sys
from typing import Any

from . import children, pipes, resumable

_CAN_WAIT = "call check_call check_output run getoutput getstatusoutput"
_METHODS_THAT_CAN_WAIT = "__exit__ communicate wait _communicate _stdin_write _wait"


def install() -> None:
    module: Any = subprocess
    module._can_fork_exec, module._PIPE_BUF = True, pipes.CHUNK_BYTES
    for name in ("waitpid", "waitstatus_to_exitcode", "WIFSTOPPED", "WSTOPSIG", "WNOHANG"):
        setattr(module._del_safe, name, getattr(os, name))
    module.Popen._execute_child, module.Popen._wait = _execute_child, _wait
    resumable.prepare(*(getattr(module, name) for name in _CAN_WAIT.split()))
    resumable.prepare(*(getattr(module.Popen, name) for name in _METHODS_THAT_CAN_WAIT.split()))


def _execute_child(
    self: Any,
    args: Any,
    executable: Any,
    preexec_fn: object,
    close_fds: bool,
    pass_fds: Any,
    cwd: Any,
    env: Any,
    startupinfo: object,
    creationflags: int,
    shell: bool,
    *rest: Any,
) -> None:
    *ends, _, _, _, _, umask, start_new_session, process_group = rest
    starts_group = preexec_fn in (os.setsid, os.setpgrp)
    for name, is_asked, advice in (
        ("preexec_fn", preexec_fn and not starts_group, "use cwd and env, or do it in the child"),
        ("pass_fds", set(pass_fds) - {0, 1, 2}, "use its stdin and stdout, or a file"),
        ("umask", umask >= 0, "set the modes of its files with os.chmod"),
        ("process_group", process_group > 0, "use 0, for a group of its own"),
    ):
        if is_asked:
            raise OSError(errno.ENOTSUP, f"the sandbox cannot start a process with {name}; {advice}")
    if shell and isinstance(args, os.PathLike):
        raise TypeError("a path cannot be a shell's command line; pass a string")
    words = [args] if isinstance(args, str | bytes | os.PathLike) else list(args)
    if shell:
        words[:0] = executable or "/bin/sh", "-c"
    program = words[0] if executable is None else executable
    sys.audit("subprocess.Popen", program, words, cwd, env)
    own = (ends[0], ends[3], ends[5])
    self.pid = children.start(
        [program, *words[1:]],
        env,
        cwd,
        [inherited if number == -1 else number for inherited, number in enumerate(own)],
        leads_group=starts_group or start_new_session or process_group == 0,
    )
    self._child_created = True
    self._close_pipe_fds(*ends)


def _wait(self: Any, timeout: float | None) -> int:
    if self.returncode is None:
        if not children.await_end(self.pid, timeout):
            raise subprocess.TimeoutExpired(self.args, timeout or 0)
        self._internal_poll()
    return int(self.returncode)
