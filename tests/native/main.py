"""Builds every package that has a recipe, and runs the suites that are named, or else all."""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import bigcodebench
import chart
import same_results
import upstream

POLICY = upstream.HERE / "task.toml"
# The files of each, and what pytest is to leave out.
OWN_TESTS = {
    "numpy-core": ("numpy/_core/tests/test_*.py", "not slow"),
    "numpy-linalg": ("numpy/linalg/tests/test_*.py", "not slow"),
    "numpy-fft": ("numpy/fft/tests/test_*.py", "not slow"),
    "numpy-random": ("numpy/random/tests/test_*.py", "not slow"),
    "pandas-groupby": ("pandas/tests/groupby/**/test_*.py", "not slow"),
    "pandas-merge": ("pandas/tests/reshape/merge/test_*.py", "not slow"),
    "pandas-read-csv": ("pandas/tests/io/parser/**/test_*.py", "not slow and not network"),
    "pandas-to-csv": ("pandas/tests/**/test_to_csv.py", "not slow"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wasmhost", required=True)
    parser.add_argument("--peer", required=True)
    parser.add_argument("--bigcodebench", nargs=2, type=Path, metavar=("TASKS.jsonl.gz", "GROUPS.json"))
    parser.add_argument("suites", nargs="*", help="each is the start of a name")
    options = parser.parse_args()

    def run(script: object, *args: str, input: str = "") -> subprocess.CompletedProcess[str]:
        command = [
            options.wasmhost,
            "exec",
            f"--policy={POLICY}",
            "--language=python",
            str(script),
            "--",
            *args,
        ]
        return subprocess.run(command, input=input, capture_output=True, text=True, errors="replace")

    def own_tests(name: str) -> Callable[[], bool]:
        files, marks = OWN_TESTS[name]
        # pandas leaves some data files out of its wheel. With this, the tests that read those are skipped.
        lenient = ["--no-strict-data-files"] if name.startswith("pandas") else []
        return lambda: upstream.judge(name, upstream.run_suite(run, files, "-m", marks, *lenient))

    def seeds_differ() -> bool:
        source = "import numpy as np, pandas as pd\nprint(np.random.rand(), pd.Series(range(9999)).sample())"
        printed = {run("-", input=source).stdout for _ in range(3)}
        print(f"seeds: {len(printed)} of 3 sessions have their own")
        return len(printed) == 3

    suites = {
        "same-results": lambda: same_results.check(run, options.peer),
        "seeds": seeds_differ,
        "chart": lambda: chart.check(
            options.wasmhost, POLICY, Path(os.environ["WASMHOST_HOME"], "chart.png")
        ),
        **{name: own_tests(name) for name in OWN_TESTS},
    }
    if options.bigcodebench:
        suites["bigcodebench"] = lambda: bigcodebench.check(run, *options.bigcodebench)
    chosen = [suite for name, suite in suites.items() if name.startswith(tuple(options.suites or [""]))]
    if not chosen:
        parser.error(f"the suites are {', '.join(suites)}")
    subprocess.run([options.wasmhost, "packages", "build", "--policy", POLICY], check=True)
    sys.exit(not all([suite() for suite in chosen]))


if __name__ == "__main__":
    main()
