"""A recipe's source: fetched by the registry's own client, and checked against its hash."""

import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path

from registry_settings import registry_environment


def unpack(source: dict[str, str], version: str, target: Path) -> None:
    """`source` has `sha256`, and the name in one registry. `version` is the recipe's."""
    registry = next(name for name in _CLIENTS if name in source)
    name, version = source[registry], source.get("version", version)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        for file in _CLIENTS[registry](name, version, Path(scratch)):
            if hashlib.sha256(file.read_bytes()).hexdigest() == source["sha256"]:
                with tarfile.open(file) as archive:
                    archive.extractall(Path(scratch, "unpacked"), filter="data")
                (top,) = Path(scratch, "unpacked").iterdir()
                top.replace(target)
                return
    sys.exit(f"the registry has no source of {name} {version} that matches the recipe's hash")


def _from_pypi(name: str, version: str, scratch: Path) -> Iterable[Path]:
    fetch = [sys.executable, "-E", "-s", Path(__file__).with_name("sdist.py"), name, version, scratch]
    subprocess.run(list(map(str, fetch)), env=registry_environment(), stdout=sys.stderr, check=True)
    return scratch.glob("*.tar.gz")


def _from_crates(name: str, version: str, scratch: Path) -> Iterable[Path]:
    manifest = '[package]\nname = "source"\nedition = "2021"\n[lib]\npath = "none"\n[workspace]\n'
    (scratch / "Cargo.toml").write_text(f'{manifest}[dependencies]\n{name} = "={version}"\n')
    _run_client("cargo", "fetch", f"--manifest-path={scratch / 'Cargo.toml'}")
    cache = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo", "registry/cache")
    return cache.glob(f"*/{name}-{version}*.crate")


def _from_npm(name: str, version: str, scratch: Path) -> Iterable[Path]:
    _run_client("npm", "pack", "--ignore-scripts", f"--pack-destination={scratch}", f"{name}@{version}")
    return scratch.glob("*.tgz")


def _run_client(*command: str) -> None:
    if not shutil.which(command[0]):
        sys.exit(f"its source is fetched with `{command[0]}`, which this machine lacks: install it")
    # It obeys files in the directories above, and one of those could be a guest's grant.
    subprocess.run(command, cwd="/", stdout=sys.stderr, check=True)


_CLIENTS = {"pypi": _from_pypi, "crate": _from_crates, "npm": _from_npm}
