"""Python functions as tools, approvers, token providers and sinks."""

import asyncio
import contextvars
import functools
import gc
import json
import threading
import time
import weakref
from collections.abc import Sequence
from typing import Literal

import pytest
import wasmhost

USER = contextvars.ContextVar("user")


def granting(*names):
    return {"tool": [{"name": name} for name in names]}


def calling(*calls):
    each = "try: print(eval(call))\n    except Exception as error: print(error)"
    return f"from wasmhost import *\nfor call in {list(calls)}:\n    {each}"


def test_a_function_is_a_tool_with_a_schema_and_checked_arguments(caplog):
    def add(a: int, b: float | None = None) -> float:
        """Adds."""
        if a < 0:
            raise wasmhost.ToolError("too small") if a == -1 else ValueError("password hunter2")
        return a + (b or 0)

    source = calling(
        "tools.add(a=1, b=2)",
        "tools.add(a='1')",
        "tools.add(c=1)",
        "tools.add(a=-1)",
        "tools.add(a=-2)",
        "list_tools()",
    )
    lines = wasmhost.run(source, granting("add"), tools=[add]).stdout.splitlines()
    expected = [
        "3",
        "`a` must be integer, not string",
        "missing a required argument",
        "too small",
        "raised ValueError",
        "'required': ['a']",
    ]
    assert all(part in line for part, line in zip(expected, lines, strict=True)), lines
    assert "hunter2" not in lines[4] and "hunter2" in caplog.text and "Adds." in lines[5]
    assert "no [[tool]] entry grants it" in wasmhost.run(calling("tools.add(a=1)"), tools=[add]).stdout


def test_tools_run_together_in_the_callers_context_and_may_run_a_session_of_their_own():
    both = threading.Barrier(2, timeout=60)

    def meet():
        both.wait()
        return USER.get() + wasmhost.run("print(1, end='')").stdout

    async def later():
        return await asyncio.sleep(0, "async")

    USER.set("ada")
    source = "import {tools} from 'wasmhost';"
    source += "console.log(...await Promise.all([tools.meet({}), tools.meet({}), tools.later({})]))"
    assert (
        wasmhost.run(source, granting("meet", "later"), language="javascript", tools=[meet, later]).stdout
        == "ada1 ada1 async\n"
    )


@pytest.mark.anyio
async def test_an_async_tool_runs_on_the_callers_loop_and_is_cancelled_with_its_session():
    loop, cancelled = asyncio.get_running_loop(), asyncio.Event()

    async def hang():
        assert asyncio.get_running_loop() is loop
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    report = await wasmhost.arun(
        calling("tools.hang()"), {**granting("hang"), "limits": {"timeout": "3s"}}, tools=[hang]
    )
    assert report.limit == "timeout"
    await asyncio.wait_for(cancelled.wait(), 60)


def test_only_a_clear_yes_approves(site):
    policy, questions = {"http": [{"host": site.origin, "ask": True}]}, []
    for answer in (False, "n", 1, None, ZeroDivisionError, True, "session"):

        def approver(question, answer=answer):
            questions.append(question)
            return 1 / 0 if answer is ZeroDivisionError else answer

        assert wasmhost.run(site.fetch, policy, approver=approver).succeeded == (
            answer is True or answer == "session"
        )
    assert (
        len(site.seen) == 2
        and questions[0].details["url"] == f"{site.origin}/"
        and "asks: GET" in str(questions[0])
    )


@pytest.mark.anyio
async def test_a_providers_token_is_revoked_before_a_cancelled_task_ends(site):
    revoked = []

    async def issue(request):
        return f"s3cr3t-{request.trigger}"

    host = wasmhost.Host(token_providers=[wasmhost.TokenProvider("sso", issue, revoked.append)])
    policy = {"token": {"t": {"provider": "sso"}}, "http": [{"host": site.origin, "token": "t"}]}
    running = asyncio.create_task(host.arun(f"{site.fetch}\nwhile True: pass", policy, trigger="a"))
    while not site.seen and not running.done():
        await asyncio.sleep(0.01)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert (site.seen, revoked) == ([("/", "Bearer s3cr3t-a")], ["s3cr3t-a"])


def test_output_streams_while_the_guest_runs_and_a_sink_that_fails_stops_it():
    chunks, arrived = [], threading.Event()
    source = (
        "import os, wasmhost; os.write(1, b'a\\xc3'); assert wasmhost.tools.wait(); os.write(1, b'\\xa9')"
    )
    wait = wasmhost.Tool(lambda: arrived.wait(60), name="wait")
    report = wasmhost.run(
        source, granting("wait"), tools=[wait], on_stdout=lambda text: (chunks.append(text), arrived.set())
    )
    assert (report.succeeded, chunks, report.stdout) == (True, ["a", "é"], "")

    failed = wasmhost.run("while True: print(1)", on_stdout=lambda _: 1 / 0)
    assert failed.outcome == "failed" and "on_stdout raised ZeroDivisionError" in failed.message


def test_a_guest_cannot_change_what_a_partial_fixed_or_pass_another_type():
    def find(root: str, order: Literal["up", "down"], names: "Sequence[str]", _: "Absent | None" = None):  # noqa: F821
        return root

    tool = wasmhost.Tool(functools.partial(find, root="/bound"))
    assert tool.call(b'{"order": "up", "names": []}') == "/bound"
    for wrong in ({"root": "/"}, {"order": "left"}, {"names": "a"}):
        with pytest.raises(wasmhost.ToolError):
            tool.call(json.dumps({"order": "up", "names": [], **wrong}).encode())


def test_a_session_whose_callback_refers_to_it_is_collected():
    class Owner:
        def __init__(self):
            self.session = wasmhost.session(on_stdout=self.hear)

        def hear(self, text):
            self.heard = text

    owner = Owner()
    gc.collect()
    assert owner.session.run("print(1)").succeeded and owner.heard == "1\n"
    weak = weakref.ref(owner)
    del owner
    for _ in range(100):
        gc.collect()
        time.sleep(0.01 if weak() else 0)
    assert weak() is None
