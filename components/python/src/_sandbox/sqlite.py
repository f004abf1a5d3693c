"""Makes up for what SQLite is built without: local time, and WAL mode."""

import contextlib
import functools
import os
import sqlite3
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
        connection.create_function(name, -1, functools.partial(_in_utc, name), deterministic=True)
    return connection


def _is_in_wal_mode(path: str) -> bool:
    """SQLite would say that such a file is not a database."""
    if path not in ("", ":memory:") and not path.startswith("file:"):
        with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
            header = file.read(20)
            return header.startswith(b"SQLite format 3") and header[19:] == b"\2"
    return False


def _in_utc(name: str, *args: object) -> Any:
    """Local time is UTC, so these modifiers change nothing. SQLite would give NULL for them."""
    first = 2 if name == "strftime" else 1
    kept = [*args[:first], *(each for each in args[first:] if str(each).lower() not in ("localtime", "utc"))]
    return _unadapted().execute(f"SELECT {name}({','.join('?' * len(kept))})", kept).fetchone()[0]


@functools.cache
def _unadapted() -> sqlite3.Connection:
    return _connect(":memory:")
