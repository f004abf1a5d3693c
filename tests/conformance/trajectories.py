"""Replays what agents typed, with bash and in the sandbox, each on its own copy of the project."""

import json
import os
import re
import shutil
import stat
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from replayable import replayable
from sandbox import Ran, Sandbox, run

BLOCK = re.compile(r"```bash\s*\n(.*?)\n```", re.DOTALL)
# Files have no owner in the sandbox, and the two copies are not made at the same moment.
LONG_LISTING = re.compile(rb"^([-dl][-rwx]{9}) +(\d+) \S+ +\S+ +(\d+) \w{3} +\d+ +[\d:]+ ", re.MULTILINE)
TIME = re.compile(rb"\t\d{4}-\d\d-\d\d [\d:.]+ \+0000")
# These go through a directory in the disk's order, and the sandbox's tools in that of the names.
WALKS = re.compile(r"\bfind\b|\be?grep\b.* (-\w*[rR]|--recursive)")
CUTS = re.compile(r"\|\s*(head|tail)\b[^|;&]*")
# To look for changes takes longer than most lines. What this misses is found after the trajectory.
MAY_WRITE = re.compile(r">|\s-\w*[io]|--in-place|-delete|\b(chmod|cp|ln|mkdir|mv|patch|rm|rmdir|tee|touch)\b")
ENV = {"PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8", "TZ": "UTC"}


class Copy:
    """A copy of a project, which knows what has changed in it."""

    def __init__(self, project: Path, root: Path) -> None:
        shutil.rmtree(root, ignore_errors=True)
        subprocess.run(["cp", "-a", project, root], check=True)
        self.root = root
        self.seen = self.look()

    def look(self) -> set[bytes]:
        command = ["find", ".", "-type", "d", "-printf", r"%m %P\0", "-o", "-printf", r"%m,%s,%C@ %P\0"]
        return set(
            subprocess.run(command, cwd=self.root, capture_output=True, check=True).stdout.split(b"\0")
        )

    def changes(self) -> set[str]:
        before, self.seen = self.seen, self.look()
        return {os.fsdecode(entry.split(b" ", 1)[1]) for entry in before ^ self.seen}

    def take(self, names: set[str], source: Path) -> None:
        for name in sorted(names):
            ours, theirs = self.root / name, source / name
            if ours.is_dir() and not ours.is_symlink():
                shutil.rmtree(ours)
            ours.unlink(missing_ok=True)
            if os.path.lexists(theirs):
                subprocess.run(["cp", "-a", theirs, ours], check=True)
        if names:
            self.changes()


def content(path: Path) -> tuple[int, bytes] | None:
    if not os.path.lexists(path):
        return None
    mode = path.lstat().st_mode
    return mode, os.fsencode(os.readlink(path)) if stat.S_ISLNK(mode) else path.read_bytes() if stat.S_ISREG(
        mode
    ) else b""


def lines_of(trajectory: Path) -> Iterator[str]:
    for message in json.loads(trajectory.read_text())["messages"]:
        blocks = BLOCK.findall(message["content"]) if message["role"] == "assistant" else []
        if len(blocks) == 1 and (line := replayable(blocks[0].strip())):
            yield line


def shown(ran: Ran) -> bytes:
    def listed(match: re.Match[bytes]) -> bytes:
        return match[1] + (b" " if match[1].startswith(b"d") else b" %s %s " % (match[2], match[3]))

    return TIME.sub(b"", LONG_LISTING.sub(listed, ran.stdout))


def in_any_order(ran: Ran) -> list[bytes]:
    return sorted(shown(ran).splitlines())


def has_failed_aloud(ran: Ran) -> bool:
    """`patch` tells of its failures on stdout."""
    return ran.status != 0 and bool(ran.stderr or ran.stdout)


def judge(line: str, sandbox: Sandbox, real: Copy, ours: Copy, changed: set[str]) -> tuple[str, Ran, Ran]:
    expected, got = run(["bash", "-c", line], real.root, ENV), sandbox.run(line, ours.root)
    names = real.changes() | ours.changes() if MAY_WRITE.search(line) else set()
    changed |= names
    wrong = {name for name in names if content(real.root / name) != content(ours.root / name)}
    ours.take(wrong, real.root)
    if wrong:
        return (
            "other files, with an error" if has_failed_aloud(got) else "OTHER FILES, SILENTLY",
            expected,
            got,
        )
    if expected.status != got.status or bool(expected.stderr) != bool(got.stderr):
        return "other status or message", expected, got
    if shown(expected) == shown(got):
        return "same", expected, got
    if WALKS.search(line) and not names:
        # Which lines `head` keeps depends on the order too.
        whole = CUTS.sub("", line)
        if in_any_order(run(["bash", "-c", whole], real.root, ENV)) == in_any_order(
            sandbox.run(whole, ours.root)
        ):
            return "same but for directory order", expected, got
    return "other output", expected, got


def replay(sandbox: Sandbox, trajectories: list[Path], projects: Path) -> Counter[str]:
    """A trajectory named `django__django-11099` runs in `projects`/django, if that is there."""
    verdicts = Counter[str]()
    for project in sorted(projects.iterdir()):
        own = [path for path in trajectories if re.search(rf"__{re.escape(project.name)}-\d+\.", path.name)]
        if not own:
            continue
        real, ours = (Copy(project, sandbox.scratch / name) for name in ("real", "ours"))
        for trajectory in own:
            changed = set[str]()
            for line in lines_of(trajectory):
                verdict, expected, got = judge(line, sandbox, real, ours, changed)
                verdicts[verdict] += 1
                if not verdict.startswith("same"):
                    print(f"--- {verdict}: {trajectory.name}\n{line[:1500]}")
                    print(f"bash: {expected!r:.400}\nours: {got!r:.400}", flush=True)
            if late := real.changes() | ours.changes():
                verdicts["FILES CHANGED UNSEEN"] += 1
                print(f"--- changed unseen: {trajectory.name}: {late}")
            for copy in (real, ours):
                copy.take(changed | late, project)
    return verdicts
