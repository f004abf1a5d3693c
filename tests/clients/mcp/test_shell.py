"""`run_bash`, as a coding agent uses it."""

import subprocess

import pytest

pytestmark = pytest.mark.anyio

POLICY = "changes.commit = 'review'\n[[dir]]\npath = './work'\naccess = 'write'\n"
TEST = """import unittest
from maths import double

class Doubling(unittest.TestCase):
    def test_it(self):
        self.assertEqual(double(3), 6)
"""


async def bash(client, code, **more):
    return await client.call_tool("run_bash", {"code": code, **more})


async def test_each_run_of_the_tests_sees_the_latest_edit_and_one_diff_is_reviewed(sandbox):
    (sandbox.root / "work/src").mkdir()
    (sandbox.root / "work/src/maths.py").write_text("def double(n):\n    return n * 2\n")
    (sandbox.root / "work/src/test_maths.py").write_text(TEST)
    async with sandbox.connect("stdio auto", POLICY) as client:
        found = await bash(client, "cd src && grep -rn 'def double' .", session="new")
        assert found.structured_content["stdout"] == "./maths.py:1:def double(n):\n"
        session = found.structured_content["session"]

        # Each edit keeps the file's size, which cached bytecode would take for no change.
        for edit, exit_code in [("s/2/2/", 0), ("s/2/3/", 1), ("s/\\* 3/+ n/", 0)]:
            ran = await bash(client, f"sed -i '{edit}' maths.py && python -m unittest", session=session)
            assert (ran.structured_content["exit_code"], ran.is_error) == (exit_code, bool(exit_code))
            assert ("[exit code 1]" in ran.content[0].text) == bool(exit_code)
        closed = await client.call_tool("close_session", {"session": session})
        assert closed.structured_content["changes"] == [{"path": "/work/src/maths.py", "kind": "modified"}]

    show = [sandbox.command(POLICY)[0], "changes", "show", session]
    assert "+    return n + n\n" in subprocess.check_output(show, env=sandbox.env, text=True)


async def test_the_step_limit_keeps_a_session_and_ends_a_call_that_has_none(sandbox):
    async with sandbox.connect("stdio auto", "limits.step = '1s'\nlimits.timeout = '1h'") as client:
        slow = await bash(client, "n=1; echo before >&2; sleep 1000", session="new")
        assert slow.is_error and slow.structured_content["interrupted"]
        assert "before" in slow.content[0].text and "limits.step is 1s" in slow.content[0].text
        after = await bash(client, "echo $n", session=slow.structured_content["session"])
        assert after.structured_content["stdout"] == "1\n"

        assert (await bash(client, "sleep 1000")).structured_content["limit"] == "step"
        assert (await bash(client, "tr a b", stdin="a")).structured_content["stdout"] == "b"
