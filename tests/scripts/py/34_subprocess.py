import os, select, selectors, shutil, signal, subprocess, sys, tempfile
from subprocess import DEVNULL, PIPE, STDOUT, Popen, run

def python(source, *args):
    return [sys.executable, "-c", source, *args]

CAT = python("import shutil, sys; shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer)")
BOTH = python("import os; os.write(1, b'a'); os.write(2, b'b'); os.write(1, b'c')")
ENDLESS = python("print('started', flush=True)\nwhile True: pass")

def fails(call, *args, **options):
    try:
        call(*args, **options)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        return error

done = run(python("import sys; print(sys.argv); sys.exit('no')", "a b", "é"), capture_output=True, text=True)
print(done.returncode, repr(done.stdout), repr(done.stderr))
print(fails(subprocess.check_output, python("raise SystemExit(3)")).returncode)
print(run(BOTH, stdout=PIPE, stderr=STDOUT).stdout, run(BOTH, stdout=DEVNULL, stderr=PIPE).stderr)
large = bytes(range(256)) * 4000
print(run(CAT, input=large, capture_output=True).stdout == large, run(CAT, stdin=DEVNULL, stdout=PIPE).stdout)
print(run(python("pass"), input=large, capture_output=True).returncode)

os.mkdir("sub")
os.putenv("PUT", "put")
where = python("import os; print(os.path.basename(os.getcwd()), os.getenv('A'), os.getenv('PUT'))")
print(subprocess.check_output(where, cwd="sub", env={"A": "a"}), subprocess.check_output(where))
with Popen(python("import os; print(os.getpid(), os.getppid())"), stdout=PIPE, text=True) as child:
    print(child.stdout.read().split() == [str(child.pid), str(os.getpid())])

open("plain", "w").close()
for error in fails(run, ["no-such-program"]), fails(run, ["./plain"]), fails(run, CAT, cwd="absent"):
    print(type(error).__name__, error)
print(fails(run, python("\0")), fails(run, CAT, env={"A=": ""}))
with open("tool", "w") as file:
    file.write(f"#!{sys.executable}\nimport sys; print(sys.argv)")
os.chmod("tool", 0o755)
print(subprocess.check_output(["./tool", "x"]), shutil.which("tool", path="sub:."), shutil.which("plain", path="."))
print(shutil.which(sys.executable) == sys.executable, shutil.which("no-such-program"), os.access(sys.executable, os.X_OK))
print(os.path.isfile(os.path.realpath(sys.executable)))

# Each line comes back before the next is sent.
with Popen(python("import sys\nfor line in sys.stdin: print(line.upper(), end='', flush=True)"), stdin=PIPE, stdout=PIPE, text=True, bufsize=1) as child:
    for word in "one", "two":
        print(select.select([child.stdout], [], [], 0)[0], child.poll(), end=" ")
        child.stdin.write(word + "\n")
        with selectors.DefaultSelector() as selector:
            selector.register(child.stdout, selectors.EVENT_READ)
            print(len(selector.select()), child.stdout.readline(), end="")
    os.set_blocking(child.stdout.fileno(), False)
    print(type(fails(os.read, child.stdout.fileno(), 1)).__name__)
print(child.returncode, type(fails(os.kill, child.pid, 0)).__name__, type(fails(os.waitpid, child.pid, 0)).__name__)

first = Popen(python("while True: print('y' * 999)"), stdout=PIPE, stderr=PIPE)
second = Popen(python("print(len(input()))"), stdin=first.stdout, stdout=PIPE)
first.stdout.close()
print(second.communicate()[0], b"BrokenPipeError: [Errno 32] Broken pipe" in first.stderr.read(), first.wait() != 0)

for end in Popen.kill, Popen.terminate, lambda child: os.killpg(os.getpgid(child.pid), signal.SIGHUP):
    with Popen(ENDLESS, stdout=PIPE, start_new_session=True) as child:
        child.stdout.readline()
        print(type(fails(child.communicate, timeout=0.01)).__name__, fails(child.wait, 0.01).timeout, end=" ")
        end(child)
        print(child.wait())
print(type(fails(run, ENDLESS, stdout=DEVNULL, timeout=0.05)).__name__)

with open("in", "wb") as file:
    file.write(large)
with open("in", "rb") as source, open("out", "wb") as sink:
    source.seek(5)
    child = Popen(CAT, stdin=source, stdout=sink)
print(child.wait(), open("out", "rb").read() == large[5:])
with tempfile.TemporaryFile() as file:
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(file.fileno(), 1)
    run(BOTH, stderr=STDOUT)
    os.dup2(saved, 1)
    file.seek(0)
    print(file.read())

reader, writer = os.pipe()
os.write(writer, b"early, ")
child = Popen(CAT, stdin=reader, stdout=PIPE)
os.close(reader)
os.write(writer, b"late")
os.close(writer)
print(child.communicate())

print(os.spawnv(os.P_WAIT, sys.executable, python("raise SystemExit(4)")))
pid = os.spawnl(os.P_NOWAIT, sys.executable, *python("raise SystemExit(5)"))
status = os.waitpid(pid, 0)[1]
print(os.WIFEXITED(status), os.WEXITSTATUS(status), os.waitstatus_to_exitcode(status), flush=True)
os.execv(sys.executable, python("print('replaced'); raise SystemExit(6)"))
