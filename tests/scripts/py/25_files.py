import atexit
import contextlib
import filecmp
import fileinput
import glob
import logging
import os
import shelve
import shutil
import sqlite3
import tarfile
import tempfile
from pathlib import Path

os.makedirs("work/tmp", exist_ok=True)
Path("work/tmp/a.txt").write_text("one\ntwo\n")
shutil.copy2("work/tmp/a.txt", "work/b.txt")
with tempfile.NamedTemporaryFile("w+", suffix=".csv", delete=False) as scratch:
    scratch.write("x")
shutil.move(scratch.name, "work/moved.csv")
with tarfile.open("all.tar.gz", "w:gz") as archive:
    archive.add("work")
with tarfile.open("all.tar.gz") as archive:
    archive.extractall("out", filter="data")
print(sorted(glob.glob("out/**/*.*", recursive=True)), filecmp.cmp("work/b.txt", "out/work/tmp/a.txt", shallow=False))
print([(root, sorted(files)) for root, _, files in os.walk("work")], list(fileinput.input("work/b.txt")))
with contextlib.closing(sqlite3.connect("data.db")) as database, database:
    database.execute("create table t(j)")
    database.execute("""insert into t values ('{"a": 2}')""")
    print(database.execute("select json_extract(j, '$.a'), row_number() over () from t").fetchall())
with shelve.open("shelf") as shelf:
    shelf["k"] = {1}
    print(dict(shelf))
with open(os.devnull, "w") as null, contextlib.redirect_stdout(null):
    print("unseen")
logging.basicConfig(filename="app.log", format="%(levelname)s %(filename)s:%(lineno)d %(message)s")
logging.error("logged")
for attempt in (lambda: open("absent"), lambda: os.mkdir("work"), lambda: os.rmdir("work"), lambda: open("work")):
    try:
        attempt()
    except OSError as error:
        print(type(error).__name__, error)
print(Path("app.log").read_text(), Path(__file__).resolve().parent == Path.cwd(), os.access("work/b.txt", os.R_OK))
with tarfile.open("all.tar.gz") as archive:
    print(oct(archive.getmember("work/b.txt").mode))
atexit.register(print, "at exit")
