"""Run by `test_ray.py` in a network namespace of its own. Usage: DIRECTORY COMPONENT."""

import fcntl
import os
import signal
import socket
import struct
import sys
import threading
import time
from pathlib import Path

import pytest
import ray
import wasmhost
from wasmhost.ray import Task, map, stream

SET_FLAGS, UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
directory, component = (Path(argument) for argument in sys.argv[1:])


def make_host():
    def effect(name: str, deaths: int = 0):
        with (directory / name).open("a") as file:
            file.write("x")
        if len((directory / name).read_text()) <= deaths:
            os.kill(os.getpid(), signal.SIGKILL)
        return os.getpid()

    # As on another machine, each worker has its own key.
    home = directory / f"home-{os.getpid()}"
    home.mkdir(mode=0o700)
    (home / "cache").symlink_to(os.environ["CACHE"])
    return wasmhost.Host(home, tools=[effect])


def causing(name, deaths=0):
    return f"import wasmhost; print(wasmhost.tools.effect(name={name!r}, deaths={deaths}))"


ray.init(
    address="local",
    num_cpus=2,
    include_dashboard=False,
    _node_ip_address="127.0.0.1",
    object_store_memory=80 << 20,
)
policy = {"tool": [{"name": "effect"}], "subtasks": {"max": 1}}
tasks = [causing(f"task{index}", deaths=int(index == 3)) for index in range(10)]
tasks += [
    Task(causing("harmless", deaths=1), retries=1),
    Task(component, policy={}),
    Task("console.log(1); process.exit(2)", language="javascript"),
    Task(b"junk"),
    "import wasmhost; wasmhost.run_task(code='print(1)', policy={})",
]
results = map(tasks, policy, logs=directory / "logs", make_host=make_host)

assert [result.index for result in results if result.lost] == [3]
assert results[3].report is None and "may have had effects" in results[3].error
assert all((directory / f"task{index}").read_text() == "x" for index in range(10))
assert (results[10].attempts, results[10].report.succeeded, (directory / "harmless").read_text()) == (
    2,
    True,
    "xx",
)
assert (results[11].report.stdout, results[12].report.exit_code) == ("hello\n", 2)
assert "not a WebAssembly binary" in results[13].error

finished = [result for result in results if result.report]
assert len(finished) == 13 and all(result.verify() > 2 for result in finished)
assert len(list((directory / "logs").iterdir())) == 14
assert 2 <= len({result.key for result in finished}) <= 4
finished[0].report.audit.write_text(finished[0].report.audit.read_text().replace("task0", "task9"))
with pytest.raises(wasmhost.Error, match="altered"):
    finished[0].verify()

unstarted = map(["1", "2"], logs=directory / "logs", make_host=lambda: 1 / 0, progress=False)
assert all("no worker could start" in result.error and not result.lost for result in unstarted)

live = directory / "live"
live.mkdir()
token = {
    "command": ["sh", "-c", "touch s3cr3t-$WASMHOST_SESSION; echo s3cr3t-$WASMHOST_SESSION"],
    "revoke": ["sh", "-c", "sleep 1; rm $(cat)"],
    "directory": str(live),
}
sleeper = Task("import time; time.sleep(600)", policy={"token": {"t": token}, "limits": {"timeout": "10m"}})


def wait_for_tokens(count):
    while len(list(live.iterdir())) < count:
        time.sleep(0.05)


def interrupt():
    wait_for_tokens(2)
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


# It may have been inherited as ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt).start()
with pytest.raises(KeyboardInterrupt):
    map([sleeper] * 3, logs=directory / "logs", make_host=make_host, progress=False)
assert not list(live.iterdir())

abandoned = stream([sleeper, "1"], logs=directory / "logs", make_host=make_host, progress=False)
assert next(abandoned).index == 1
wait_for_tokens(1)
abandoned.close()
assert not list(live.iterdir())
ray.shutdown()
