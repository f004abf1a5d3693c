"""What `strftime` lacks in the C library: local time, and the GNU additions, for which it gives nothing."""

import re
import time
from typing import Any

_strftime = time.strftime
_KNOWN = "aAbBcCdDeFgGhHIjmMnprRStTuUVwWxXyY%"
_OF_THE_ZONE = "szZ"
_PLAIN = re.compile(f"(?:[^%]|%[{_KNOWN}])*+")
_DIRECTIVE = re.compile(r"%([-_0^#]*)(\d*)[EO]?(.?)", re.DOTALL)
_ALIASES = {"k": "H", "l": "I", "P": "p"}


def strftime(format: str, /, *moment: Any) -> str:
    moment = moment or (time.localtime(),)
    if not isinstance(format, str) or _PLAIN.fullmatch(format):
        return _strftime(format, *moment)
    return _DIRECTIVE.sub(lambda directive: _expand(directive, moment), format)


def _expand(directive: re.Match[str], moment: tuple[Any, ...]) -> str:
    flags, width, letter = directive.groups()
    if not letter or _ALIASES.get(letter, letter) not in _KNOWN + _OF_THE_ZONE:
        return directive[0]
    if letter in _OF_THE_ZONE:
        text = _of_the_zone(letter, *moment)
    else:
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


def _of_the_zone(letter: str, moment: Any) -> str:
    if letter == "s":
        return str(int(time.mktime(moment)))
    is_summer = moment[8]
    if letter == "Z":
        return getattr(moment, "tm_zone", None) or ("" if is_summer < 0 else time.tzname[is_summer > 0])
    offset = getattr(moment, "tm_gmtoff", None) or 0
    return (
        ""
        if is_summer < 0
        else f"{'-' if offset < 0 else '+'}{abs(offset) // 3600:02}{abs(offset) // 60 % 60:02}"
    )
