import errno, faulthandler, os, stat, sys, tempfile

def fails(function, *args):
    try: function(*args)
    except OSError as error: return errno.errorcode[error.errno]

sys.stdout.flush()
saved = os.dup(1)
with open("log.txt", "w") as log:
    os.dup2(log.fileno(), 1)
other = open("other.txt", "w")
print("to the log", flush=True)
os.write(1, b"raw\n")
os.dup2(saved, 1)
os.close(saved)
other.close()
print(log.closed, repr(open("log.txt").read()), repr(open("other.txt").read()), fails(os.close, saved))

with tempfile.TemporaryFile(buffering=0) as scratch:
    copy = os.dup(scratch.fileno())
    os.write(copy, b"shared offset")
    print(scratch.tell())
with os.fdopen(copy, "r+") as again:
    again.seek(7)
    print(again.read(), os.fstat(copy).st_size, os.stat(copy).st_size)
print(fails(os.fstat, copy), fails(os.dup, 987), fails(open, "."))

with open("in.txt", "w") as file: file.write("first\nsecond\n")
with open("in.txt", "a") as file: print(file.tell(), file.name, file.mode, file.buffer.raw.mode)
with open("in.txt") as file: os.dup2(file.fileno(), 0)
print(input(), sys.stdin.read().split())

null = os.open(os.devnull, os.O_RDWR)
print(os.write(null, b"gone"), os.read(null, 9), os.isatty(null), stat.S_ISCHR(os.fstat(null).st_mode))
os.close(null)
with open(os.devnull, "w") as file: print(file.write("x"), file.fileno() > 2, os.path.exists(os.devnull))
print(open("/dev/zero", "rb").read(2), len(open("/dev/urandom", "rb").read(5)))

reader, writer = os.pipe()
with os.fdopen(writer, "w") as file: file.write("through a pipe")
with os.fdopen(reader) as file: print(file.read(), file.seekable())

directory = os.open(".", os.O_RDONLY)
copy = os.dup(directory)
os.close(directory)
print(os.stat("in.txt", dir_fd=copy).st_size)

os.umask(0o027)
print(oct(os.umask(0o022)))
faulthandler.enable(os.dup(2))
print(faulthandler.is_enabled(), faulthandler.disable())

class Keeper:
    opener, remove = open, os.remove
print(Keeper().opener("in.txt").read(5), Keeper().remove("in.txt"))
