"""Picks the command lines that are safe to give to the real bash: file and text tools, on relative paths."""

import re
import shlex
from pathlib import Path

TOOLS = frozenset(
    "awk basename cat cd chmod cmp cp cut diff dirname echo egrep find grep head ln ls mkdir mv nl od "  # noqa: SIM905
    "patch printf rm rmdir sed sort tac tail tee test touch tr true uniq wc xargs".split()
)
SEPARATORS = frozenset({"|", "||", "&&", ";", "\n"})
HERE_DOCUMENT = re.compile(r"""<<-?\s*(['"]?)(\w+)\1([^\n]*)\n(.*?)^\t*\2$""", re.DOTALL | re.MULTILINE)
QUOTED = re.compile(r"""'[^']*'|\\.|"((?:[^"\\]|\\.)*)\"""", re.DOTALL)
EXPANSION = re.compile(r"`|\$[\w({@*]")
# What would let sed, awk or patch run a command, or reach a file that is not among the words.
ESCAPE = re.compile(r"""system *\(|\| *getline|[|>] *"|(^|[;{\n\d$/])\s*(e(\s|$)|[wWrR]\s*(/|\.\./))""")
TOP_NAMES = frozenset(path.name for path in Path("/").iterdir()) | {"", "..", "*"}


def replayable(line: str) -> str | None:
    """The line, with the trajectories' own /testbed as the working directory, or `None`."""
    line = re.sub(r"(?<![\w./])/testbed\b", ".", line)
    if any(not quote and EXPANSION.search(body) for quote, _, _, body in HERE_DOCUMENT.findall(line)):
        return None
    bare = HERE_DOCUMENT.sub(r"\3", line)
    unquoted = QUOTED.sub(lambda match: re.sub(r"\\.", "", match[1] or ""), bare)
    if "<<" in unquoted or "~" in unquoted or EXPANSION.search(unquoted):
        return None
    lexer = shlex.shlex(bare.replace("\\\n", ""), posix=True, punctuation_chars="|&;<>()\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    try:
        words = list(lexer)
    except ValueError:
        return None
    tool, before = "", ";"
    for word in words:
        starts = before.strip("\n") in SEPARATORS or not before.strip("\n") or before in ("-exec", "xargs")
        if starts and word.strip("\n"):
            tool = word
            if tool not in TOOLS:
                return None
        elif is_unsafe(tool, before, word):
            return None
        before = word
    return line if tool and before != "cd" else None


def is_unsafe(tool: str, before: str, word: str) -> bool:
    return (
        word in ("&", "-execdir", "-ok")
        or (before == "cd" and word in SEPARATORS)
        or leaves_the_tree(word, is_pattern=tool in ("sed", "grep", "egrep", "awk") and ">" not in before)
        or (tool in ("sed", "awk") and bool(ESCAPE.search(word)))
    )


def leaves_the_tree(word: str, is_pattern: bool) -> bool:
    if re.search(r"(^|[/=])\.\.(/|$)|^-\S*/", word):
        return True
    if word == "/dev/null" or not word.startswith("/"):
        return False
    return not is_pattern or word.split("/")[1] in TOP_NAMES
