"""Many tasks over a Ray cluster, with one `Host` for each worker. Install the extra `ray`.

```python
results = wasmhost.ray.map(sources, policy={"limits": {"timeout": "10s"}}, logs="./logs")
```
"""

from __future__ import annotations

import dataclasses
import json
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ._errors import Error, missing_extra
from ._host import Host, verify_log
from ._native import Policy
from ._options import Language, PolicyLike, to_policy
from ._reports import Report

try:
    import ray
    from tqdm.auto import tqdm
except ImportError as error:
    raise missing_extra(__name__, "ray") from error

__all__ = ["Result", "Task", "map", "stream"]

_MAX_FAILED_STARTS = 3
# A token that is being issued has 30 seconds for that, and 30 more to be revoked.
_CLOSING_SECONDS = 90


@dataclasses.dataclass(frozen=True)
class Task:
    """One run. A `Path` is read here and sent along, but the paths in a policy are those of the worker's
    machine.

    `retries` is how often it may run again after its worker has died. Raise it only if running twice does no
    harm.
    """

    program: str | bytes | os.PathLike[str]
    _: dataclasses.KW_ONLY
    policy: PolicyLike = None
    language: Language = "python"
    args: Sequence[str] = ()
    stdin: str | bytes = b""
    call: str | None = None
    input: Mapping[str, Any] | None = None
    trigger: str | None = None
    labels: Sequence[str] = ()
    retries: int = 0


@dataclasses.dataclass(frozen=True)
class Result:
    """What became of the task at `index`. It has a `report`, or else an `error`.

    `lost` says that its worker died while it had the task, which may have done anything that its policy
    allows. `key` is the `audit_key` of the worker, and `report.audit` is the copy of its log on this machine.
    """

    index: int
    report: Report | None = None
    error: str | None = None
    lost: bool = False
    attempts: int = 1
    key: str | None = None

    def verify(self) -> int:
        """Raises unless its log is as the worker sealed it, and returns the number of records."""
        if not self.report:
            raise Error(f"task {self.index} has no log: {self.error}", "unsealed")
        return verify_log(self.report.audit, self.key)


def map(
    tasks: Iterable[Task | str],
    policy: PolicyLike = None,
    *,
    logs: str | os.PathLike[str],
    workers: int | None = None,
    make_host: Callable[[], Host] = Host,
    progress: bool = True,
) -> list[Result]:
    """Runs each task, and returns the results in their order. See `stream`."""
    results = stream(tasks, policy, logs=logs, workers=workers, make_host=make_host, progress=progress)
    return sorted(results, key=lambda result: result.index)


def stream(
    tasks: Iterable[Task | str],
    policy: PolicyLike = None,
    *,
    logs: str | os.PathLike[str],
    workers: int | None = None,
    make_host: Callable[[], Host] = Host,
    progress: bool = True,
) -> Iterator[Result]:
    """Yields each result as it comes. A str is Python source, and `policy` is for tasks that have none.

    Each log is copied to `logs/SESSION/`, with the worker's key. There is a worker for each CPU of the
    cluster, unless `workers` says otherwise. Each calls `make_host` once, which is the place for tools and
    token providers.

    If it is interrupted or closed, it cancels the tasks that are running, and waits until they have revoked
    their tokens. A second Ctrl-C does not wait.
    """
    if not ray.is_initialized():
        raise Error("Ray is not running; call ray.init() first", "host")
    if workers is not None and workers < 1:
        raise Error("workers must be 1 or more")
    shared = to_policy(policy).to_json()
    files: dict[Path, Any] = {}
    waiting = deque(_Attempt(index, *_pack(each, shared, files)) for index, each in enumerate(tasks))
    Path(logs).mkdir(parents=True, exist_ok=True, mode=0o700)
    pool = _Pool(make_host, Path(logs))
    problems = {"failed": 0, "lost": 0}
    with tqdm(total=len(waiting), unit="task", disable=not progress) as bar:
        try:
            for result in pool.run(waiting, workers or max(1, int(ray.cluster_resources().get("CPU", 1)))):
                if not (result.report and result.report.succeeded):
                    problems["lost" if result.lost else "failed"] += 1
                    bar.set_postfix(problems, refresh=False)
                bar.update()
                yield result
        finally:
            pool.close()


@dataclasses.dataclass
class _Attempt:
    index: int
    retries: int
    arguments: tuple[Any, ...]
    number: int = 1


def _pack(given: Task | str, shared_policy: str, files: dict[Path, Any]) -> tuple[int, tuple[Any, ...]]:
    task = Task(given) if isinstance(given, str) else given
    options = {
        name: getattr(task, name)
        for name in ("language", "args", "stdin", "call", "input", "trigger", "labels")
    }
    policy = shared_policy if task.policy is None else to_policy(task.policy).to_json()
    if not isinstance(task.program, os.PathLike):
        return task.retries, (task.program, None, policy, options)
    path = Path(task.program)
    if path not in files:
        files[path] = ray.put(path.read_bytes())
    return task.retries, (files[path], path.name, policy, options)


