"""BigCodeBench's reference solutions, each with its own tests and in a session of its own."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from upstream import Run

# The solutions' tests patch `__main__`, and write to the working directory.
_PROGRAM = """{prompt}{canonical_solution}
{test}
import unittest as _unittest
_unittest.main()
"""
_ENTER = "import os, tempfile\nos.chdir(tempfile.mkdtemp())\n"


def check(run: Run, tasks: Path, groups: Path) -> bool:
    """`groups` is JSON with a list of task numbers for each name."""
    with gzip.open(tasks, "rt", encoding="utf-8") as lines:
        programs = [_ENTER + _PROGRAM.format(**json.loads(line)) for line in lines]

    def failure(number: int) -> str | None:
        ran = run("-", input=programs[number])
        problems = [line for line in ran.stderr.splitlines() if "Error" in line or "wasmhost" in line]
        return f"  {number}: {(problems or [ran.stderr])[-1][:300]}" if ran.returncode else None

    passed = total = 0
    for name, numbers in json.loads(groups.read_bytes()).items():
        with ThreadPoolExecutor(2) as pool:
            failures = list(filter(None, pool.map(failure, numbers)))
        print(*failures, f"{name}: {len(numbers) - len(failures)} of {len(numbers)}", sep="\n", flush=True)
        passed, total = passed + len(numbers) - len(failures), total + len(numbers)
    return passed >= 0.9 * total
