"""Times the Python package. `scripts/bench` installs it, and names the case."""

import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import wasmhost

ROUNDS = 15


def threads() -> None:
    for name, source, count in (
        ("computing", "sum(i * i for i in range(200_000))", 20),
        ("print(1)", "print(1)", 200),
    ):

        def timed(workers: int, source: str = source, count: int = count) -> float:
            with ThreadPoolExecutor(workers) as pool:
                started = time.perf_counter()
                assert all(report.succeeded for report in pool.map(wasmhost.run, [source] * count))
                return (time.perf_counter() - started) / count

        compare((f"a session of {name}, on one thread", lambda: timed(1)), ("on two", lambda: timed(2)))


def compare(ours: tuple[str, Callable[[], float]], peer: tuple[str, Callable[[], float]]) -> None:
    """By turns, so that a busy moment hits both. The first round only warms the caches."""
    pairs = [(ours[1](), peer[1]()) for _ in range(ROUNDS + 1)][1:]
    for index, (name, _) in enumerate((ours, peer)):
        print(f"  {statistics.median(pair[index] for pair in pairs) * 1000:8.2f}ms  {name}")
    ratios = [first / second for first, second in pairs]
    print(
        f"  {statistics.median(ratios):9.2f}x  ({min(ratios):.2f} to {max(ratios):.2f} over {ROUNDS} rounds)"
    )


if __name__ == "__main__":
    {"threads": threads}[sys.argv[1]]()
