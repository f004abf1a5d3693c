"""What sessions return. The names are those of the JSON report."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ._outputs import Output, read_outputs, show_in_notebook


@dataclass(frozen=True)
class Denial:
    """Something that the guest tried and the policy refused. `fix` is TOML that would allow it."""

    target: str
    reason: str
    fix: str | None
    count: int


@dataclass(frozen=True)
class Change:
    """One path that a session changed, as the guest saw it."""

    path: str
    kind: Literal["added", "modified", "deleted"]
    type: Literal["file", "directory", "link"] = "file"
    renamed_from: str | None = None


@dataclass(frozen=True)
class DirEntry:
    """One name in a directory of a session. A link is not followed."""

    name: str
    type: Literal["file", "directory", "link"]


@dataclass(frozen=True)
class Usage:
    """What a session used."""

    fuel: int
    memory_bytes: int
    wall_ms: float
    host_calls: int
    output_bytes: int
    http_requests: int
    http_bytes: int


@dataclass(frozen=True)
class Confinement:
    """The protections around the guest, and why each that was wanted is missing."""

    in_force: tuple[str, ...]
    missing: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class _Streams:
    stdout_bytes: bytes = b""
    stderr_bytes: bytes = b""
    outputs: tuple[Output, ...] = ()
    _told: tuple[Denial, ...] = field(default=(), repr=False)

    @property
    def stdout(self) -> str:
        """As UTF-8, with U+FFFD for what is not. Empty if it was streamed."""
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        """As for `stdout`."""
        return self.stderr_bytes.decode(errors="replace")

    def _ipython_display_(self) -> None:
        show_in_notebook(self, self.outputs)

    def _summarise(self, value: str | None, notes: Iterable[str], limit: int) -> str:
        refused = [
            f"denied by the policy: {each.target[:200]}: {each.reason[:400]}" for each in self._told[:10]
        ]
        parts = [self.stdout, value or "", self.stderr and f"[stderr]\n{self.stderr}"]
        shown = self.outputs[:20]
        tables = sum(not each.is_image for each in shown)
        parts += [
            f"[displayed {each.mime}]" if each.is_image else _cut(each.data.decode(), limit // tables)
            for each in shown
        ]
        lines = [_cut(part, limit).removesuffix("\n") for part in parts if part]
        return (
            "\n".join([*lines, *(f"[{note}]" for note in (*refused, *notes))])
            or "[it succeeded, and printed nothing]"
        )


@dataclass(frozen=True, kw_only=True)
class Report(_Streams):
    """How a session went. `result` is what a called function returned, and `audit` is the log."""

    session: str
    outcome: Literal["exited", "trapped", "limit", "cancelled", "refused", "failed"]
    exit_code: int | None
    limit: str | None
    message: str | None
    usage: Usage
    denials: tuple[Denial, ...]
    changes: tuple[Change, ...]
    commit: Literal["applied", "held", "discarded", "conflict"] | None
    labels: tuple[str, ...]
    isolation: Confinement
    warnings: tuple[str, ...]
    audit: Path
    result: Any = None

    @property
    def succeeded(self) -> bool:
        """The guest exited with 0, and nothing kept its changes from going where the policy says."""
        return self.outcome == "exited" and self.exit_code == 0 and self.commit != "conflict"

    def summary(self, limit: int = 16_000) -> str:
        """Its output and its fate as text for a model, with each stream cut to `limit` characters."""
        value = (
            self.result
            if isinstance(self.result, str | None)
            else json.dumps(self.result, ensure_ascii=False)
        )
        return self._summarise(value, _fate(self), limit)


@dataclass(frozen=True, kw_only=True)
class Step(_Streams):
    """How one step went.

    `text` is its last expression's value as the language prints it, and `value` the same if that is plain
    data. `error` names the exception that ended it. `report` is set if it ended the session.
    `exit_code` is the status of a shell's step. `interrupted` says that `limits.step` or `interrupt` cut it
    short.
    """

    value: Any
    text: str | None
    error: str | None
    denials: tuple[Denial, ...]
    labels: tuple[str, ...]
    report: Report | None
    exit_code: int | None = None
    interrupted: bool = False

    @property
    def succeeded(self) -> bool:
        """It ran to its end without an exception or a failing status, or exited with 0."""
        return self.error is None and not self.exit_code and (self.report is None or self.report.succeeded)

    def summary(self, limit: int = 16_000) -> str:
        """Its output and value as text for a model, with each cut to `limit` characters."""
        notes = [*_fate(self.report), "the session has ended"] if self.report else []
        is_unprinted = self.interrupted or not (self.stderr_bytes or self.exit_code)
        error = [_cut(self.error, limit)] if self.error and is_unprinted else []
        status = [f"exit code {self.exit_code}"] if self.exit_code else []
        return self._summarise(self.text, [*error, *status, *notes], limit)


@dataclass(frozen=True)
class Function:
    """A tool or an exported function of a component."""

    name: str
    description: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any] | None


@dataclass(frozen=True)
class OfferedTool(Function):
    """A tool that a policy's MCP server offers. `sha256` is what a `[[tool]]` entry pins."""

    sha256: str
    state: Literal["not-granted", "unpinned", "pinned", "changed"]


