"""The wheel, alone in a new environment."""

import os
import subprocess
import sys
import venv
from pathlib import Path


def test_it_runs_scripts_and_a_component_with_no_other_tool_on_the_machine(tmp_path, guest):
    (wheel,) = Path(os.environ["WHEELS"]).glob("*.whl")
    assert wheel.name.startswith("wasmhost_sandbox-") and "-abi3-" in wheel.name
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-index", wheel],
        check=True,
    )

    def run(*command, **options):
        env = {"PATH": str(python.parent), "WASMHOST_HOME": str(tmp_path / "home")}
        return subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, **options)

    program = f"""
import pathlib, wasmhost
print(wasmhost.run("print(6 * 7)", policy={{"limits": {{"timeout": "60s"}}}}).stdout, end="")
print(wasmhost.run("console.log(2 ** 5)", language="javascript").stdout, end="")
print(wasmhost.run("python -c 'print(7)' | sed s/7/8/", language="bash").stdout, end="")
print(wasmhost.run(pathlib.Path({str(guest("hello"))!r})).stdout, end="")
print(pathlib.Path(wasmhost.__file__).with_name("py.typed").exists())
"""
    assert run("python", "-c", program).stdout == "42\n32\n8\nhello\nTrue\n"
    # They were not compiled here, but came with their code.
    bundled = {file.read_bytes() for file in (tmp_path / "env").glob("**/wasmhost-runtimes/*.cwasm")}
    cached = {file.read_bytes() for file in (tmp_path / "home/cache/runtimes/code").glob("*.cwasm")}
    assert len(bundled) == 3 and bool(bundled == cached)
    done = run("wasmhost", "exec", "-", "--language", "python", input="print('hi'); raise SystemExit(3)")
    assert (done.stdout, done.returncode) == ("hi\n", 3)
    assert run("wasmhost", "exec", guest("hello")).stdout == "hello\n"
    assert run("wasmhost", "audit", "verify", "last").returncode == 0
    (tmp_path / "task.toml").write_text("[[dir]]\npath = 'env'\naccess = 'write'")
    (package,) = (tmp_path / "env").glob("lib/*/site-packages/wasmhost")
    plant = "cd lib/*/site-packages; echo x >>wasmhost/__init__.py; rm wasmhost/*.so; echo x >beside"
    assert (
        run("wasmhost", "shell", "--policy", "task.toml", "-c", plant).stderr.count("wasmhost: denied") == 2
    )
    assert (package.parent / "beside").exists() and run("wasmhost", "--version").returncode == 0
    assert "when wasmhost starts" in run("wasmhost", "check", "--policy", "task.toml").stdout
    (tmp_path / "task.toml").write_text("[[dir]]\npath = 'env'\naccess = 'write'\nprotect = ['lib/']")
    checked = run("wasmhost", "check", "--policy", "task.toml").stdout
    assert "On these terms" in checked and "when wasmhost starts" not in checked
    extras = {"ray": "ray", "deepagents": "deepagents", "smolagents": "smolagents", "inspect_ai": "inspect"}
    for module, extra in extras.items():
        assert f"needs the extra `{extra}`" in run("python", "-c", f"import wasmhost.{module}").stderr
