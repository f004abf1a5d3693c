"""Sessions that are interrupted, or called by their own callbacks."""

import asyncio

import anyio
import pytest
import wasmhost

REFUSAL = "a session cannot be called by what it waits for"
CALL = "from wasmhost import tools; tools.act()"


def policy(**more):
    return {"tool": [{"name": "act"}], "limits": {"timeout": "20s"}, **more}


def acting(function):
    return [wasmhost.Tool(function, name="act")]


@pytest.mark.anyio
@pytest.mark.parametrize("canceller", ["asyncio", "anyio"])
async def test_a_cancelled_step_leaves_its_report(writable, canceller):
    started = asyncio.Event()
    session = await wasmhost.asession(writable, on_stdout=lambda _: started.set())
    spin = "open('a', 'w').close(); print(1)\nwhile True: pass"
    if canceller == "asyncio":
        step = asyncio.create_task(session.run(spin))
        await started.wait()
        step.cancel()
        with pytest.raises(asyncio.CancelledError):
            await step
    else:
        async with anyio.create_task_group() as group:
            group.start_soon(session.run, spin)
            await started.wait()
            group.cancel_scope.cancel()
    assert (session.report.outcome, session.report.commit) == ("cancelled", "discarded")
    assert (await session.close()).outcome == "cancelled"


@pytest.mark.parametrize("call", [lambda session: session.run("1"), lambda session: session.close()])
def test_a_tool_that_calls_its_own_session_is_refused_and_the_session_goes_on(call, caplog):
    with wasmhost.session(policy(), tools=acting(lambda: call(session))) as session:
        assert REFUSAL in session.run(CALL).error and REFUSAL in caplog.text
        assert session.run("6 * 7").value == 42


def test_a_tool_may_call_another_session_but_not_its_own_through_that():
    with (
        wasmhost.session(policy(), tools=acting(lambda: outer.run("7").value)) as inner,
        wasmhost.session(policy(), tools=acting(lambda: inner.run(CALL).error)) as outer,
    ):
        assert REFUSAL in outer.run(CALL).value
        assert inner.run(CALL).value == 7


def test_a_tool_may_cancel_its_own_session():
    with wasmhost.session(policy(), tools=acting(lambda: session.cancel().outcome)) as session:
        assert session.run(CALL).report.outcome == "cancelled"


@pytest.mark.anyio
async def test_an_async_tool_is_refused_too_but_not_a_task_that_it_leaves_behind():
    left = []

    async def act():
        with pytest.raises(wasmhost.Error, match=REFUSAL):
            await session.run("1")
        left.append(asyncio.create_task(session.run("6 * 7")))

    async with wasmhost.asession(policy(), tools=[act]) as session:
        assert (await session.run(CALL)).succeeded
        assert (await left[0]).value == 42
