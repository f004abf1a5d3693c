"""A real CodeAgent, on a scripted model."""

import pytest
import smolagents
import wasmhost
from smolagents.local_python_executor import InterpreterError
from wasmhost.smolagents import WasmhostExecutor


class Scripted(smolagents.Model):
    def __init__(self, *steps):
        super().__init__()
        self.steps = list(steps)

    def generate(self, *_, **__):
        return smolagents.ChatMessage("assistant", f"<code>\n{self.steps.pop(0)}\n</code>")


@smolagents.tool
def price(item: str, count: int = 1) -> int:
    """Gives a price.

    Args:
        item: What is bought.
        count: How many.
    """
    return len(item) * count


def agent_of(executor, *steps, tools=(), **options):
    return smolagents.CodeAgent(
        list(tools), Scripted(*steps), executor=executor, verbosity_level=-1, **options
    )


def seen_by(agent):
    return [str(step.error or step.observations) for step in agent.memory.steps[1:]]


def test_an_agent_keeps_variables_calls_tools_and_commits(tmp_path, writable):
    with WasmhostExecutor({**writable, "tool": [{"name": "price"}]}) as executor:
        agent = agent_of(
            executor,
            "import sys\ntotal = price(item, 3) + price(item='ab')\nprint(sys.platform)\ntotal",
            "print('before')\n1 / 0",
            "open('total', 'w').write(str(total))\n"
            "try:\n    final_answer({'total': total, 'set': {1}, 'long': 'x' * 2**21})\n"
            "except Exception:\n    print('caught')",
            tools=[price],
        )
        answer = agent.run("Go.", additional_args={"item": "it's"})
        assert not (tmp_path / "total").exists()
    assert answer == {"total": 14, "set": [1], "long": "x" * 2**21}
    value, failure, _ = seen_by(agent)
    assert "wasi\n" in value and value.endswith("14")
    assert "before" in failure and "ZeroDivisionError" in failure
    assert (tmp_path / "total").read_text() == "14" and executor.report.commit == "applied"


def test_a_tool_needs_its_grant_and_its_approval():
    marked = {"tool": [{"name": "price", "ask": True}]}
    for policy, answer, result in [({}, True, "denied"), (marked, False, "denied"), (marked, True, 3)]:
        with WasmhostExecutor(policy, approver=lambda _, answer=answer: answer) as executor:
            code = "try:\n    final_answer(price('abc'))\nexcept PermissionError:\n    final_answer('denied')"
            assert agent_of(executor, code, tools=[price]).run("Go.") == result


def test_an_answer_is_only_ever_data(tmp_path):
    hostile = f"class A:\n    def __reduce__(self): return open, ({str(tmp_path / 'made')!r}, 'w')\n"
    with WasmhostExecutor() as executor:
        answer = agent_of(executor, f"{hostile}    def __str__(self): return 'an A'\nfinal_answer(A())").run(
            "Go."
        )
    assert answer == "an A" and not (tmp_path / "made").exists()


def test_a_managed_agent_is_a_tool_that_takes_only_its_inputs():
    with WasmhostExecutor() as inner, WasmhostExecutor({"tool": [{"name": "helper"}]}) as outer:
        helper = agent_of(inner, "final_answer(n * 2)", name="helper", description="Doubles.")
        steps = ["helper('Go.', max_steps=99)", "final_answer(helper('Go.', {'n': 21}))"]
        agent = agent_of(outer, *steps, managed_agents=[helper])
        assert agent.run("Go.").endswith("42")
    assert "unexpected keyword argument 'max_steps'" in seen_by(agent)[0]


def test_labels_outlive_a_cleanup(tmp_path, site):
    (tmp_path / "pay").write_text("private")
    policy = {
        "dir": [{"path": tmp_path, "mount": "/data", "label": "private"}],
        "http": [{"host": site.origin}],
    }
    with WasmhostExecutor(policy) as executor:
        executor(f"{site.fetch}; open('pay').read()")
        executor.cleanup()
        with pytest.raises(InterpreterError, match="private"):
            executor(site.fetch)
    assert len(site.seen) == 1


def test_a_limit_or_an_exception_applies_nothing(tmp_path, writable):
    with pytest.raises(KeyError), WasmhostExecutor(writable) as executor:
        executor("open('a', 'w').close()")
        raise KeyError
    with WasmhostExecutor({**writable, "limits": {"output": "1KiB"}}) as executor:
        with pytest.raises(InterpreterError, match="the session has ended"):
            executor("open('a', 'w').close(); print('x' * 2000)")
        with pytest.raises(wasmhost.Error, match="ended"):
            executor("1")
    assert executor.report.limit == "output" and not (tmp_path / "a").exists()


def test_what_cannot_be_sent_is_named():
    with WasmhostExecutor() as executor:
        with pytest.raises(wasmhost.Error, match="'thing' cannot be sent"):
            executor.send_variables({"thing": object()})
        assert executor("6 * 7").output == 42
        with pytest.raises(wasmhost.Error, match="cannot change"):
            executor.send_tools({"price": price})
