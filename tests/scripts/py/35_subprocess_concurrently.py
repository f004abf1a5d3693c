import asyncio, os, queue, signal, subprocess, sys, threading
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE, Popen

def python(source, *args):
    return [sys.executable, "-c", source, *args]

CAT = python("import os\nwhile data := os.read(0, 65536): open(1, 'wb', closefd=False).write(data)")
# None of these ends until all four have started.
MEET = "import os, sys, time; open(sys.argv[1], 'w').close()\nwhile len(os.listdir(os.path.dirname(sys.argv[1]))) < 4: time.sleep(0.01)\nprint(sys.argv[1])"

os.mkdir("threads")
with ThreadPoolExecutor(4) as pool:
    print(list(pool.map(lambda n: subprocess.check_output(python(MEET, f"threads/{n}"), text=True), range(4))))

def by_loop(file, lines):
    for line in file:
        lines.put(line)

def by_iter(file, lines):
    for line in iter(file.readline, file.read(0)):
        lines.put(line)

def by_size(file, lines):
    while part := file.read(4):
        lines.put(part)

def by_descriptor(file, lines):
    while part := os.read(file.fileno(), 100):
        lines.put(part)

# The thread waits for output that comes only once the main thread has written.
for read in by_loop, by_iter, by_size, by_descriptor:
    for text in False, True:
        with Popen(CAT, stdin=PIPE, stdout=PIPE, text=text) as child:
            lines = queue.Queue()
            thread = threading.Thread(target=read, args=(child.stdout, lines))
            thread.start()
            for line in b"one\n", b"two\n":
                os.write(child.stdin.fileno(), line)
                print(repr(lines.get()), end=" ")
            child.stdin.close()
            thread.join()
    print()

with Popen(CAT, stdin=PIPE, stdout=PIPE, encoding="utf-8") as child, ThreadPoolExecutor() as pool:
    lines = pool.submit(child.stdout.readlines)
    for piece in b"a\xc3", b"\xa9\r", b"\nb":
        os.write(child.stdin.fileno(), piece)
        threading.Event().wait(0.05)
    child.stdin.close()
    print(lines.result())

large = b"0123456789" * 100_000
with Popen(CAT, stdin=PIPE, stdout=PIPE) as child:
    def feed():
        child.stdin.write(large)
        child.stdin.close()
    threading.Thread(target=feed).start()
    print(child.stdout.read() == large)

with Popen(python("while True: pass")) as child:
    threading.Timer(0.01, child.kill).start()
    print(child.wait())

async def meet(number):
    child = await asyncio.create_subprocess_exec(*python(MEET, f"tasks/{number}"), stdout=PIPE)
    return (await child.communicate())[0], child.returncode

async def main():
    os.mkdir("tasks")
    print(await asyncio.gather(*map(meet, range(4))))
    child = await asyncio.create_subprocess_exec(*CAT, stdin=PIPE, stdout=PIPE, stderr=PIPE)
    child.stdin.write(b"line\n")
    await child.stdin.drain()
    print(await child.stdout.readline(), await child.communicate(large) == (large, b""))
    child = await asyncio.create_subprocess_exec(*python("while True: pass"), stdin=PIPE)
    try:
        await asyncio.wait_for(child.wait(), 0.01)
    except TimeoutError:
        child.terminate()
    print(await child.wait())
    try:
        await asyncio.create_subprocess_exec("no-such-program")
    except FileNotFoundError as error:
        print(error)
    print(await asyncio.to_thread(subprocess.check_output, python("print(1)")))
    signalled = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, signalled.set)
    os.kill(os.getpid(), signal.SIGTERM)
    print(await signalled.wait())

asyncio.run(main())
