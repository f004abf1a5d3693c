"""The GNU additions to `strftime`. For a format that has one, the C library gives an empty string."""

import re
import time
from typing import Any

_strftime = time.strftime
_KNOWN = "aAbBcCdDeFgGhHIjmMnprRsStTuUVwWxXyYzZ%"
_PLAIN = re.compile(f"(?:[^%]|%[{_KNOWN}])*+")
_DIRECTIVE = re.compile(r"%([-_0^#]*)(\d*)[EO]?(.?)", re.DOTALL)
_ALIASES = {"k": "H", "l": "I", "P": "p"}


def strftime(format: str, /, *moment: Any) -> str:
    if not isinstance(format, str) or _PLAIN.fullmatch(format):
        return _strftime(format, *moment)
    moment = moment or (time.localtime(),)
    return _DIRECTIVE.sub(lambda directive: _expand(directive, moment), format)


def _expand(directive: re.Match[str], moment: tuple[Any, ...]) -> str:
    flags, width, letter = directive.groups()
    if not letter or _ALIASES.get(letter, letter) not in _KNOWN:
        return directive[0]
    text = _strftime("%" + _ALIASES.get(letter, letter), *moment)
    padding = [flag for flag in flags if flag in "-_0"]
    if text.strip().isdigit():
        flag = padding[-1] if padding else "_" if letter in "ekl" else "0"
        size = max(int(width or 0), 0 if flag == "-" else len(text))
        return str(int(text)).rjust(size, "0" if flag == "0" else " ")
    if letter == "P" or ("#" in flags and letter in "pZ"):
        text = text.lower()
    elif "^" in flags or ("#" in flags and letter in "aAbBh"):
        text = text.upper()
    return text.rjust(int(width or 0), "0" if padding[-1:] == ["0"] else " ")
