"""`_ctypes`: types can be declared. Numbers have their sizes and wrap. There are no addresses or calls."""

import operator
import struct
from typing import Any, NoReturn

from ..refusals import refusal

_refuse = refusal("the sandbox has no native libraries or raw memory; use struct or array for binary data")
# As `struct` spells them, where that differs.
_FORMATS = {"z": "P", "Z": "P", "O": "P", "u": "I", "v": "h", "g": "2d", "F": "2f", "D": "2d", "G": "4d"}

__version__ = "1.1.0"
RTLD_LOCAL, RTLD_GLOBAL, SIZEOF_TIME_T = 0, 256, 8
FUNCFLAG_CDECL, FUNCFLAG_PYTHONAPI, FUNCFLAG_USE_ERRNO, FUNCFLAG_USE_LASTERROR = 1, 4, 8, 16
_memmove_addr = _memset_addr = _string_at_addr = _cast_addr = _memoryview_at_addr = 0
byref = addressof = alignment = resize = get_errno = set_errno = _refuse


class ArgumentError(Exception):
    pass


class CField:
    pass


class _Type(type):
    from_address = from_buffer = from_buffer_copy = from_param = in_dll = _refuse

    def __mul__(cls, length: int) -> type:
        return _Type(f"{cls.__name__}_Array_{length}", (Array,), {"_type_": cls, "_length_": length})

    __rmul__ = __mul__


class _Data(metaclass=_Type):
    # By this, numpy knows a type of ctypes.
    __module__ = "_ctypes"
    __init__ = _refuse


class Array(_Data):
    def __class_getitem__(cls, item: object) -> type:
        return cls


class Structure(_Data):
    pass


class Union(_Data):
    pass


class _Pointer(_Data):
    pass


class _SimpleCData(_Data):
    _type_: str

    __ctype_le__: type
    __ctype_be__: type

    def __init_subclass__(cls, is_swapped: bool = False) -> None:
        if not is_swapped:
            cls.__ctype_le__ = cls
            cls.__ctype_be__ = _Type(f"{cls.__name__}_be", (cls,), {}, is_swapped=True)

    def __init__(self, value: Any = 0) -> None:
        self.value = value

    @property
    def value(self) -> Any:
        return self._value

    @value.setter
    def value(self, value: Any) -> None:
        if self._type_ in "bBhHiIlLqQ":
            size = sizeof(self)
            wrapped = (operator.index(value) % 256**size).to_bytes(size)
            self._value = int.from_bytes(wrapped, signed=self._type_.islower())
        elif self._type_ in "fd?":
            (self._value,) = struct.unpack(self._type_, struct.pack(self._type_, value))
        else:
            _refuse()

    def __bool__(self) -> bool:
        return bool(self._value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._value!r})"


class CFuncPtr(_Data):
    def __init__(self, source: object = None, *flags: object) -> None:
        if isinstance(source, tuple):
            raise AttributeError(f"undefined symbol: {source[0]}: the sandbox has no native libraries")

    def __call__(self, *args: object) -> NoReturn:
        _refuse()


def dlopen(name: str | None, mode: int = 0) -> int:
    """`ctypes` opens the program itself on import. That has no symbols."""
    return 0 if name is None else _refuse()


def sizeof(kind: Any) -> int:
    kind = kind if isinstance(kind, type) else type(kind)
    if issubclass(kind, _SimpleCData):
        return struct.calcsize(_FORMATS.get(kind._type_, kind._type_))
    if issubclass(kind, Array):
        return int(kind._length_ * sizeof(kind._type_))
    return struct.calcsize("P") if issubclass(kind, _Pointer | CFuncPtr) else _refuse()
