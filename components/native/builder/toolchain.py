"""The cross compiler, and a Python that describes itself to a build as the sandbox's does.

The tools are an environment from conda-forge, in which this runs. Its Python has the sandbox's version, so
that its headers serve.
"""

import compression.zstd
import contextlib
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from registry_settings import registry_environment

TOOLS = Path(sys.executable).parent
_HERE = Path(__file__).parent
_SITE = Path(sysconfig.get_path("purelib"))
_ZSTD_FRAME = re.escape(b"\x28\xb5\x2f\xfd")
# The interpreter's shared libraries, each by a name that only it defines.
_LIBRARIES = {
    "libpython3.14.so": b"PyRun_SimpleStringFlags",
    "libc.so": b"__wasilibc_pthread_self",
    "libwasi-emulated-mman.so": b"mprotect",
    "libwasi-emulated-process-clocks.so": b"getrusage",
    "libwasi-emulated-signal.so": b"bsd_signal",
    "libwasi-emulated-getpid.so": b"getpid",
}
_SYSCONFIG = "_sysconfigdata__wasi_wasm32-wasi"
# What a build reads of a package that it depends on, and so must be the sandbox's.
_READ_BY_BUILDS = (".h", ".a", ".pxd")
# Anything else, such as CFLAGS, would change what is built.
_INHERITED = re.compile(r"HOME|CARGO_.*|RUSTUP_.*|SSL_CERT_.*|\w+_proxy", re.IGNORECASE)
_SHELL_COMMANDS = ("make-rust-library", "make-wheel", "pack-wheel")
_CROSS_FILE = """
[binaries]
c = 'cc'
cpp = 'c++'
ar = 'ar'
pkg-config = 'pkg-config'
cython = 'cython'
numpy-config = 'numpy-config'
pybind11-config = 'pybind11-config'
[properties]
needs_exe_wrapper = true
skip_sanity_check = true
longdouble_format = 'IEEE_QUAD_LE'
[host_machine]
system = 'wasi'
cpu_family = 'wasm32'
cpu = 'wasm32'
endian = 'little'
"""


def install(work: Path) -> None:
    _pip("install", f"--requirement={_HERE / 'requirements.txt'}")
    sysroot = work / "sysroot"
    shutil.rmtree(sysroot, ignore_errors=True)
    for part in ("bin", "lib", "python"):
        (sysroot / part).mkdir(parents=True)
    _pip("download", f"--dest={sysroot}", f"--requirement={_HERE / 'componentize-requirements.txt'}")
    (wheel,) = sysroot.glob("*.whl")
    missing = dict(_LIBRARIES)
    for content in _frames_in(wheel):
        if content.startswith(b"_apple_support.py"):
            _describe_python(content, sysroot / "python")
        # They come in this order, and a library also has the names that it takes from a later one.
        elif name := next((name for name, symbol in missing.items() if symbol in content), None):
            (sysroot / "lib" / name).write_bytes(content)
            del missing[name]
    wheel.unlink()
    (sysroot / "cross.ini").write_text(_CROSS_FILE)


def add_tools(work: Path, own: Path, recipe: Path, settings: dict[str, Any]) -> None:
    """Those that only this recipe needs."""
    if (requirements := recipe / "requirements.txt").exists():
        _pip("install", f"--requirement={requirements}")
    if programs := settings.get("conda"):
        options = f"--root-prefix={work / 'conda'}", f"--prefix={own / 'tools'}"
        channel = "--override-channels", "--channel=conda-forge"
        create = ["micromamba", "create", "--yes", "--quiet", *options, *channel, *programs]
        shutil.rmtree(own / "tools", ignore_errors=True)
        subprocess.run(create, stdout=sys.stderr, check=True)


def add_dependencies(products: Iterable[Path], prefix: Path) -> None:
    """A library goes under `prefix`. A package lends its headers to the tools' own copy of it."""
    for product in products:
        with zipfile.ZipFile(product) as archive:
            is_wheel = any(name.endswith(".dist-info/WHEEL") for name in archive.namelist())
            for name in archive.namelist():
                if name.endswith(_READ_BY_BUILDS if is_wheel else "") and not name.endswith("/"):
                    _put((_SITE if is_wheel else prefix) / name, archive.read(name))


