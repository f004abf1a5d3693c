import csv
import gzip
import io
import sqlite3
import sys
from datetime import datetime

moment = datetime(2024, 3, 5, 7, 8)
print(f"{moment:%-d %b, %l:%M%P|%k|%^a|%#p|%_m|%-j|%5Y|%e|%%l|%Q|100%}")

db = sqlite3.connect("app.db")
db.execute("PRAGMA journal_mode=WAL")
db.execute("CREATE TABLE events (at TEXT, added TEXT NOT NULL DEFAULT (datetime('now', 'localtime')))")
db.execute("CREATE INDEX by_day ON events (date(at))")
db.execute("INSERT INTO events (at) VALUES ('2024-03-05 07:08')")
print(db.execute("SELECT date(at, 'localtime', '+1 day'), strftime('%H', at, 'utc'), date('x') FROM events").fetchall())
db.commit()
db.close()

print(min(sys.maxsize, 3_000_000_000), sys.maxsize)
csv.field_size_limit(sys.maxsize)
print(gzip.open(io.BytesIO(gzip.compress(b"whole"))).read())
