"""Giving effect to a process's options and `PYTHON*` variables, in an interpreter that has started."""

import codecs
import faulthandler
import importlib
import os
import sys
import warnings
from typing import Any

from . import natives, streams
from .options import Options, UsageError

# The switch that each variable stands for.
_SWITCHES = {
    "PYTHONDONTWRITEBYTECODE": "B",
    "PYTHONNOUSERSITE": "s",
    "PYTHONOPTIMIZE": "O",
    "PYTHONSAFEPATH": "P",
    "PYTHONUNBUFFERED": "u",
}
_FLAGS = {
    "B": ("dont_write_bytecode", 1),
    "E": ("ignore_environment", 1),
    "I": ("isolated", 1),
    "P": ("safe_path", True),
    "q": ("quiet", 1),
    "s": ("no_user_site", 1),
    "S": ("no_site", 1),
}
# CPython acts on these, and reads them only as it starts. Any other `-X` is the program's own.
_REFUSED_EXTRAS = {
    "context_aware_warnings": "leave it out",
    "cpu_count": "it has one processor",
    "gil": "its threads take turns",
    "importtime": "use `python -m cProfile`",
    "no_debug_ranges": "leave it out",
    "perf": "use `python -m cProfile`",
    "perf_jit": "use `python -m cProfile`",
    "thread_inherit_context": "give each thread its `context`",
    "warn_default_encoding": "its default encoding is always UTF-8",
}


def apply(options: Options) -> list[str]:
    """Returns what PYTHONPATH adds to `sys.path`."""
    switches = options.switches + ("EPs" if "I" in options.switches else "")
    names = () if "E" in switches else [name for name in os.environ if name.startswith("PYTHON")]
    variables = {name: os.environ[name] for name in names if os.environ[name]}
    for name, value in variables.items():
        if letter := _SWITCHES.get(name):
            count = int(value) if value.isdecimal() and letter != "P" else 1
            switches += letter * (min(count, 2) - switches.count(letter))
    if switches:
        _apply_switches(switches)
    if options.extras or variables:
        _apply_extras(options.extras, variables)
    if encoding := variables.get("PYTHONIOENCODING"):
        _set_encoding(*encoding.split(":", 1))
    filters = ["default"] if sys.flags.dev_mode else []
    filters += [*filter(None, variables.get("PYTHONWARNINGS", "").split(",")), *options.warnings]
    if "b" in switches:
        filters.append("error::BytesWarning" if switches.count("b") > 1 else "default::BytesWarning")
    path = variables.get("PYTHONPATH")
    sys.warnoptions[:] = dict.fromkeys(each.strip() for each in filters)
    return [os.path.abspath(each) for each in path.split(os.pathsep)] if path else []


def filter_warnings() -> None:
    """Once `sys.path` is set, since a filter can name a class to import."""
    vars(warnings)["_processoptions"](sys.warnoptions)


def _apply_switches(switches: str) -> None:
    for letter in _FLAGS.keys() & switches:
        natives.set_flag(*_FLAGS[letter])
    for letter, name in (("O", "optimization_level"), ("b", "bytes_warning")):
        if letter in switches:
            natives.set_config(name, switches.count(letter))
    if "O" in switches:
        vars(sys.modules["builtins"])["__debug__"] = False
    if "u" in switches:
        streams.stop_buffering()


def _apply_extras(words: list[str], variables: dict[str, str]) -> None:
    given: dict[str, Any] = {}
    for word in words:
        name, has_value, value = word.partition("=")
        if name in _REFUSED_EXTRAS:
            raise UsageError(f"Option -X {name} is not supported in the sandbox: {_REFUSED_EXTRAS[name]}")
        given[name] = value if has_value else True
    sys._xoptions.update(given)

    def setting(name: str, variable: str) -> Any:
        return given.get(name, variables.get(variable))

    if setting("dev", "PYTHONDEVMODE"):
        natives.set_flag("dev_mode", True)
    if sys.flags.dev_mode or setting("faulthandler", "PYTHONFAULTHANDLER"):
        faulthandler.enable()
    if setting("utf8", "PYTHONUTF8") in (True, "1"):
        natives.set_flag("utf8_mode", 1)
    if isinstance(prefix := setting("pycache_prefix", "PYTHONPYCACHEPREFIX"), str):
        sys.pycache_prefix = prefix or None
    try:
        if digits := setting("int_max_str_digits", "PYTHONINTMAXSTRDIGITS"):
            sys.set_int_max_str_digits(int(digits))
        if frames := int(setting("tracemalloc", "PYTHONTRACEMALLOC") or 0):
            importlib.import_module("tracemalloc").start(frames)
    except (ValueError, OverflowError) as error:
        raise UsageError(f"Invalid value for an -X option or its variable: {error}") from None


def _set_encoding(name: str, errors: str = "") -> None:
    try:
        encoding = codecs.lookup(name or "utf-8").name
    except LookupError as error:
        raise UsageError(f"Invalid PYTHONIOENCODING: {error}") from None
    standard: Any = sys.stdin, sys.stdout, sys.stderr
    for stream, handler in zip(standard, (errors, errors, "backslashreplace"), strict=True):
        stream.reconfigure(encoding=encoding, errors=handler or "strict")
