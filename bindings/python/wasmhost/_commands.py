"""A session as agent frameworks expect a sandbox: separate commands, each with a time limit of its own."""

from __future__ import annotations

import threading

from ._reports import Step
from ._session import Session

_RETRY_SECONDS = 0.05
# An interrupt spares the shell's jobs. Their ids only grow, so the later ones are the command's own.
_MARK = "__mark=$(echo $BASHPID)"
_KILL_SINCE_MARK = "for __job in $(jobs -p); do ((__job < __mark)) || kill -KILL $__job; done"


class Commands:
    def __init__(self, session: Session) -> None:
        self._session = session
        # Without it, a command that still waits for its turn would interrupt the one that runs.
        self._turn = threading.Lock()

    def run(self, line: str, timeout: float | None, stop: threading.Event) -> Step:
        """Runs `line` in a subshell, and ends it, with its jobs, after `timeout` or once `stop` is set.

        If `stop` is set before its turn, this raises `InterruptedError` and nothing runs.
        """
        done = threading.Event()

        def watch() -> None:
            stop.wait(timeout)
            # An interrupt that comes before the step has begun is lost.
            while not done.is_set():
                self._session.interrupt()
                done.wait(_RETRY_SECONDS)

        with self._session._caller.awaited(), self._turn:
            if stop.is_set():
                raise InterruptedError("the command was called off before its turn")
            watcher = threading.Thread(target=watch, name="wasmhost-timeout", daemon=True)
            watcher.start()
            try:
                step = self._session.run(f"{_MARK}; ( {line} )", language="bash")
            finally:
                done.set()
                stop.set()
                watcher.join()
            if step.interrupted and not step.report:
                self._session.run(_KILL_SINCE_MARK, language="bash")
            return step


def how_it_was_cut(step: Step) -> str | None:
    """Why a command did not run to its end, in words for a model."""
    if report := step.report:
        return f"the sandbox has ended: {report.message or report.outcome}"
    if step.interrupted:
        return "the command ran out of time, and was interrupted"
    return step.error if step.exit_code is None else None
