"""Reading the command line of `python`."""

import dataclasses

USAGE = "usage: {} [option] ... [-c cmd | -m mod | file | -] [arg] ..."
HELP = """\
-c cmd  run this source
-m mod  run this module
file    run this script, or the __main__.py of this directory or zip file
-       run the source on stdin, which is also the default

-b      warn when bytes meet str; -bb makes it an error
-E      ignore the PYTHON* variables
-I      both -E and -P
-O      drop assert statements; -OO drops docstrings too
-P      keep the script's directory, or the working one, off sys.path
-u      pass on each write to stdout and stderr at once
-V      print the version; -VV says more
-W arg  add a warnings filter
-x      skip the script's first line
-X opt  dev, faulthandler, int_max_str_digits=N, pycache_prefix=DIR, tracemalloc[=N] or utf8
-S      leave out the installed packages
-B, -q and -s are accepted: no bytecode is written, and there is no banner or user's directory.

Variables: PYTHONDEVMODE, PYTHONINTMAXSTRDIGITS, PYTHONIOENCODING, PYTHONOPTIMIZE, PYTHONPATH,
PYTHONSAFEPATH, PYTHONUNBUFFERED, PYTHONWARNINGS"""
NO_PROMPT = "the sandbox's Python has no interactive prompt; use -c, a script, or a session's Python steps"

_SWITCHES = "bBEhIOPqsStuVx"
_LONG = {"--version": "V", "--help": "h", "--help-all": "h", "--help-env": "h", "--help-xoptions": "h"}
_REFUSED = {
    "i": NO_PROMPT,
    "d": "this Python is no debug build; leave it out",
    "v": "the sandbox cannot trace imports; look at sys.modules",
    "R": "the sandbox's hashes are the same in every run; leave it out",
}


class UsageError(Exception):
    pass


@dataclasses.dataclass
class Options:
    # Each letter, as often as it was given.
    switches: str = ""
    warnings: list[str] = dataclasses.field(default_factory=list)
    extras: list[str] = dataclasses.field(default_factory=list)
    # `-c`, `-m`, `-`, the path of a script, or empty. It is also `sys.argv[0]`.
    target: str = ""
    # The source after `-c`, or the module after `-m`.
    text: str | None = None
    args: list[str] = dataclasses.field(default_factory=list)


def parse(args: list[str]) -> Options:
    options, left = Options(), args[::-1]
    while options.text is None and left and left[-1].startswith("-") and left[-1] != "-":
        word = left.pop()
        if word == "--":
            break
        if word.startswith("--") and word not in _LONG:
            raise UsageError(f"Unknown option: {word}")
        _take(_LONG.get(word) or word[1:].replace("?", "h", word == "-?"), left, options)
    if options.text is None and left:
        options.target = left.pop()
    options.args = left[::-1]
    return options


def _take(letters: str, left: list[str], options: Options) -> None:
    for place, letter in enumerate(letters, 1):
        if letter in _SWITCHES:
            options.switches += letter
            continue
        if letter in _REFUSED:
            raise UsageError(f"Option -{letter} is not supported: {_REFUSED[letter]}")
        if letter not in "cmWX":
            raise UsageError(f"Unknown option: -{letter}")
        if not (letters[place:] or left):
            raise UsageError(f"Argument expected for the -{letter} option")
        value = letters[place:] or left.pop()
        if letter in "cm":
            options.target, options.text = f"-{letter}", value
        else:
            (options.warnings if letter == "W" else options.extras).append(value)
        return
