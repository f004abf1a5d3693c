"""Putting a function in the place of one that is written in C."""

import types
from collections.abc import Callable
from typing import Any


class _BuiltIn(staticmethod):  # type: ignore[type-arg]
    """Unlike a plain function, it does not turn into a method when a class keeps it."""

    def __reduce__(self) -> str:
        return self.__name__


def replace(module: types.ModuleType, **functions: Callable[..., Any]) -> None:
    for name, function in functions.items():
        built_in = vars(module)[name] = _BuiltIn(function)
        vars(built_in).update(__module__=module.__name__, __name__=name, __qualname__=name)
