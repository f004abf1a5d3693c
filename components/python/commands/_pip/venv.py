"""`python -m venv`. A session has one set of packages, and each environment is another way to that."""

import argparse
import contextlib
import os
import shlex
import sys
import uuid
from pathlib import Path

from _sandbox import command, installed
from componentize_py_types import Err
from wit_world.imports import installs

_HOME = Path(f"{installed.PREFIX}/lib/venvs" if installed.is_offered else "/tmp/.venvs")
_ACTIVATE = """deactivate() {{ export PATH="$_OLD_VIRTUAL_PATH"; unset VIRTUAL_ENV; unset -f deactivate; }}
_OLD_VIRTUAL_PATH="$PATH"
export VIRTUAL_ENV={path}
export PATH="$VIRTUAL_ENV/bin:$PATH"
"""
_WITHOUT_EFFECT = """
    --clear --copies --symlinks --system-site-packages --upgrade --upgrade-deps --without-pip
    --without-scm-ignore-files
"""


def link_commands() -> None:
    """Gives each environment the commands that are installed."""
    commands = list(Path(installed.PREFIX, "bin").iterdir()) if installed.is_offered else []
    for directory in _HOME.glob("*/bin"):
        for each in commands:
            with contextlib.suppress(FileExistsError):
                (directory / each.name).symlink_to(each)


def _create(path: str) -> None:
    real = _HOME / uuid.uuid4().hex[:8]
    (real / "bin").mkdir(parents=True)
    (real / "pyvenv.cfg").write_text("home = /usr/bin\ninclude-system-site-packages = true\n")
    (real / "bin/activate").write_text(_ACTIVATE.format(path=shlex.quote(path)))
    (real / "lib").symlink_to(f"{installed.PREFIX}/lib")
    for name in ("python", "python3", "python3.14", "pip", "pip3"):
        (real / "bin" / name).write_text(f"#!{sys.executable} {command.AS_NAMED}\n")
        (real / "bin" / name).chmod(0o755)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if os.path.isdir(path) and not os.listdir(path):
        os.rmdir(path)
    try:
        installs.shortcut(path, str(real))
    except Err as error:
        why = "it exists; choose another name" if error.value == "exist" else error.value
        sys.exit(f"Error: cannot make an environment at {path}: {why}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("venv", description="The environment lasts for this session alone.")
    parser.add_argument("directories", nargs="+")
    parser.add_argument("--prompt")
    for flag in _WITHOUT_EFFECT.split():
        parser.add_argument(flag, action="store_true")
    for directory in parser.parse_args().directories:
        _create(os.path.abspath(directory))
    link_commands()
