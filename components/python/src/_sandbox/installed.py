"""The packages that a policy declares, or that `pip` has installed."""

import gc
import importlib
import marshal
import os
import sys
from typing import Any

from . import bundle, patterns

PREFIX = "/usr/local"
SITE = f"{PREFIX}/lib/python3.14/site-packages"
# Ends the error of a module that stands for native code.
IS_NATIVE = "which the sandbox cannot run"
# In a distribution's metadata: the files that were native code.
NATIVE_FILES = "NATIVE"

is_offered = False
_changed_at = 0
_paths_read: set[str] = set()


def enter(mounts: list[str]) -> None:
    global is_offered
    is_offered = PREFIX in mounts and "/node_modules" in mounts
    if is_offered:
        sys.prefix = sys.exec_prefix = sys.base_prefix = sys.base_exec_prefix = PREFIX
        patterns.use_recorded()
        # Importing makes many objects and little garbage.
        gc.set_threshold(20_000)


def add_to_path() -> bool:
    """Says whether there is a copy of a bundled package. A later call finds what has been added."""
    global _changed_at
    if not is_offered or sys.flags.no_site:
        return False
    if SITE not in sys.path:
        sys.path.append(SITE)
    try:
        before, _changed_at = _changed_at, os.stat(SITE).st_mtime_ns
        names = os.listdir(SITE) if before != _changed_at else []
    except FileNotFoundError:
        return False
    bundle.replaced.update(name.partition("-")[0].lower() for name in names if name.endswith(".dist-info"))
    for name in sorted({name for name in names if name.endswith(".pth")} - _paths_read):
        _paths_read.add(name)
        importlib.import_module("site").addpackage(SITE, name, None)
    return not set(names).isdisjoint(bundle.packages())


def try_imports() -> None:
    """For the host: imports the distributions in the arguments.

    The first line that it prints is why one cannot do without native code, if so. Their patterns follow.
    """
    metadata = importlib.import_module("importlib.metadata")
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)
        with patterns.recording() as recorded:
            needs = (_need_of(metadata.distribution(name)) for name in sys.argv[1:])
            why = next(filter(None, needs), "")
        answer.write(f"{why}\n".encode() + marshal.dumps(recorded))


def _need_of(distribution: Any) -> str | None:
    native = (distribution.read_text(NATIVE_FILES) or "").split()
    programs = (f"its command {file[4:]} is a native program" for file in native if file[:4] == "bin/")
    tops = {file.parts[0].removesuffix(".py") for file in distribution.files if file.suffix == ".py"}
    public = sorted(top for top in tops - {"test", "tests"} if top.isidentifier() and top[0] != "_")
    why = next(programs, None) or next(filter(None, map(_native_need, public or tops)), None)
    return why and f"{distribution.name} {distribution.version} needs native code: {why}"


def _native_need(module: str) -> str | None:
    try:
        importlib.import_module(module)
    except BaseException as failure:
        error: BaseException | None = failure
        while error and not (isinstance(error, ModuleNotFoundError) and error.msg.endswith(IS_NATIVE)):
            error = error.__cause__ or error.__context__
        return str(error) if error else None
    return None
