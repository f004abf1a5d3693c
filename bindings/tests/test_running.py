"""Running, reports and errors."""

import hashlib
import pickle
import subprocess
import sys
import threading

import pytest
import wasmhost


def test_a_policy_is_a_path_a_dict_or_parsed(tmp_path, writable):
    (tmp_path / "a.txt").write_text("one")
    (tmp_path / "task.toml").write_text("[[dir]]\npath = '.'")
    read = "print(open('/work/a.txt').read())"
    for policy in (
        writable,
        tmp_path / "task.toml",
        str(tmp_path / "task.toml"),
        wasmhost.Policy.load(tmp_path / "task.toml"),
    ):
        assert wasmhost.run(read, policy).stdout == "one\n"
    refused = wasmhost.run(read)
    assert (refused.succeeded, refused.exit_code, refused.denials[0].target) == (False, 1, "read /work/a.txt")
    assert "[denied by the policy: read /work/a.txt" in refused.summary()


def test_a_report_is_typed_and_held_changes_can_be_reviewed(tmp_path, writable):
    host = wasmhost.default_host()
    report = host.run(
        "open('b', 'w').write('new')",
        {**writable, "changes": {"commit": "review"}},
        trigger="test",
        traceparent=f"00-{'a' * 32}-{'b' * 16}-01",
        labels=[],
    )
    assert f'"traceparent":"00-{"a" * 32}' in report.audit.read_text()
    assert (report.changes, report.commit) == ((wasmhost.Change("/work/b", "added"),), "held")
    assert (
        report.usage.fuel > 0
        and wasmhost.verify_log(report.audit) > 2
        and pickle.loads(pickle.dumps(report)) == report
    )
    assert b"+new" in host.diff(report.session) and not (tmp_path / "b").exists()
    host.apply(report.session)
    assert (tmp_path / "b").read_text() == "new"

    stopped = wasmhost.run("while True: pass", {"limits": {"fuel": 10**8}})
    assert (stopped.outcome, stopped.limit) == ("limit", "fuel")


def test_held_changes_go_in_part_to_the_tree_and_to_a_branch(tmp_path):
    host = wasmhost.default_host()
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    policy = {"dir": [{"path": str(tmp_path), "access": "write"}], "changes": {"commit": "review"}}
    session = host.run("for name in 'ab': open(name, 'w').write(name)", policy).session
    host.apply(session, only=["a"])
    commit = host.commit_to_branch(session, "agent/fix", message="Add b")
    shown = subprocess.check_output(
        ["git", "show", "--format=%H %s", "--name-only", "agent/fix"], cwd=tmp_path
    )
    assert shown.decode() == f"{commit} Add b\n\nb\n"
    assert (tmp_path / "a").exists() and not (tmp_path / "b").exists()


def test_large_and_odd_data_arrives_byte_for_byte():
    data = "\\ \" ' \N{CRAB} \0\n" * 400_000
    source = f"import hashlib, sys; print(hashlib.sha256({data!r}.encode()).hexdigest(), sys.argv[1]);"
    source += "sys.stdout.buffer.write(sys.stdin.buffer.read())"
    report = wasmhost.run(source, stdin=b"\xff" + data.encode(), args=["é"])
    assert (
        report.stdout_bytes
        == f"{hashlib.sha256(data.encode()).hexdigest()} é\n".encode() + b"\xff" + data.encode()
    )
    assert len(report.summary(1000)) < 1100


def test_a_component_is_loaded_once_and_called(guest):
    host = wasmhost.default_host()
    program = host.load(guest("echo_values").read_bytes())
    assert "repeat" in [function.name for function in host.functions(program)]
    assert host.run(program, call="repeat", input={"text": "ab", "times": 2}).result == "abab"
    check = host.check({"http": [{"host": "a.test"}]}, program)
    assert [warning.code for warning in check.warnings] == ["never-applies"] and "a.test" in str(check)


def test_a_str_is_source_even_if_it_names_a_file(tmp_path):
    (tmp_path / "secret.py").write_text("print('secret')")
    assert wasmhost.run(str(tmp_path / "secret.py")).stdout == ""
    assert wasmhost.run(tmp_path / "secret.py").stdout == "secret\n"


