"""The packages' own tests, as their wheels have them."""

import json
import re
import subprocess
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
SITE = "/usr/local/lib/python3.14/site-packages"
Run = Callable[..., subprocess.CompletedProcess[str]]


@dataclass(frozen=True)
class Result:
    outcome: str
    test: str
    message: str


def run_suite(run: Run, pattern: str, *options: str) -> list[Result]:
    """`pattern` is for files under site-packages. `run` takes a script and its arguments."""
    listing = f"import glob; print(*sorted(glob.glob({f'{SITE}/{pattern}'!r}, recursive=True)))"
    files = run("-", input=listing).stdout.split()
    if not files:
        raise SystemExit(f"no file matches {pattern}")
    with ThreadPoolExecutor(2) as pool:
        return [
            each for found in pool.map(lambda file: _run_file(run, file, options), files) for each in found
        ]


def _run_file(run: Run, file: str, options: tuple[str, ...]) -> list[Result]:
    results: dict[str, Result] = {}
    started = 0
    while True:
        ran = run(HERE / "in_sandbox.py", str(started), f"--rootdir={SITE}", *options, file)
        said = [Result(*json.loads(line[1:])) for line in ran.stdout.splitlines() if line.startswith('@["')]
        for each in said:
            is_news = each.outcome in ("passed", "skipped", "failed")
            if is_news and (each.test not in results or each.outcome == "failed"):
                results[each.test] = each
        if said and said[-1].outcome == "done":
            return list(results.values())
        starts = [each.test for each in said if each.outcome == "started"]
        last = starts[-1] if starts else file.removeprefix(f"{SITE}/")
        results[last] = Result("failed", last, f"it ended the session: {ran.stderr[-600:]}")
        if not starts:
            return list(results.values())
        started += len(starts)


def judge(name: str, results: list[Result]) -> bool:
    """Prints the figures, and says whether `known-failures.txt` explains every failure."""
    lines = (HERE / "known-failures.txt").read_text(encoding="utf-8").splitlines()
    known = [re.compile(line.strip()) for line in lines if line.startswith(" ")]
    failed = [each for each in results if each.outcome == "failed"]
    unexplained = [each for each in failed if not any(pattern.search(each.test) for pattern in known)]
    for each in unexplained:
        print(f"  {each.test}: {' '.join(each.message.split())}")
    counts = Counter(each.outcome for each in results)
    share = counts["passed"] / max(1, counts["passed"] + counts["failed"])
    tally = ", ".join(f"{counts[outcome]} {outcome}" for outcome in ("passed", "failed", "skipped"))
    print(f"{name}: {share:.2%}: {tally}", flush=True)
    return share >= 0.98 and not unexplained