def environment(work: Path, own: Path) -> dict[str, str]:
    sysroot = work / "sysroot"
    python = f"{shlex.quote(sys.executable)} -I -S {shlex.quote(str(_HERE))}"
    zig = shlex.quote(str(_SITE / "ziglang/zig"))
    commands = {
        "cc": f"{python}/compiler.py cc",
        "c++": f"{python}/compiler.py c++",
        "wasm-ld": f"{python}/compiler.py ld",
        "make-library": f"{python}/library.py",
        **{name: f"bash -e {shlex.quote(str(_HERE / name))}" for name in _SHELL_COMMANDS},
        "ar": f"{zig} ar",
        "ranlib": f"{zig} ranlib",
        "zig": zig,
    }
    for name, command in commands.items():
        _put(sysroot / "bin" / name, f'#!/bin/sh\nexec {command} "$@"\n'.encode())
        (sysroot / "bin" / name).chmod(0o755)
    return {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)} | {
        "PATH": f"{sysroot}/bin:{TOOLS}:{own}/tools/bin:{os.environ['PATH']}",
        "CC": "cc",
        "CXX": "c++",
        "AR": "ar",
        "NEEDS": str(own / "needs"),
        "PYTHON_INCLUDE": sysconfig.get_path("include"),
        "SYSROOT": str(sysroot),
        "ZIG_LIB": str(_SITE / "ziglang/lib"),
        "ZIG_GLOBAL_CACHE_DIR": str(work / "zig"),
        "PKG_CONFIG_LIBDIR": str(own / "needs/lib/pkgconfig"),
        "PYTHONNOUSERSITE": "1",
        "PYTHONPATH": str(sysroot / "python"),
        "_PYTHON_SYSCONFIGDATA_NAME": _SYSCONFIG,
        "_PYTHON_HOST_PLATFORM": "wasi-wasm32",
        "SOURCE_DATE_EPOCH": "946684800",
        "TMPDIR": str(own),
        "LC_ALL": "C.UTF-8",
    }


def _pip(command: str, *options: str) -> None:
    pinned = "--require-hashes", "--no-deps", "--only-binary=:all:", "--no-cache-dir"
    pip = [sys.executable, "-I", "-m", "pip", command, *pinned, "--no-input", *options]
    subprocess.run(pip, env=registry_environment(), stdout=sys.stderr, check=True)


def _put(path: Path, content: bytes) -> None:
    """A file that is written again would have ninja compile all that includes it."""
    if not path.exists() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        # It may be a second name for a file in conda's cache.
        path.unlink(missing_ok=True)
        path.write_bytes(content)


def _frames_in(wheel: Path) -> Iterator[bytes]:
    """componentize-py has the interpreter's parts compressed inside its own program."""
    with zipfile.ZipFile(wheel) as archive:
        program = archive.read(next(name for name in archive.namelist() if name.endswith(".so")))
    for start in re.finditer(_ZSTD_FRAME, program):
        with contextlib.suppress(compression.zstd.ZstdError):
            yield compression.zstd.ZstdDecompressor().decompress(program[start.start() :])


def _describe_python(standard_library: bytes, directory: Path) -> None:
    """Writes the sandbox's `sysconfig` values, and its `pyconfig.h` in the place of this Python's."""
    with tarfile.open(fileobj=io.BytesIO(standard_library)) as archive:
        values = json.load(archive.extractfile("_sysconfig_vars__wasi_wasm32-wasi.json") or io.BytesIO())
    include = Path(sysconfig.get_path("include"))
    native = (include / "pyconfig.h").read_text()
    names = dict.fromkeys(re.findall(r"#\s*(?:define|undef) ([A-Z]\w+)", native))
    defined = "".join(f"#define {name} {values[name]}\n" for name in names if values.get(name))
    _put(
        include / "pyconfig.h", f"#pragma once\n#undef _GNU_SOURCE\n#define _GNU_SOURCE 1\n{defined}".encode()
    )
    for place in ("prefix", "exec_prefix", "base", "platbase", "installed_base", "installed_platbase"):
        values[place] = sys.prefix
    values |= {"INCLUDEPY": str(include), "CONFINCLUDEPY": str(include), "LIBPC": "", "LIBDIR": ""}
    values |= {"CC": "cc", "CXX": "c++", "AR": "ar", "LDSHARED": "cc -shared", "LDCXXSHARED": "c++ -shared"}
    values |= {"CFLAGS": "-O2 -DNDEBUG -fno-strict-overflow", "LDFLAGS": "", "CPPFLAGS": ""}
    (directory / f"{_SYSCONFIG}.py").write_text(f"build_time_vars = {values!r}\n")