def test_bad_input_names_its_cause_and_fix():
    for arguments, options, kind, why in [
        (("1", {"limits": {"timout": "1s"}}), {}, "policy", "did you mean `timeout`"),
        (("1", "[limits]\ntimeout = '1s'"), {}, "policy", "Policy.parse"),
        (("1",), {"language": "ruby"}, "input", "give python, javascript, typescript or bash"),
        ((b"junk",), {}, "program", "not a WebAssembly binary"),
    ]:
        with pytest.raises(wasmhost.Error, match=why) as caught:
            wasmhost.run(*arguments, **options)
        assert pickle.loads(pickle.dumps(caught.value)).kind == kind
    for options in ({"polcy": {}}, {"args": "abc"}, {"labels": "secret"}, {"input": {}}):
        with pytest.raises(TypeError):
            wasmhost.run("1", **options)


def test_a_session_commits_unless_its_block_raises(tmp_path, writable):
    with wasmhost.session(writable) as session:
        session.run("xs = [1, 2]; open('kept', 'w').close()")
        assert session.run("1 / 0").error == "ZeroDivisionError: division by zero"
        step = session.run("print('hi'); {'n': len(xs)}")
        assert (step.value, step.summary()) == ({"n": 2}, "hi\n{'n': 2}")
    assert session.report.commit == "applied" and session.close() == session.report
    with pytest.raises(wasmhost.Error, match="is closed"):
        session.run("1")

    with pytest.raises(KeyError), wasmhost.session(writable) as session:
        session.run("open('dropped', 'w').close()")
        raise KeyError
    assert session.report.outcome == "cancelled" and [file.name for file in tmp_path.iterdir()] == ["kept"]


@pytest.mark.anyio
async def test_an_async_session_keeps_its_variables():
    async with wasmhost.asession(language="typescript") as session:
        await session.run("const n: number = 20")
        assert (await session.run("n + 22")).value == 42
    assert session.report.succeeded


def test_a_summary_does_not_name_what_is_hidden(tmp_path):
    (tmp_path / ".env").write_text("secret")
    policy = {"dir": [{"path": tmp_path, "mount": "/work", "hide": [".env"]}]}
    report = wasmhost.run("import os; os.path.exists('/work/.env'); open('/work/a', 'w')", policy)
    assert len(report.denials) == 2 and report.summary().count("denied by the policy: ") >= 1
    assert "hides" not in report.summary()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has workers")
def test_isolation_is_one_option():
    report = wasmhost.Host(isolation="required").run("print(1)")
    assert report.stdout == "1\n" and "landlock" in report.isolation.in_force
    assert wasmhost.Host(isolation="off", require=["landlock"]).run("print(1)").outcome == "refused"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has walls")
@pytest.mark.parametrize("wall", ["gvisor", "microvm"])
def test_a_guest_runs_behind_a_wall(wall, guest, home, monkeypatch):
    monkeypatch.setenv("WASMHOST_MICROVM_EMULATE", "1")
    prepared = home / f"cache/{wall}.prepared"
    if not prepared.exists():
        subprocess.run([sys.executable, "-m", "wasmhost", "isolation", "prepare", wall], check=True)
        prepared.touch()
    report = wasmhost.Host(isolation=wall).run(guest("hello"))
    assert report.stdout == "hello\n" and wall in report.isolation.in_force


def test_a_session_takes_any_language_and_outlives_an_interrupted_step(writable):
    with wasmhost.session({**writable, "limits": {"step": "30s"}}, language="bash") as session:
        step = session.run("n=4; echo $n > n.txt; false")
        assert (step.exit_code, step.succeeded) == (1, False) and "exit code 1" in step.summary()
        assert session.run("int(open('n.txt').read())", language="python").value == 4

        is_over = threading.Event()

        def keep_interrupting():
            while not is_over.wait(0.2):
                session.interrupt()

        interrupter = threading.Thread(target=keep_interrupting)
        interrupter.start()
        step = session.run("sleep 1000")
        is_over.set()
        interrupter.join()
        assert (step.interrupted, step.error) == (True, "the step was interrupted")
        assert session.run("echo $n").stdout == "4\n"


def test_only_build_packages_builds_native_code(monkeypatch):
    policy = {"packages": {"python": ["bz2"]}}
    with pytest.raises(wasmhost.Error, match="packages build") as refusal:
        wasmhost.run("", policy)
    assert refusal.value.kind == "not_installed"
    monkeypatch.setenv("PATH", "")
    with pytest.raises(wasmhost.Error, match="cannot build native packages"):
        wasmhost.default_host().build_packages(policy)
