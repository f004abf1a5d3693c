"""Prints the list of other people's work in a release, with the licence that each declares."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

Work = tuple[str, str]

# These arrive as compiled code inside other packages, which do not list them.
IN_PYTHON = {
    "CPython": "PSF-2.0, with the licences of what it incorporates",
    "componentize-py's runtime, with PyO3": "Apache-2.0 WITH LLVM-exception; MIT OR Apache-2.0",
    "Expat": "MIT",
    "HACL*": "MIT",
    "libc++": "Apache-2.0 WITH LLVM-exception",
    "libmpdec": "BSD-2-Clause",
    "mimalloc": "MIT",
    "SQLite": "blessing",
    "wasi-libc": "Apache-2.0 WITH LLVM-exception OR Apache-2.0 OR MIT",
    "zlib": "Zlib",
}
IN_JAVASCRIPT = {"QuickJS-NG": "MIT", "wasi-libc": IN_PYTHON["wasi-libc"]}
NOT_IN_THE_LOCK = {"querystring-es3": "MIT"}
RECIPES = {
    "bz2": "bzip2-1.0.6",
    "contourpy": "BSD-3-Clause",
    "freetype": "FTL OR GPL-2.0-or-later",
    "harfbuzz": "MIT-Modern-Variant",
    "kiwisolver": "BSD-3-Clause",
    "lapack": "BSD-3-Clause-Open-MPI",
    "libjpeg": "IJG AND BSD-3-Clause AND Zlib",
    "libxml2": "MIT",
    "libxslt": "MIT",
    "libyaml": "MIT",
    "lxml": "BSD-3-Clause",
    "lzma": "0BSD",
    "matplotlib": "Matplotlib's own, based on PSF-2.0",
    "numpy": "BSD-3-Clause",
    "pandas": "BSD-3-Clause",
    "pillow": "MIT-CMU",
    "pydantic-core": "MIT",
    "pyyaml": "MIT",
    "qhull": "Qhull",
    "raqm": "MIT",
    "regex": "Apache-2.0 AND CNRI-Python",
    "runtime": "Apache-2.0 WITH LLVM-exception",
    "scikit-learn": "BSD-3-Clause",
    "scipy": "BSD-3-Clause",
    "zlib": "Zlib",
}


def crates(*options: str) -> Iterator[Work]:
    command = ["cargo", "tree", "--locked", "--edges=normal", "--prefix=none", "--format={p}|{l}", *options]
    for line in subprocess.check_output(command, text=True).split("\n"):
        if line and not line.startswith("wasmhost"):
            package, licence = line.removesuffix(" (*)").split("|")
            yield " ".join(package.split()[:2]), licence


def shell_crates() -> Iterator[Work]:
    prepare = ["cargo", "run", "--quiet", "--locked", "--manifest-path=components/bash/builder/Cargo.toml"]
    subprocess.check_call([*prepare, "--", "--prepare"])
    yield from crates("--manifest-path=components/bash/Cargo.toml", "--target=wasm32-wasip2")


def python_packages() -> Iterator[Work]:
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree("components/python", f"{scratch}/python")
        subprocess.check_output([sys.executable, "-I", "-S", "download.py"], cwd=copy)
        for package in metadata.distributions(path=[f"{copy}/site", f"{copy}/site/_pip_libraries"]):
            facts = package.metadata
            classes = [it.split(" :: ")[-1] for it in facts.get_all("Classifier", []) if "License ::" in it]
            declared = facts.get_all("License-Expression") or classes or facts.get_all("License", [])
            yield f"{package.name} {package.version}", "; ".join(declared)


def npm_packages() -> Iterator[Work]:
    locked = json.loads(Path("components/javascript/package-lock.json").read_text())["packages"]
    for path, package in locked.items():
        # The optional ones are esbuild's builds for each system.
        if path and not package.get("optional"):
            name = path.split("node_modules/")[-1]
            yield f"{name} {package['version']}", package.get("license") or NOT_IN_THE_LOCK.get(name, "")


def recipes() -> Iterator[Work]:
    for recipe in Path("components/native/recipes").glob("*/recipe.toml"):
        (version,) = re.findall(r'^version = "(.*)"', recipe.read_text(), re.MULTILINE)
        yield f"{recipe.parent.name} {version}", RECIPES.get(recipe.parent.name, "")


def main() -> None:
    hosts = [f"--package={name}" for name in ("wasmhost", "wasmhost-python", "wasmhost-node")]
    parts = {
        "The command and the libraries": [*crates(*hosts)],
        "The shell": [*shell_crates()],
        "The Python interpreter": [*IN_PYTHON.items(), *python_packages()],
        "The JavaScript interpreter, and what builds it": [*IN_JAVASCRIPT.items(), *npm_packages()],
        "The scientific packages, whose wheels name the licences of their own parts": [*recipes()],
    }
    if unknown := [name for works in parts.values() for name, licence in works if not licence]:
        sys.exit(f"no licence is known for {', '.join(unknown)}; add it to scripts/licences.py")
    print("Other people's work in wasmhost, and its licences")
    for title, works in parts.items():
        print(f"\n{title}\n")
        for name, licence in sorted(set(works), key=lambda work: work[0].lower()):
            print(f"  {name:<50} {licence}")


if __name__ == "__main__":
    main()
