"""`cc`, `c++` and `wasm-ld` for a recipe: zig's clang and linker, aimed at the interpreter's libraries.

`zig cc` would bring a libc of its own.
"""

import os
import shlex
import subprocess
import sys

_SYSROOT, _NEEDS, _ZIG_LIB = (os.environ[name] for name in ("SYSROOT", "NEEDS", "ZIG_LIB"))
_ZIG = f"{os.path.dirname(_ZIG_LIB)}/zig"

# The engine has no exceptions. wasmhost turns them, and `longjmp`, into plain code when it links.
_CODE = """
    --target=wasm32-wasip2 -fPIC -msimd128 -Qunused-arguments
    -fwasm-exceptions -mllvm -wasm-enable-sjlj -mllvm -wasm-use-legacy-eh=false
    -D_WASI_EMULATED_SIGNAL -D_WASI_EMULATED_PROCESS_CLOCKS -D_WASI_EMULATED_MMAN -D_WASI_EMULATED_GETPID
    -Wcast-function-type-strict -Wno-error=cast-function-type-strict
"""
# Types are compared by name, since each library can have a copy of one.
_LIBCXX = """
    ABI_VERSION=1 ABI_NAMESPACE=__1 HAS_THREADS=1 HAS_THREAD_API_PTHREAD=1 HAS_MONOTONIC_CLOCK=1
    HAS_TERMINAL=1 HAS_MUSL_LIBC=1 HAS_FILESYSTEM=1 HAS_RANDOM_DEVICE=1 HAS_LOCALIZATION=1 HAS_UNICODE=1
    HAS_WIDE_CHARACTERS=1 HAS_TIME_ZONE_DATABASE=0 HAS_VENDOR_AVAILABILITY_ANNOTATIONS=0
    PSTL_BACKEND_SERIAL HARDENING_MODE_DEFAULT=_LIBCPP_HARDENING_MODE_NONE
    ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE TYPEINFO_COMPARISON_IMPLEMENTATION=2
"""
# For threads, for other linkers, or for what the interpreter's libc has in itself.
_DROPPED = {"-pthread", "-lpthread", "-lm", "-ldl", "-lrt", "-lstdc++", "-lc++", "-g", "-shared", "-s"}
_DROPPED_BY_LINKER = (
    "--start-group",
    "--end-group",
    "--as-needed",
    "--no-undefined",
    "--allow-shlib-undefined",
    "--version-script",
    "--exclude-libs",
)
_MISMATCH = "error: function signature mismatch"
_LINK = """
    -shared --experimental-pic -Bsymbolic --gc-sections --strip-debug --no-entry --export=__wasm_call_ctors
    --unresolved-symbols=report-all --export-if-defined=__main_void --export-if-defined=__main_argc_argv
"""


def compile_or_link(language: str, arguments: list[str]) -> list[str]:
    headers = ["libcxx/include", "libcxxabi/include"] if language == "c++" else []
    headers += ["include", "libc/include/wasm-wasi-musl", "libc/include/generic-musl"]
    paths = [f"{_NEEDS}/include", *(f"{_ZIG_LIB}/{path}" for path in headers)]
    options = [*_CODE.split(), "-nostdinc", *(f"-isystem{path}" for path in paths)]
    if language == "c++":
        options += ["--driver-mode=g++", *(f"-D_LIBCPP_{setting}" for setting in _LIBCXX.split())]
    options += ["-nostdlib", f"-fuse-ld={_SYSROOT}/bin/wasm-ld", f"-L{_NEEDS}/lib"]
    # A recipe's directory must not show in a message, nor in what is built.
    options.append(f"-ffile-prefix-map={os.path.dirname(_SYSROOT)}=.")
    kept = (each for each in arguments if each not in _DROPPED and not each.startswith("-Wl,-rpath"))
    return ["clang", *options, *kept]


def link(arguments: list[str]) -> int:
    """A program becomes a library too. None is ever run, but whether it links tells a build what exists."""
    kept = [argument for argument in arguments if not argument.startswith(_DROPPED_BY_LINKER)]
    name = os.path.basename(kept[kept.index("-o") + 1]) if "-o" in kept else ""
    module, _, suffix = name.partition(".")
    if suffix.startswith(("cpython-", "abi3.")):
        kept += ["--no-export-dynamic", f"--export-if-defined=PyInit_{module}"]
    # The runtime comes first, since it replaces a few of libc's functions.
    libraries = [f"{_NEEDS}/lib/libruntime.so"] * (name != "libruntime.so")
    libraries += sorted(entry.path for entry in os.scandir(f"{_SYSROOT}/lib"))
    # The tags of exceptions, and what the interpreter's own linker supplies.
    later = f"--allow-undefined-file={os.path.dirname(__file__)}/undefined.txt"
    command = [_ZIG, "wasm-ld", *_LINK.split(), later, "--error-limit=0", *kept, *libraries]
    # A call by another type than the function's own would trap. Only a build's probes may make one.
    if name.endswith(".so"):
        os.execv(_ZIG, [*command, "--fatal-warnings"])
    probe = subprocess.run(command, stderr=subprocess.PIPE, text=True)
    print(probe.stderr, file=sys.stderr, end="")
    return probe.returncode and not 0 < probe.stderr.count("error: ") == probe.stderr.count(_MISMATCH)


def _expanded(argument: str) -> list[str]:
    """meson puts a long command's arguments in a file."""
    if not argument.startswith("@"):
        return [argument]
    with open(argument[1:], encoding="utf-8") as file:
        return shlex.split(file.read())


if __name__ == "__main__":
    tool, *given = (word for argument in sys.argv[1:] for word in _expanded(argument))
    sys.exit(link(given)) if tool == "ld" else os.execv(_ZIG, [_ZIG, *compile_or_link(tool, given)])
