"""Builds one recipe: `main.py WORK PRODUCT RECIPE [PRODUCT THAT IT NEEDS]...`.

WORK keeps the tools in `tools`, and what has been done so far, so a second run goes on from there.
Each line on stdout tells the user of progress. The rest goes to stderr.
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import sources
import toolchain

# As ninja counts its jobs.
_JOBS = re.compile(rb"^\[(\d+)/(\d+)\]")
# A shorter build is over before anyone wonders.
_MANY_JOBS = 20


def main(work: Path, product: Path, recipe: Path, *needed: Path) -> None:
    settings = tomllib.loads((recipe / "recipe.toml").read_text(encoding="utf-8"))
    own = work / product.stem
    own.mkdir(exist_ok=True)
    _once(work / "sysroot.done", "fetching the compiler", lambda: toolchain.install(work))
    _once(own / "tools.done", "fetching its tools", lambda: toolchain.add_tools(work, own, recipe, settings))
    _once(own / "source.done", "fetching its source", lambda: _prepare(own / "source", recipe, settings))
    toolchain.add_dependencies(needed, own / "needs")

    out = own / "out"
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    environment = toolchain.environment(work, own) | {"RECIPE": str(recipe), "OUT": str(out)}
    say("compiling")
    _run_script(settings["build"], own / "source", environment)
    wheels = list(out.glob("*.whl"))
    os.replace(wheels[0] if wheels else shutil.make_archive(str(out), "zip", out), product)


def say(line: str) -> None:
    print(line, flush=True)


def _once(stamp: Path, what: str, step: Callable[[], None]) -> None:
    if not stamp.exists():
        say(what)
        step()
        stamp.touch()


def _prepare(source: Path, recipe: Path, settings: dict[str, Any]) -> None:
    shutil.rmtree(source, ignore_errors=True)
    source.mkdir()
    if "source" in settings:
        sources.unpack(settings["source"], settings["version"], source)
    for patch in sorted(recipe.glob("*.patch")):
        command = ["patch", "--strip=1", "--fuzz=0", "--batch", f"--input={patch}"]
        subprocess.run(command, cwd=source, stdout=sys.stderr, check=True)


def _run_script(script: str, directory: Path, environment: dict[str, str]) -> None:
    command = ["bash", "-euo", "pipefail", "-c", script]
    pipes: Any = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=directory, env=environment, **pipes) as build:
        told = 0
        for line in build.stdout or ():
            sys.stderr.buffer.write(line)
            sys.stderr.flush()
            jobs = _JOBS.match(line)
            tenths = int(jobs[1]) * 10 // int(jobs[2]) if jobs and int(jobs[2]) >= _MANY_JOBS else told
            if tenths != told and tenths:
                say(f"compiling, {tenths * 10}%")
            told = tenths
    if build.returncode:
        sys.exit(f"the recipe's build ended with status {build.returncode}")


if __name__ == "__main__":
    os.environ["PATH"] = f"{toolchain.TOOLS}:{os.environ['PATH']}"
    try:
        main(*(Path(argument).absolute() for argument in sys.argv[1:]))
    except (subprocess.CalledProcessError, OSError, zipfile.BadZipFile) as failure:
        sys.exit(str(failure))
    except KeyboardInterrupt:
        sys.exit(130)
