"""Measures how closely the shell follows bash. See docs/shell.md."""

import argparse
import os
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import TypeVar

import oils
import trajectories
from sandbox import Sandbox

T = TypeVar("T")


def sample(items: list[T], seed: int, part: str) -> list[T]:
    """A share of `items` in a seeded order. Parts that do not overlap have nothing in common."""
    random.Random(seed).shuffle(items)
    start, end = (int(percent) * len(items) // 100 for percent in part.split("-"))
    return items[start:end]


def passes(title: str, verdicts: Counter[str], least: float) -> bool:
    same = sum(count for verdict, count in verdicts.items() if verdict.startswith("same"))
    share = same / max(verdicts.total(), 1)
    print(f"{title}: {same} of {verdicts.total()} ({share:.1%}), and {least:.0%} are needed")
    for verdict, count in verdicts.most_common():
        print(f"  {count:5} {verdict}")
    return share >= least and not any(verdict.isupper() for verdict in verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/test-shell", description=__doc__)
    parser.add_argument("--wasmhost", required=True, help="the command to test")
    parser.add_argument("--trajectories", type=Path, help="a directory with mini-swe-agent's *.traj.json")
    parser.add_argument(
        "--projects", type=Path, help="a directory with their sources, such as django/ and sympy/"
    )
    parser.add_argument("--oils", type=Path, help="a copy of Oils' repository")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--part", default="0-100", help="which percent of the shuffled inputs, such as 50-100"
    )
    args = parser.parse_args()
    if bool(args.trajectories) != bool(args.projects) or not (args.trajectories or args.oils):
        parser.error("give --trajectories with --projects, or --oils, or all three")
    os.umask(0o022)
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        # `ls -la` shows it as `..`.
        os.chmod(scratch, 0o755)
        sandbox = Sandbox(args.wasmhost, Path(scratch))
        if args.trajectories:
            chosen = sample(sorted(args.trajectories.rglob("*.traj.json")), args.seed, args.part)
            results.append(
                ("Trajectories", trajectories.replay(sandbox, chosen, args.projects.resolve()), 0.97)
            )
        if args.oils:
            cases = sample(list(oils.cases(args.oils)), args.seed, args.part)
            results.append(("Oils", oils.check(sandbox, cases), 0.95))
    outcomes = [passes(*result) for result in results]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
