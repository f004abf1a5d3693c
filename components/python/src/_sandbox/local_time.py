"""Local time in the zone that `TZ` names. The C library's is always UTC."""

import datetime
import gc
import io
import logging
import os
import re
import struct
import sys
import time
import zoneinfo
from collections.abc import Callable
from typing import Any

from . import built_in

_gmtime, _mktime_in_utc, _asctime = time.gmtime, time.mktime, time.asctime
_in_c: dict[str, Any] = dict(vars(datetime.datetime))
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_HALF_A_YEAR = 365.25 * 86400 / 2
# What the C library assumes for a zone with summer time and no rules.
_DEFAULT_RULES = ",M3.2.0,M11.1.0"
_WITHOUT_RULES = re.compile(r"(<.+>|[a-zA-Z]+)[-+\d:]+(<.+>|[a-zA-Z]+)[-+\d:]*")

# None for UTC, where the functions in C are right as they are.
_zone: datetime.tzinfo | None = None


def install() -> None:
    built_in.replace(time, tzset=tzset, localtime=localtime, mktime=mktime, ctime=ctime, asctime=asctime)
    logging.Formatter.converter = time.localtime
    _replace(datetime.date, today=classmethod(_today), fromtimestamp=classmethod(_date_from_timestamp))
    _replace(datetime.datetime, now=classmethod(_now), fromtimestamp=classmethod(_from_timestamp))
    _replace(datetime.datetime, timestamp=_timestamp, astimezone=_astimezone)


def tzset() -> None:
    global _zone
    _zone = _zone_named(os.environ.get("TZ", "").removeprefix(":"))
    # As CPython does: by January and July of this year, the one that is further behind first.
    january = time.time() // (2 * _HALF_A_YEAR) * 2 * _HALF_A_YEAR
    winter, summer = sorted(map(localtime, (january, january + _HALF_A_YEAR)), key=lambda at: at.tm_gmtoff)
    vars(time).update(timezone=-winter.tm_gmtoff, altzone=-summer.tm_gmtoff)
    vars(time).update(daylight=int(time.timezone != time.altzone), tzname=(winter.tm_zone, summer.tm_zone))


def localtime(seconds: float | None = None, /) -> time.struct_time:
    utc = _gmtime(seconds)
    if _zone is None:
        return utc
    local = datetime.datetime(*utc[:6], tzinfo=datetime.UTC).astimezone(_zone)
    return time.struct_time((*local.timetuple(), local.tzname(), _offset(local)))


def mktime(moment: Any, /) -> float:
    as_utc = _mktime_in_utc(moment)
    if _zone is None:
        return as_utc
    wall = (_EPOCH + datetime.timedelta(seconds=as_utc)).replace(tzinfo=_zone)
    is_summer = moment[8]
    # A caller who says whether it is summer time gets the offset of the nearest time when that is so.
    months = (wall + datetime.timedelta(days=30 * step) for step in sorted(range(-12, 13), key=abs))
    nearby = (each.replace(fold=fold) for each in months for fold in (0, 1))
    fitting = (each for each in nearby if is_summer < 0 or bool(each.dst()) == bool(is_summer))
    return as_utc - _offset(next(fitting, wall))


def asctime(*moment: Any) -> str:
    return _asctime(*(moment or (localtime(),)))


def ctime(seconds: float | None = None, /) -> str:
    return _asctime(localtime(seconds))


def _offset(moment: datetime.datetime) -> int:
    return int((moment.utcoffset() or datetime.timedelta()).total_seconds())


def _zone_named(name: str) -> datetime.tzinfo | None:
    if name in ("", "UTC"):
        return None
    try:
        return zoneinfo.ZoneInfo(name.rpartition("/zoneinfo/")[2])
    except (KeyError, ValueError, OSError):
        pass
    try:
        return _posix_zone(name + _DEFAULT_RULES if _WITHOUT_RULES.fullmatch(name) else name)
    except ValueError:
        advice = "use a name such as Asia/Tokyo, or a POSIX string such as JST-9"
        print(f"warning: TZ={name} is no time zone, so local time is UTC; {advice}", file=sys.stderr)
        return None


def _posix_zone(rules: str) -> datetime.tzinfo:
    """A TZif file (RFC 8536) with no transitions follows the POSIX string at its end for all time."""
    block = struct.pack(">4sc15x6l6xx", b"TZif", b"2", 0, 0, 0, 0, 1, 1)
    return zoneinfo.ZoneInfo.from_file(io.BytesIO(b"%b%b\n%b\n" % (block, block, rules.encode("ascii"))))


def _replace(kind: type, **methods: Callable[..., Any] | classmethod[Any, ..., Any]) -> None:
    """Python refuses to set an attribute of a type in C, and a subclass would not be what C returns."""
    (attributes,) = gc.get_referents(vars(kind))
    for name, method in methods.items():
        function: Any = getattr(method, "__func__", method)
        function.__name__, function.__qualname__ = name, f"{kind.__name__}.{name}"
        function.__doc__ = attributes[name].__doc__
    attributes.update(methods)
    sys._clear_internal_caches()


def _today(cls: Any) -> Any:
    return cls.fromtimestamp(time.time())


def _date_from_timestamp(cls: Any, timestamp: float, /) -> Any:
    if timestamp is None:
        raise TypeError("'NoneType' object cannot be interpreted as an integer")
    return cls(*localtime(timestamp)[:3])


def _now(cls: Any, tz: datetime.tzinfo | None = None) -> Any:
    if tz is not None or _zone is None:
        return _in_c["now"](cls, tz)
    return _in_c["replace"](_in_c["now"](cls, _zone), tzinfo=None)


def _from_timestamp(cls: Any, timestamp: float, tz: datetime.tzinfo | None = None) -> Any:
    if tz is not None or _zone is None:
        return _in_c["fromtimestamp"](cls, timestamp, tz)
    return _in_c["replace"](_in_c["fromtimestamp"](cls, timestamp, _zone), tzinfo=None)


def _timestamp(self: datetime.datetime) -> Any:
    is_local = _zone is not None and self.tzinfo is None
    return _in_c["timestamp"](_in_c["replace"](self, tzinfo=_zone) if is_local else self)


def _astimezone(self: datetime.datetime, tz: datetime.tzinfo | None = None) -> Any:
    if _zone is None:
        return _in_c["astimezone"](self, tz)
    aware = _in_c["replace"](self, tzinfo=_zone) if self.utcoffset() is None else self
    if aware.tzinfo is _zone:
        # Through UTC, which moves a time that the clocks skip to one that exists.
        aware = _in_c["astimezone"](aware, datetime.UTC)
    if tz is None:
        local = _in_c["astimezone"](aware, _zone)
        tz = datetime.timezone(local.utcoffset(), local.tzname())
    return _in_c["astimezone"](aware, tz)
