"""Regular expressions that were compiled ahead. That can be a third of the time to import a package."""

import contextlib
import functools
import importlib
import marshal
from collections.abc import Iterator
from typing import Any

# The host keeps here what `recording` gave for the declared packages.
_FILE = "/usr/local/patterns"
_compiler: Any = importlib.import_module("re._compiler")
_sre: Any = importlib.import_module("_sre")
_compile = _compiler.compile


def use_recorded() -> None:
    _compiler.compile = _compile_unless_recorded


@contextlib.contextmanager
def recording() -> Iterator[dict[Any, bytes]]:
    """By pattern and flags, the arguments that the engine was given."""
    recorded: dict[Any, bytes] = {}

    def record(pattern: Any, flags: int = 0) -> Any:
        compiled = _compile(pattern, flags)
        if type(pattern) in (str, bytes):
            code = list(map(int, _compiler._code(_compiler._parser.parse(pattern, flags), flags)))
            names = dict(compiled.groupindex)
            numbered = {number: name for name, number in names.items()}
            groups = tuple(map(numbered.get, range(compiled.groups + 1)))
            recorded[pattern, int(flags)] = marshal.dumps(
                (compiled.flags, code, compiled.groups, names, groups)
            )
        return compiled

    _compiler.compile = record
    try:
        yield recorded
    finally:
        _compiler.compile = _compile


def _compile_unless_recorded(pattern: Any, flags: int = 0) -> Any:
    # `re.DEBUG` has the compiler print.
    is_plain = type(pattern) in (str, bytes) and not flags & _compiler.SRE_FLAG_DEBUG
    found = is_plain and _recorded().get((pattern, flags))
    return _sre.compile(pattern, *marshal.loads(found)) if found else _compile(pattern, flags)


@functools.cache
def _recorded() -> Any:
    try:
        with open(_FILE, "rb") as file:
            return marshal.loads(file.read())
    except (OSError, EOFError, ValueError):
        return {}
