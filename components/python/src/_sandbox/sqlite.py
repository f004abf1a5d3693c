"""Makes up for what SQLite is built without: local time, and WAL mode."""

import contextlib
import functools
import os
import sqlite3
import time
from typing import Any

_connect = sqlite3.connect
_DATE_FUNCTIONS = ("date", "time", "datetime", "julianday", "unixepoch", "strftime")


def install() -> None:
    connect = functools.wraps(_connect)(_connect_adapted)
    for module in (sqlite3, sqlite3.dbapi2):
        vars(module).update(connect=connect)


def _connect_adapted(database: Any, *args: Any, **options: Any) -> sqlite3.Connection:
    connection: sqlite3.Connection = _connect(database, *args, **options)
    if _is_in_wal_mode(os.fsdecode(database)):
        connection.close()
        raise sqlite3.OperationalError(
            f"the sandbox cannot open {database}, which is in WAL mode; "
            "run PRAGMA journal_mode=DELETE on it outside the sandbox first"
        )
    for name in _DATE_FUNCTIONS:
        connection.create_function(name, -1, functools.partial(_with_local_time, name), deterministic=True)
    return connection


def _is_in_wal_mode(path: str) -> bool:
    """SQLite would say that such a file is not a database."""
    if path not in ("", ":memory:") and not path.startswith("file:"):
        with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
            header = file.read(20)
            return header.startswith(b"SQLite format 3") and header[19:] == b"\2"
    return False


def _with_local_time(name: str, *args: object) -> Any:
    """SQLite would give NULL for the modifiers `localtime` and `utc`, so each becomes a shift."""
    start = 1 if name == "strftime" else 0
    kept = list(args[: start + 1])
    for modifier in args[start + 1 :]:
        wanted = str(modifier).lower()
        if wanted in ("localtime", "utc") and (seconds := _call("unixepoch", kept[start:])) is not None:
            if wanted == "localtime":
                shift = time.localtime(seconds).tm_gmtoff
            else:
                shift = int(time.mktime((*time.gmtime(seconds)[:8], -1))) - seconds
            modifier = f"{shift} seconds"
        kept.append(modifier)
    return _call(name, kept)


def _call(name: str, args: list[object]) -> Any:
    return _unadapted().execute(f"SELECT {name}({','.join('?' * len(args))})", args).fetchone()[0]


@functools.cache
def _unadapted() -> sqlite3.Connection:
    return _connect(":memory:")
