"""A real agent of Deep Agents, on a scripted model."""

import asyncio

import pytest
import wasmhost
from deepagents import create_deep_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from wasmhost.deepagents import WasmhostSandbox


class Model(GenericFakeChatModel):
    def bind_tools(self, *_, **__):
        return self


def results_of(backend, *calls):
    script = [
        AIMessage("", tool_calls=[{"name": name, "args": args, "id": f"call{index}"}])
        for index, (name, args) in enumerate(calls)
    ]
    agent = create_deep_agent(Model(messages=iter([*script, "done"])), backend=backend)
    return [each.text for each in agent.invoke({"messages": "Go."})["messages"] if each.type == "tool"]


@pytest.fixture
def sandbox():
    with wasmhost.session(language="bash") as session:
        yield WasmhostSandbox(session)


def test_an_agent_works_within_the_policy(tmp_path, writable):
    writable["dir"][0] |= {"hide": [".env"], "protect": ["ci.yml"]}
    (tmp_path / ".env").write_text("KEY=hunter2")
    (tmp_path / "ci.yml").write_text("kept")
    with wasmhost.session(writable, language="bash") as session:
        *_, ran, found, hidden, protected, long, stored = results_of(
            WasmhostSandbox(session).with_artifacts(),
            ("write_file", {"file_path": "/work/a.py", "content": "print(6 * 6)\n"}),
            ("edit_file", {"file_path": "/work/a.py", "old_string": "* 6", "new_string": "* 7"}),
            ("execute", {"command": "python a.py"}),
            ("grep", {"pattern": "e", "path": "/work", "output_mode": "content"}),
            ("read_file", {"file_path": "/work/.env"}),
            ("edit_file", {"file_path": "/work/ci.yml", "old_string": "kept", "new_string": "changed"}),
            ("execute", {"command": "seq 40000"}),
            ("execute", {"command": "grep -c '^39999$' /tmp/large_tool_results/*"}),
        )
        assert WasmhostSandbox(session).upload_files([("/work/ci.yml", b"")])[0].error == "permission_denied"
        assert not (tmp_path / "a.py").exists()
    assert ran.startswith("42\n") and "kept" in found and "file_not_found" in hidden
    assert (
        "Permission denied" in protected and "/tmp/large_tool_results/" in long and stored.startswith("1\n")
    )
    assert (tmp_path / "a.py").read_text() == "print(6 * 7)\n" and (tmp_path / "ci.yml").read_text() == "kept"


def test_a_download_sets_a_files_label(tmp_path, site):
    (tmp_path / "pay").write_text("private")
    policy = {
        "dir": [{"path": tmp_path, "mount": "/data", "label": "private"}],
        "http": [{"host": site.origin}],
    }
    with wasmhost.session(policy, language="bash") as session:
        sandbox = WasmhostSandbox(session)
        assert sandbox.execute(f"curl -s {site.origin}/before").exit_code == 0
        assert sandbox.download_files(["/data/pay"])[0].content == b"private"
        assert sandbox.execute(f"curl -s {site.origin}/after").exit_code != 0
    assert [path for path, _ in site.seen] == ["/before"]


def test_a_command_leaves_nothing_in_the_next_ones_shell(sandbox):
    first = sandbox.execute("cd /tmp; export A=1; echo out; echo err >&2; echo more; exec > x; exit 3")
    assert (first.output, first.exit_code) == ("out\nerr\nmore\n", 3)
    assert sandbox.execute('echo "[$A]" ~+ # )').output == "[] /\n"
    assert sandbox.execute("echo 'open").exit_code == 2


def test_a_job_does_not_hold_up_its_command(sandbox):
    assert sandbox.execute("sleep 600 & echo started", timeout=30).output == "started\n"


@pytest.mark.parametrize("slow", ["sleep 600", "while :; do :; done", "python -c 'while True: pass'"])
def test_a_timeout_ends_only_the_command(sandbox, slow):
    cut = sandbox.execute(f"echo kept | tee /tmp/a; {slow}; echo late", timeout=1)
    assert cut.exit_code == 124 and cut.output.startswith("kept\n") and "late" not in cut.output
    assert sandbox.execute("cat /tmp/a").output == "kept\n"


@pytest.mark.anyio
async def test_cancelling_ends_only_its_own_command(sandbox):
    running = asyncio.create_task(sandbox.aexecute("sleep 2; echo whole"))
    await asyncio.sleep(0.5)
    for command in ("touch /tmp/never", "sleep 600"):
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(sandbox.aexecute(command), 0.1)
        assert (await running).output == "whole\n"
    assert (await sandbox.aexecute("ls /tmp; echo alive")).output == "alive\n"


def test_a_limit_ends_the_sandbox_for_good():
    with wasmhost.session({"limits": {"output": "1KiB"}}, language="bash") as session:
        sandbox = WasmhostSandbox(session)
        flood = sandbox.execute("yes")
        assert flood.exit_code == 1 and "the sandbox has ended" in flood.output
        with pytest.raises(wasmhost.Error, match="ended"):
            sandbox.execute("true")
    assert session.report.limit == "output"
