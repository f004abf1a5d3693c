"""Threads, signals, forks and exits."""

import contextlib
import json
import signal
import subprocess
import sys
import threading

import wasmhost


def test_other_threads_run_while_a_guest_does():
    stop, reports = threading.Event(), []
    source = "import wasmhost\nwhile not wasmhost.tools.stopped(): pass"
    policy = {"tool": [{"name": "stopped"}]}
    tool = wasmhost.Tool(stop.is_set, name="stopped")
    spinning = threading.Thread(target=lambda: reports.append(wasmhost.run(source, policy, tools=[tool])))
    spinning.start()
    assert wasmhost.run("print(1)").stdout == "1\n"
    stop.set()
    spinning.join()
    assert reports[0].succeeded


@contextlib.contextmanager
def start(program, tmp_path):
    prelude = f"""
import asyncio, os, signal, wasmhost
# A job in the background inherits SIGINT ignored, and Python leaves it so.
signal.signal(signal.SIGINT, signal.default_int_handler)
policy = {{"dir": [{{"path": {str(tmp_path)!r}, "access": "write"}}],
    "token": {{"t": {{"provider": "p"}}}}, "limits": {{"timeout": "unlimited"}}}}
say = lambda text: print(text, end="", flush=True)
host = wasmhost.Host(token_providers=[
    wasmhost.TokenProvider("p", lambda _: "s3cr3t-token", lambda _: say("revoked\\n"))])
spin = "open('a', 'w').close(); print('up')\\nwhile True: pass"
"""
    with subprocess.Popen(
        [sys.executable, "-c", prelude + program], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as child:
        try:
            yield child
        finally:
            # Or a test that has failed would wait for a guest that never ends.
            child.kill()


def last_outcome():
    listing = subprocess.run(
        [sys.executable, "-m", "wasmhost", "audit", "list", "--json"], capture_output=True, check=True
    )
    return json.loads(listing.stdout)[-1]["outcome"]


def test_ctrl_c_stops_the_guest_revokes_and_applies_nothing(tmp_path):
    for program in (
        "host.run(spin, policy, on_stdout=say)",
        "asyncio.run(host.arun(spin, policy, on_stdout=say))",
        "host.session(policy, on_stdout=say).run(spin)",
    ):
        with start(program, tmp_path) as child:
            assert child.stdout.readline() == "up\n"
            child.send_signal(signal.SIGINT)
            stdout, stderr = child.communicate(timeout=120)
        assert (stdout, stderr.splitlines()[-1], last_outcome()) == (
            "revoked\n",
            "KeyboardInterrupt",
            "cancelled",
        )
    assert not list(tmp_path.iterdir())


def test_a_session_has_its_report_after_ctrl_c(tmp_path):
    program = "session = host.session(policy, on_stdout=say)\ntry: session.run(spin)\n"
    with start(program + "except KeyboardInterrupt: say(session.report.outcome)", tmp_path) as child:
        assert child.stdout.readline() == "up\n"
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=120) == ("revoked\ncancelled", "")


def test_a_session_that_is_left_open_at_exit_is_revoked_and_sealed(tmp_path):
    with start("session = host.session(policy); session.run('1'); del host", tmp_path) as child:
        assert child.communicate(timeout=120) == ("revoked\n", "")
    assert last_outcome() == "cancelled"


def test_a_forked_child_is_told_why_it_cannot_run(tmp_path):
    with start("host.run('1')\nif os.fork(): os.wait()\nelse: host.run('1')", tmp_path) as child:
        assert "was forked from one that had used wasmhost" in child.communicate(timeout=120)[1]


def test_a_forked_child_that_exits_leaves_its_parents_worker_alone():
    script = """
import gc, os, wasmhost
host = wasmhost.Host(isolation="required")
host.run("1")
wait, go = os.pipe()
if not os.fork():
    os.read(wait, 1)
    del host
    gc.collect()
    os._exit(0)
with host.session() as session:
    session.run("x = 7")
    os.write(go, b"!")
    os.wait()
    print(session.run("x").value)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300)
    assert done.stdout == "7\n", done.stderr
