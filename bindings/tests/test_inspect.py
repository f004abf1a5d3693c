"""Real evaluations, on Inspect's scripted model."""

import subprocess
import sys

import anyio
import inspect_ai
import pytest
import wasmhost
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, python
from inspect_ai.util import SandboxUnavailableError, SandboxUserUnsupportedError, sandbox
from wasmhost.inspect_ai import WasmhostSandboxEnvironment


@scorer(metrics=[accuracy()])
def answer_file():
    async def score(state, target):
        return Score(value=await sandbox().read_file("answer") == target.text)

    return score


def scripted(*calls):
    def reply(messages, *_):
        left = calls[sum(each.role == "tool" for each in messages) :]
        output = (
            ModelOutput.for_tool_call("mockllm", *left[0]) if left else ModelOutput.from_content("", "done")
        )
        # Without it, Inspect downloads a tokenizer to count with.
        output.usage = ModelUsage()
        return output

    return get_model("mockllm/model", custom_outputs=reply)


def environment(policy=None):
    return WasmhostSandboxEnvironment(wasmhost.session(policy, language="bash"))


def test_the_entry_point_registers_it():
    find = "from inspect_ai.util._sandbox.registry import registry_find_sandboxenv as f; print(f('wasmhost'))"
    assert "WasmhostSandboxEnvironment" in subprocess.check_output([sys.executable, "-c", find], text=True)


def test_samples_run_apart_and_within_the_policy(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    (tmp_path / "work").mkdir()
    (tmp_path / "work/.env").write_text("KEY=hunter2")
    (tmp_path / "task.toml").write_text("[[dir]]\npath = 'work'\naccess = 'write'\nhide = ['.env']")
    samples = [
        Sample("Go.", target=str(2 * n), files={"n": f"{n}\n"}, setup="#!/bin/bash\necho ready >> state")
        for n in (4, 21)
    ]
    task = inspect_ai.Task(
        samples,
        solver=[use_tools(bash(), python()), generate()],
        scorer=answer_file(),
        sandbox=("wasmhost", str(tmp_path / "task.toml")),
    )
    model = scripted(
        ("bash", {"command": "cat state"}),
        ("bash", {"command": "cat .env"}),
        ("python", {"code": "open('answer', 'w').write(str(2 * int(open('n').read())))"}),
    )
    (log,) = inspect_ai.eval(task, model, log_dir=str(tmp_path / "logs"), display="none")
    assert log.status == "success", log.error
    assert log.results.scores[0].metrics["accuracy"].value == 1
    for sample in log.samples:
        state, hidden, _ = [each.text for each in sample.messages if each.role == "tool"]
        assert state == "ready\n" and "No such file" in hidden
    assert [each.name for each in (tmp_path / "work").iterdir()] == [".env"]


@pytest.mark.anyio
async def test_a_command_is_data_and_leaves_nothing_behind():
    box, odd = environment(), "a'b $(echo c) ; *\n"
    assert (await box.exec(["printenv", "A"], env={"A": odd}, cwd="/tmp", input="x")).stdout == f"{odd}\n"
    assert (await box.exec(["sh", "-c", 'echo "[$A]" "$1"; ls -A /tmp', "sh", odd])).stdout == f"[] {odd}\n"
    assert (await box.exec(["absent"])).returncode == 127
    assert not (await box.exec(["true"], cwd="absent")).success
    assert (await box.exec(["bash", "-c", "sleep 600 & echo started"], timeout=30)).stdout == "started\n"


@pytest.mark.anyio
async def test_what_is_refused_raises_what_inspect_expects(tmp_path):
    (tmp_path / "plain").write_text("echo ran")
    box = environment({"dir": [{"path": tmp_path, "mount": "/data"}], "limits": {"output": "1KiB"}})
    assert (await box.exec(["whoami"], user="guest")).stdout == "guest\n"
    with pytest.raises(SandboxUserUnsupportedError):
        await box.read_file("plain", user="root")
    with pytest.raises(PermissionError):
        await box.write_file("plain", "changed")
    with pytest.raises(PermissionError):
        await box.exec(["./plain"])
    for command in ("yes", "true"):
        with pytest.raises(SandboxUnavailableError, match="ended"):
            await box.exec([command])
    with pytest.raises(SandboxUnavailableError, match="ended"):
        await box.read_file("plain")


@pytest.mark.anyio
async def test_a_cancelled_command_leaves_the_files_for_the_scorer():
    box = environment()
    await box.write_file("answer", "42")
    with anyio.move_on_after(0.5) as scope:
        await box.exec(["sleep", "600"])
    assert scope.cancelled_caught and await box.read_file("answer") == "42"


@pytest.mark.anyio
async def test_a_timeout_kills_all_that_the_command_started_and_nothing_else():
    """Inspect's own checks of this look with `ps`, and so pass where there is none."""
    box, writer = environment(), "import time\nwhile True: open('beats', 'a').write('.'); time.sleep(0.05)"
    script = 'python -c "$1" & while :; do echo . >> beats; sleep 0.05; done & wait'
    await box.exec(["bash", "-c", "until [ -e go ]; do sleep 0.05; done && touch spared &"])
    with pytest.raises(TimeoutError):
        await box.exec(["bash", "-c", script, "bash", writer], timeout=2)
    beats = await box.read_file("beats")
    await box.exec(["bash", "-c", "touch go; until [ -e spared ]; do sleep 0.5; done"], timeout=30)
    assert beats and await box.read_file("beats") == beats
