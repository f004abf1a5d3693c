"""Times the Python package. `scripts/bench` installs it beside its peers, and names the case."""

import importlib
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import wasmhost

ROUNDS = 15
STEPS = ["x = 0", *["x += 1"] * 8, "print(x)"]


def fresh() -> None:
    eryx = importlib.import_module("eryx")
    race(
        100,
        {
            "wasmhost.run": lambda: wasmhost.run("print(1)").stdout == "1\n",
            "pyeryx": lambda: eryx.Sandbox().execute("print(1)").stdout_text.strip() == "1",
        },
    )


def confined() -> None:
    host = wasmhost.Host(isolation="required")
    # -S skips the `.pth` files of this installation, which would slow the peer.
    command = [sys.executable, "-S", "-c", "print(1)"]
    race(
        50,
        {
            "wasmhost, confined": lambda: host.run("print(1)").stdout == "1\n",
            "spawning python3": lambda: subprocess.run(command, capture_output=True).stdout == b"1\n",
        },
    )


def steps() -> None:
    eryx, monty = importlib.import_module("eryx"), importlib.import_module("pydantic_monty")

    def ours() -> bool:
        with wasmhost.session() as session:
            return [session.run(step) for step in STEPS][-1].stdout == "8\n"

    def on_eryx() -> bool:
        session = eryx.Session()
        return bool([session.execute(step) for step in STEPS][-1].stdout_text.strip() == "8")

    def on_monty() -> bool:
        with pool.checkout() as session:
            return bool([session.feed_run(step) for step in [*STEPS[:-1], "x"]][-1] == 8)

    with monty.Monty() as pool:
        race(40, {"wasmhost.session": ours, "pyeryx": on_eryx, "pydantic-monty": on_monty})


def threads() -> None:
    for source, repeats in (("sum(i * i for i in range(200_000))", 10), ("print(1)", 100)):

        def work(source: str = source) -> bool:
            return wasmhost.run(source).succeeded

        gains = [timed(work, repeats, 1) / timed(work, repeats, 2) for _ in range(ROUNDS + 1)][1:]
        print_ratio(gains, f"the throughput of one thread, on two: {source}")


def race(repeats: int, sides: dict[str, Callable[[], bool]]) -> None:
    """As `race` in `measure.rs`."""
    latencies: dict[str, list[float]] = {name: [] for name in sides}
    crowded: dict[str, list[float]] = {name: [] for name in sides}
    cpu = dict.fromkeys(sides, 0.0)
    for work in sides.values():
        timed(work, 3, 1)
    for number in range(ROUNDS):
        for name, work in sides.items():
            before = cpu_time()
            latencies[name].append(timed(work, repeats, 1))
            cpu[name] += (cpu_time() - before) / repeats / ROUNDS
            if number % 3 == 0:
                crowded[name].append(1 / timed(work, repeats, os.cpu_count() or 1))
    for name in sides:
        latency, throughput = statistics.median(latencies[name]), statistics.median(crowded[name])
        print(f"  {latency * 1000:8.2f}ms {cpu[name] * 1000:8.2f}ms CPU {throughput:8.1f}/s  {name}")
    ours, *peers = sides
    for name in peers:
        print_ratio(
            [first / second for first, second in zip(latencies[ours], latencies[name], strict=True)], name
        )


def timed(work: Callable[[], bool], repeats: int, callers: int) -> float:
    """The time for each run, where each of `callers` threads makes `repeats`."""
    with ThreadPoolExecutor(callers) as pool:
        started = time.perf_counter()
        assert all(pool.map(lambda _: all(work() for _ in range(repeats)), range(callers)))
        return (time.perf_counter() - started) / repeats / callers


def cpu_time() -> float:
    """Of this process, and of its children, dead or alive."""
    alive = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = stat.read_text().rpartition(")")[2].split()
        except OSError:
            continue
        alive += int(fields[11]) + int(fields[12]) if int(fields[1]) == os.getpid() else 0
    return sum(os.times()[:4]) + alive / 100


def print_ratio(ratios: list[float], name: str) -> None:
    spread = f"{min(ratios):.2f} to {max(ratios):.2f} over {len(ratios)} rounds"
    print(f"  {statistics.median(ratios):9.2f}\N{MULTIPLICATION SIGN}  ({spread})  {name}")


if __name__ == "__main__":
    {"fresh": fresh, "confined": confined, "steps": steps, "threads": threads}[sys.argv[1]]()
