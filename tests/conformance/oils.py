"""Runs Oils' spec cases in the sandbox, against what the spec files say that bash does."""

import json
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sandbox import Sandbox

# They are about other shells, or need a terminal.
NOT_CORE = re.compile(
    r"ysh-|hay|zsh-|ble-|toysh|interactive|prompt|builtin-(bind|completion|fc|history)|strict-|.*osh\b"
)
# They need Python 2, or files of Oils' repository.
NEEDS_MORE = re.compile(r"REPO_ROOT|python2?\b|spec/|show_fd_table|read_from_fd")
# No shell gives this status: it marks a case whose answer is not written yet.
UNWRITTEN = 99
ANSWER = re.compile(
    r"## (?:(?:OK|BUG|N-I)(?:-\d)? (\S+) )?(stdout|stdout-json|STDOUT|STDERR|status|code): ?(.*)"
)
# Stand-ins for the programs in Python 2 that the cases call.
HELPERS = {
    "argv.py": r"""
        out=
        for word; do
            word=${word//\\/\\\\}; word=${word//$'\n'/\\n}; word=${word//$'\t'/\\t}; word=${word//$'\r'/\\r}
            quote="'"
            if [[ $word == *\'* && $word != *\"* ]]; then quote='"'; else word=${word//\'/\\\'}; fi
            out+=${out:+, }$quote$word$quote
        done
        printf '[%s]\n' "$out"
    """,
    "printenv.py": 'for name; do printenv "$name" || echo None; done',
    "stdout_stderr.py": 'echo "${2-STDERR}" >&2; echo "${1-STDOUT}"; exit "${3-0}"',
}
START = (
    "cd case; unset OLDPWD; export SH=bash TMP=$PWD PATH=/work/.bin:$PATH LC_ALL=C.UTF-8; exec bash < ../code"
)


@dataclass(frozen=True)
class Case:
    name: str
    code: str
    stdout: str | None
    status: int


def cases(oils: Path) -> Iterator[Case]:
    for path in sorted((oils / "spec").glob("*.test.sh")):
        head, *parts = re.split(r"^#### *", path.read_text(errors="replace"), flags=re.MULTILINE)
        if re.search(r"## compare_shells:.*\bbash", head) and not NOT_CORE.match(path.name):
            parsed = (parse(path.name, part) for part in parts)
            yield from (
                case for case in parsed if case.status != UNWRITTEN and not NEEDS_MORE.search(case.code)
            )


def parse(file: str, text: str) -> Case:
    title, *lines = text.splitlines(keepends=True)
    usual: dict[str, str] = {"code": ""}
    of_bash: dict[str, str] = {}
    answers, key = usual, "code"
    for line in lines:
        if match := ANSWER.match(line):
            shells, key, value = match.groups()
            answers = usual if not shells else of_bash if re.search(r"\bbash\b", shells) else {}
            value = json.loads(value) if key == "stdout-json" else value + "\n" if key == "stdout" else value
            answers[key.lower().removesuffix("-json")] = value
            key = key.lower() if key.isupper() else ""
        elif line.startswith("##"):
            key = key if key == "code" else ""
        elif key and not line.lstrip().startswith("#"):
            answers[key] += line
    usual |= of_bash
    code = usual["code"].lstrip("\n")
    return Case(f"{file}: {title.strip()}", code, usual.get("stdout"), int(usual.get("status", 0)))


def check(sandbox: Sandbox, sample: list[Case]) -> Counter[str]:
    verdicts, tree = Counter[str](), sandbox.scratch / "oils"
    for case in sample:
        shutil.rmtree(tree, ignore_errors=True)
        (tree / "case/_tmp").mkdir(parents=True)
        (tree / ".bin").mkdir()
        for name, source in HELPERS.items():
            (tree / ".bin" / name).write_text(f"#!/bin/bash\n{source}\n")
            (tree / ".bin" / name).chmod(0o755)
        (tree / "code").write_text(case.code)
        got = sandbox.run(START, tree, timeout="10s")
        passed = got.status == case.status and case.stdout in (None, as_python_2(got.stdout, case))
        verdicts["same" if passed else "other output or status"] += 1
        if not passed:
            print(
                f"--- {case.name}\nwanted: {case.stdout!r:.300} {case.status}\nours: {got!r:.600}", flush=True
            )
    return verdicts


def as_python_2(stdout: bytes, case: Case) -> str:
    """The real argv.py shows each byte beyond ASCII as an escape."""
    lines = stdout.splitlines(keepends=True)
    is_list = "argv.py" in case.code
    return "".join(
        line.decode("ascii", "backslashreplace")
        if is_list and line.startswith(b"['")
        else line.decode(errors="replace")
        for line in lines
    )