class _Worker:
    def __init__(self, make_host: Callable[[], Host]) -> None:
        self._host = make_host()
        self._programs: dict[tuple[str, bytes], Any] = {}

    def audit_key(self) -> str:
        return self._host.audit_key

    def close(self) -> None:
        self._host.close()

    def run(
        self, program: Any, name: str | None, policy: str, options: Any
    ) -> tuple[Report, dict[str, bytes]] | str:
        try:
            if name and (name, program) not in self._programs:
                self._programs[name, program] = self._host.load_bytes(name, program)
            report = self._host.run(
                self._programs[name, program] if name else program, Policy.from_json(policy), **options
            )
        except Exception as error:
            return str(error)
        try:
            return report, dict(_files_of(report.session, report.audit))
        except (OSError, ValueError):
            # It has run, so it must not count as lost. Without its log, it does not verify.
            return report, {}


def _files_of(session: str, log: Path) -> Iterator[tuple[str, bytes]]:
    """Its log and diff, and those of its sub-tasks. The copy has a directory even if there is only a log."""
    if log.name == "audit.jsonl":
        sessions = log.parent.parent
        yield from ((f"{session}/{file.name}", file.read_bytes()) for file in log.parent.iterdir())
    else:
        sessions = log.parent
        yield f"{session}/audit.jsonl", log.read_bytes()
    with log.open("rb") as lines:
        for child in (json.loads(line)["session"] for line in lines if b'"kind":"subtask"' in line[:80]):
            alone = sessions / f"{child}.jsonl"
            yield from _files_of(child, alone if alone.exists() else sessions / child / "audit.jsonl")


class _Pool:
    """A worker gets a task only once it has answered, and one at a time, so that a death costs that task
    alone.
    """

    def __init__(self, make_host: Callable[[], Host], logs: Path) -> None:
        # Ray would otherwise be free to run a task again without a word.
        options: dict[str, Any] = {"max_restarts": 0, "max_task_retries": 0}
        # The second thread is for `close`, while the first is in `run`.
        options["max_concurrency"] = 2
        self._class: Any = ray.remote(num_cpus=1, **options)(_Worker)
        self._make_host, self._logs = make_host, logs
        self._pending: dict[Any, tuple[Any, str, _Attempt | None]] = {}
        # Those that have had a task and still live. An interruption can find one outside `_pending`.
        self._working: set[Any] = set()
        self._failed_starts = 0

    def run(self, waiting: deque[_Attempt], size: int) -> Iterator[Result]:
        for _ in range(min(size, len(waiting))):
            self._add_worker()
        while waiting or any(attempt for _, _, attempt in self._pending.values()):
            (done,), _ = ray.wait(list(self._pending))
            worker, key, attempt = self._pending.pop(done)
            try:
                answer = ray.get(done)
            except ray.exceptions.RayError as error:
                self._kill(worker)
                yield from self._after_death(attempt, waiting, error)
                continue
            self._failed_starts, key = 0, key if attempt else answer
            if waiting:
                following = waiting.popleft()
                self._working.add(worker)
                self._pending[worker.run.remote(*following.arguments)] = (worker, key, following)
            else:
                self._kill(worker)
            if attempt:
                yield self._result(attempt, answer, key)

    def close(self) -> None:
        """`ray.kill` alone would leave the tokens of the running tasks live."""
        try:
            if closing := [worker.close.remote() for worker in self._working]:
                ray.wait(closing, num_returns=len(closing), timeout=_CLOSING_SECONDS)
        finally:
            for worker in self._working.union(worker for worker, _, _ in self._pending.values()):
                self._kill(worker)

    def _kill(self, worker: Any) -> None:
        self._working.discard(worker)
        ray.kill(worker)

    def _add_worker(self) -> None:
        worker = self._class.remote(self._make_host)
        self._pending[worker.audit_key.remote()] = (worker, "", None)

    def _after_death(
        self, attempt: _Attempt | None, waiting: deque[_Attempt], error: Exception
    ) -> Iterator[Result]:
        if not attempt:
            self._failed_starts += 1
        elif attempt.number <= attempt.retries:
            attempt.number += 1
            waiting.appendleft(attempt)
        else:
            why = f"its worker died, so it may have had effects, and it was not run again: {error}"
            yield Result(attempt.index, error=why, lost=True, attempts=attempt.number)
        if waiting and self._failed_starts < _MAX_FAILED_STARTS:
            self._add_worker()
        while waiting and not self._pending:
            unstarted = waiting.popleft()
            yield Result(
                unstarted.index,
                error=f"no worker could start: {error}",
                lost=unstarted.number > 1,
                attempts=unstarted.number - 1,
            )

    def _result(self, attempt: _Attempt, answer: Any, key: str) -> Result:
        if isinstance(answer, str):
            return Result(attempt.index, error=answer, attempts=attempt.number)
        report, files = answer
        for name, content in {**files, f"{report.session}/audit.pub": key.encode()}.items():
            (self._logs / name).parent.mkdir(exist_ok=True, mode=0o700)
            (self._logs / name).write_bytes(content)
        copied = dataclasses.replace(report, audit=self._logs / report.session / "audit.jsonl")
        return Result(attempt.index, copied, attempts=attempt.number, key=key)
