"""As much of pyperf as pyperformance's benchmarks use. The real one times them in processes of its own."""

import argparse
import sys
from collections.abc import Callable
from time import perf_counter
from types import ModuleType


class Runner:
    """Prints the seconds that `loops` runs of a benchmark take."""

    loops = 1

    def __init__(self, **_: object) -> None:
        self.argparser = argparse.ArgumentParser(prog="benchmark")
        self.metadata: dict[str, object] = {}

    def parse_args(self) -> argparse.Namespace:
        return self.argparser.parse_args([])

    def bench_func(self, _: str, work: Callable[..., object], *args: object) -> None:
        started = perf_counter()
        for _loop in range(self.loops):
            work(*args)
        print(perf_counter() - started)

    def bench_time_func(self, _: str, work: Callable[..., float], *args: object) -> None:
        print(work(self.loops, *args))


def run(source: str, loops: int) -> None:
    Runner.loops = loops
    module = sys.modules["pyperf"] = ModuleType("pyperf")
    vars(module).update(Runner=Runner, perf_counter=perf_counter)
    exec(compile(source, "benchmark.py", "exec"), {"__name__": "__main__"})