@dataclass(frozen=True)
class RuleOrigin:
    """Where a rule stands, in a policy that extends another."""

    rule: str
    file: str
    line: int


@dataclass(frozen=True)
class PolicyWarning:
    """Something in a policy that its author should look at."""

    code: str
    message: str
    help: str


@dataclass(frozen=True)
class Check:
    """What a policy grants and what is risky. It prints as `wasmhost check` does."""

    grants: tuple[str, ...]
    terms: tuple[str, ...]
    warnings: tuple[PolicyWarning, ...]
    program: dict[str, Any] | None
    text: str = field(repr=False)
    origins: tuple[RuleOrigin, ...] = ()
    tools: tuple[OfferedTool, ...] = ()

    def __str__(self) -> str:
        return self.text


def read_report(parts: tuple[str, bytes, bytes]) -> Report:
    facts, result, told = json.loads(parts[0])
    return _report(facts, result, told, parts[1], parts[2])


def read_step(parts: tuple[str, bytes, bytes]) -> Step:
    *first, outputs = json.loads(parts[0])
    value, text, error, denials, told, labels, facts, told_in_all, status, was_cut = first
    return Step(
        stdout_bytes=parts[1],
        stderr_bytes=parts[2],
        value=value,
        text=text,
        error=error,
        denials=_denials(denials),
        _told=_denials(told),
        labels=tuple(labels),
        report=_report(facts, None, told_in_all, parts[1], parts[2]) if facts else None,
        exit_code=status,
        interrupted=was_cut,
        outputs=read_outputs(outputs),
    )


def read_check(text: str) -> Check:
    facts, shown = json.loads(text)
    warnings = tuple(PolicyWarning(**each) for each in facts["warnings"])
    origins = tuple(RuleOrigin(**each) for each in facts.get("origins", ()))
    tools = tuple(OfferedTool(**each) for each in facts.get("tools", ()))
    return Check(
        tuple(facts["grants"]), tuple(facts["terms"]), warnings, facts["program"], shown, origins, tools
    )


def read_entries(text: str) -> list[DirEntry]:
    return [DirEntry(**each) for each in json.loads(text)]


def _denials(facts: Iterable[Mapping[str, Any]]) -> tuple[Denial, ...]:
    return tuple(Denial(**each) for each in facts)


def _report(facts: Mapping[str, Any], result: Any, told: Any, stdout: bytes, stderr: bytes) -> Report:
    typed: dict[str, Any] = {
        "usage": Usage(**facts["usage"]),
        "denials": _denials(facts["denials"]),
        "_told": _denials(told),
        "isolation": Confinement(tuple(facts["isolation"]["in_force"]), facts["isolation"]["missing"]),
        "changes": tuple(Change(**each) for each in facts["changes"]),
        "labels": tuple(facts["labels"]),
        "warnings": tuple(facts["warnings"]),
        "outputs": read_outputs(facts["outputs"]),
        "audit": Path(facts["audit"]),
    }
    return Report(**{**facts, **typed}, result=result, stdout_bytes=stdout, stderr_bytes=stderr)


def _fate(report: Report) -> list[str]:
    notes = [f"exit code {report.exit_code}"] if report.exit_code else []
    if report.message:
        notes.append(f"{report.outcome}: {report.message[:2000]}")
    if report.commit:
        paths = ", ".join(f"{change.kind} {change.path[:200]}" for change in report.changes[:10])
        notes.append(f"file changes {report.commit}: {paths}{', …' if len(report.changes) > 10 else ''}")
    return notes


def _cut(text: str, limit: int) -> str:
    """Keeps the start and the end, where a traceback is."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half} characters left out …]\n{text[len(text) - half :]}"
