"""Running as the command `python`, which takes what to run from its arguments."""

import importlib.machinery
import importlib.util
import linecache
import marshal
import os
import pkgutil
import runpy
import sys
import textwrap
from typing import Any, NoReturn

from wit_world.imports import host

from . import bundle, checkouts, gaps, settings
from .options import HELP, NO_PROMPT, USAGE, Options, UsageError, parse
from .source import compiled, remember

_ZIP_END = b"PK\x05\x06"
_PYC_HEADER_BYTES = 16
_runpy: Any = runpy
# In a `#!` line, it makes the script another name for `python` or `pip`.
AS_NAMED = "--as-named"
# What `-m` runs in place of the real ones, which need sockets or a copy of the interpreter.
_OWN_MODULES = {"pip": "_pip.main", "venv": "_pip.venv", "ensurepip": "_pip.ensure"}


def run(script: host.Script, names: dict[str, Any]) -> None:
    if sys.argv[1:2] == [AS_NAMED]:
        del sys.argv[:2]
    program = sys.argv[0]
    sys.orig_argv = sys.argv[:]
    if os.path.basename(program) in ("pip", "pip3"):
        sys.argv[1:1] = "-m", "pip"
    try:
        options = parse(sys.argv[1:])
        sys.path[:] = settings.apply(options)
    except UsageError as error:
        _fail(f"{error}\n{USAGE.format(program)}\nTry `python -h' for more information.")
    if "h" in options.switches:
        return print(USAGE.format(program), HELP, sep="\n\n")
    if "V" in options.switches:
        return print("Python", sys.version if options.switches.count("V") > 1 else sys.version.split()[0])
    sys.argv[:] = options.target, *options.args
    names["__loader__"] = importlib.machinery.BuiltinImporter
    if options.target == "-m" and options.text in _OWN_MODULES:
        return _run_module(_OWN_MODULES[options.text])
    checkouts.let_win()
    checkouts.add_installed()
    if sys.warnoptions:
        settings.filter_warnings()
    # Where no grant is, a failed import must not look like an attempt at the files.
    is_granted = script.directory != "/" or "/" in script.mounts
    if options.text is None and options.target not in ("", "-"):
        return _run_path(program, options, names)
    if is_granted and not sys.flags.safe_path:
        sys.path.insert(0, os.getcwd() if options.target == "-m" else "")
    if options.text is None:
        _run_stdin(program, names)
    elif options.target == "-m":
        _run_module(options.text)
    else:
        _run_text(options.text, names)


def _fail(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(2)


def _run_text(text: str, names: dict[str, Any]) -> None:
    source = textwrap.dedent(text) if text.startswith((" ", "\t", "\n")) else text
    code = compiled("<string>", source)
    bundle.scripts["<string>"] = source.encode()
    # By the code and not by its name, which all that `exec` runs has too.
    vars(linecache)["_register_code"](code, source, "<string>")
    exec(code, names)


def _run_stdin(program: str, names: dict[str, Any]) -> None:
    if os.isatty(0):
        _fail(f"{program}: {NO_PROMPT}")
    source = bundle.scripts["<stdin>"] = sys.stdin.buffer.read()
    names.update(__file__="<stdin>", __cached__=None)
    exec(compiled("<stdin>", source), names)


def _run_module(name: str) -> None:
    try:
        _runpy._run_module_as_main(name)
    except SystemExit as request:
        cause = request.__context__
        if isinstance(cause, _runpy._Error) and str(cause) == f"No module named {name}":
            request.code = f"{request.code}: {gaps.why_missing(name)}"
        raise


def _run_path(program: str, options: Options, names: dict[str, Any]) -> None:
    path = os.path.join(os.getcwd(), options.target)
    try:
        with open(path, "rb", buffering=0) as file:
            source = file.read()
    except IsADirectoryError:
        source = None
    except OSError as error:
        _fail(f"{program}: can't open file {path!r}: [Errno {error.errno!r}] {error.strerror}")
    if source is None or (_ZIP_END in source and pkgutil.get_importer(path)):
        sys.path.insert(0, os.path.normpath(path))
        return _runpy._run_module_as_main("__main__", False)  # type: ignore[no-any-return]
    if not sys.flags.safe_path and not path.startswith("/dev/"):
        sys.path.insert(0, os.path.dirname(_followed(path)))
    names.update(__file__=path, __cached__=None)
    if source.startswith(importlib.util.MAGIC_NUMBER):
        names["__loader__"] = importlib.machinery.SourcelessFileLoader("__main__", path)
        return exec(marshal.loads(source[_PYC_HEADER_BYTES:]), names)
    names["__loader__"] = importlib.machinery.SourceFileLoader("__main__", path)
    if "x" in options.switches:
        source = b"\n" + source.partition(b"\n")[2]
    remember(path, source)
    exec(compiled(path, source), names)


def _followed(path: str) -> str:
    """`realpath` would look at each directory above it, and those above a grant are denied."""
    while os.path.islink(path):
        path = os.path.join(os.path.dirname(path), os.readlink(path))
    return os.path.normpath(path)
