"""maturin, and then the interpreters: the library that it has just built builds those, and they join its
wheel.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin  # type: ignore[import-untyped]
from maturin import (  # noqa: F401
    build_editable,
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        bare = scratch / maturin.build_wheel(name, config_settings, metadata_directory)
        _run("wheel", "unpack", "--dest", scratch / "unpacked", bare)
        (tree,) = (scratch / "unpacked").iterdir()
        _add_interpreters(tree, scratch / "home")
        _run("wheel", "pack", "--dest-dir", scratch, tree)
        return Path(shutil.copy(bare, wheel_directory)).name


def _add_interpreters(tree: Path, home: Path) -> None:
    """Those in `$WASMHOST_RUNTIMES` are taken as they are, for a build with no network."""
    # `-S` leaves out pip's isolation, which would hide pip itself from the interpreters' own build.
    inherited = {
        name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONNOUSERSITE")
    }
    command = [sys.executable, "-S", "-B", "-m", "wasmhost", "runtime", "bundle"]
    environment = {**inherited, "WASMHOST_HOME": str(home)}
    subprocess.run([*command, "wasmhost/wasmhost-runtimes"], cwd=tree, env=environment, check=True)


def _run(module: str, *arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", module, *arguments], check=True)
