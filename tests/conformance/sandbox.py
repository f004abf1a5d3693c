"""Runs the shell under test."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

SECONDS = 60


@dataclass(frozen=True)
class Ran:
    stdout: bytes
    stderr: bytes
    status: int


def run(command: list[str], directory: Path, env: dict[str, str]) -> Ran:
    try:
        done = subprocess.run(
            command, cwd=directory, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=SECONDS
        )
    except subprocess.TimeoutExpired:
        return Ran(b"", b"timed out", -1)
    return Ran(done.stdout, done.stderr, done.returncode)


@dataclass(frozen=True)
class Sandbox:
    wasmhost: str
    scratch: Path

    def run(self, source: str, tree: Path, timeout: str = "30s") -> Ran:
        """Runs `source` as a script in /work, which is `tree`. Its changes stay even if it fails."""
        policy, script = self.scratch / "policy.toml", self.scratch / "script.sh"
        policy.write_text(
            f'[limits]\ntimeout = "{timeout}"\n[changes]\ncommit = "always"\n'
            f'[[dir]]\npath = {json.dumps(str(tree))}\nmount = "/work"\naccess = "write"\n'
        )
        script.write_text(source)
        return run(
            [self.wasmhost, "exec", str(script), "--policy", str(policy)], self.scratch, dict(os.environ)
        )
