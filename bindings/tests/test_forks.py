"""Forking a session, and resuming one."""

import asyncio
import signal
import subprocess
import sys

import pytest
import wasmhost

RECORDED = {"audit": {"replay": True}, "tool": [{"name": "count"}]}
COUNT = "from wasmhost import tools; xs.append(tools.count()); xs"


def counter():
    calls = []

    def count() -> int:
        calls.append(0)
        return len(calls)

    return count


def test_a_fork_has_the_variables_and_the_options_and_outlives_its_parent():
    printed = []
    with wasmhost.session(RECORDED, tools=iter([counter()]), on_stdout=printed.append) as parent:
        assert parent.run(f"print('once'); xs = []; {COUNT}").value == [1]
        fork = parent.fork()
        assert parent.run(COUNT).value == [1, 2]
    del parent
    with fork:
        assert fork.run(f"print('more'); {COUNT}").value == [1, 3]
    assert "".join(printed) == "once\nmore\n"


def test_an_async_session_forks_even_before_its_first_step():
    async def main():
        async with wasmhost.asession(RECORDED, tools=[counter()]) as parent, await parent.fork() as fork:
            await parent.run("xs = [0]")
            return (await fork.run(f"xs = []; {COUNT}")).value, (await parent.run("xs")).value

    assert asyncio.run(main()) == ([1], [0])


def test_a_session_that_is_not_recorded_says_how_to_be():
    with wasmhost.session() as session, pytest.raises(wasmhost.Error, match="replay = true"):
        session.fork()


def test_a_session_resumes_after_its_process_was_killed():
    program = f"""import os, signal, wasmhost
session = wasmhost.session({RECORDED})
session.run("xs = [7]; open('/tmp/f', 'w').write('kept')")
print(session.id, flush=True)
os.kill(os.getpid(), signal.SIGKILL)"""
    killed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    with wasmhost.Host().resume(killed.stdout.strip(), RECORDED, tools=[counter()]) as session:
        assert session.run(COUNT).value == [7, 1]
        assert session.read_file("/tmp/f") == b"kept"
