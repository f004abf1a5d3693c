"""What agents' scripts mostly do. Each function is one workload."""

import csv
import io
import json
import random
import re
from collections import Counter, defaultdict
from typing import Any

_random = random.Random(0)
_WORDS = ["".join(_random.choices("abcdefghijklmnop", k=_random.randint(3, 9))) for _ in range(2000)]
_ROWS: list[dict[str, Any]] = [
    {"id": n, "user": _random.choice(_WORDS), "status": _random.choice([200, 404, 500]), "ms": n % 997 / 7}
    for n in range(40_000)
]
_JSON = "\n".join(map(json.dumps, _ROWS))
_CSV = "\n".join(["id,user,status,ms", *(",".join(map(str, row.values())) for row in _ROWS)])
_LOG = "\n".join(f"{row['id']} GET /users/{row['user']} {row['status']} {row['ms']:.1f}ms" for row in _ROWS)


def parsing() -> object:
    line = re.compile(r"(\d+) (\w+) (\S+) (\d+) ([\d.]+)ms")
    return (
        [json.loads(text) for text in _JSON.splitlines()],
        [(int(row["id"]), float(row["ms"])) for row in csv.DictReader(io.StringIO(_CSV))],
        [match.groups() for match in line.finditer(_LOG)],
    )


def grouping() -> object:
    times = defaultdict(list)
    for row in _ROWS:
        times[row["user"], row["status"]].append(row["ms"])
    means = {f"{user}:{status}": sum(each) / len(each) for (user, status), each in times.items()}
    return means, Counter(_LOG.split()).most_common(10)


def sorting() -> object:
    return sorted(_ROWS, key=lambda row: (row["user"], -row["ms"])), sorted(_LOG.split())


def calls(n: int = 28) -> int:
    return n if n < 2 else calls(n - 1) + calls(n - 2)


def loops() -> object:
    total = 0
    for n in range(1_000_000):
        if n % 3 == 0 or n % 5 == 0:
            total = (total + n * 2) % 1_000_003
    return total
