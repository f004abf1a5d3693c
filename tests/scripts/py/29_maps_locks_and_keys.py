import fcntl
import hashlib
import mmap
import re
import struct
from pathlib import Path

log = Path("app.log")
log.write_bytes(b"hello world\nERROR one\nok\nERROR two\n")
with log.open("r+b") as file, mmap.mmap(file.fileno(), 0) as view:
    print(view.readline(), view.find(b"ERROR"), len(view), re.findall(rb"ERROR (\w+)", view))
    view[:5] = b"HELLO"
    print(log.read_bytes()[:11])
    struct.pack_into("2s", view, 6, b"WO")
with log.open("r+b") as file:
    view = mmap.mmap(file.fileno(), 0)
struct.pack_into("2s", view, 8, b"RL")
del view
with log.open("rb") as file:
    view = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
print(list(iter(view.readline, b"")), hashlib.md5(view).hexdigest())
try:
    view[0] = 0
except TypeError as error:
    print(error)

with open("job.lock", "w") as second:
    with open("job.lock", "w") as first:
        fcntl.flock(first, fcntl.LOCK_EX)
        try:
            fcntl.flock(second, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print("already running")
    fcntl.flock(second, fcntl.LOCK_EX | fcntl.LOCK_NB)

print(hashlib.scrypt(b"password", salt=b"NaCl", n=64, r=3, p=2, dklen=40).hex())
