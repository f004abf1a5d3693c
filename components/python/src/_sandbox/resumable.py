"""Calls that can be suspended, on an interpreter with one stack.

A thread runs a twin of each function: a coroutine that `rewrite` makes, and that calls the helpers here.
What has no twin, such as C code, a constructor or a property, is called as it is.
"""

import contextlib
import contextvars
import functools
import inspect
import itertools
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Generator
from types import (
    AsyncGeneratorType,
    BuiltinMethodType,
    CodeType,
    CoroutineType,
    FunctionType,
    MethodType,
    coroutine,
)
from typing import Any

from . import bundle, rewrite

# The rest of the library seldom waits for a thread, and is faster as it is.
_LIBRARY = tuple(
    bundle.ROOT + name
    for name in ("threading.py", "queue.py", "sched.py", "concurrent/futures/", "logging/handlers.py")
)
_LOOPS_IN_A_TURN = 5000
_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

# By identity, since code is slow to hash. The original is kept so that its id is not used again.
_twins: dict[int, tuple[CodeType, CodeType | None]] = {}
_twin_ids: set[int] = set()
_loops = itertools.count(1)

Stop = StopIteration
# What a `for` is given in place of an item, when it has to wait for one.
NOT_YET = object()
_loop_requests: list[object] = []
# By the type of an object in C: what a thread uses in place of one of its methods, or of it in a `for`.
method_twins: dict[type, Callable[[Any], Any]] = {}
loop_twins: dict[type, Callable[[Any], Any]] = {}


class _Stopped:
    def __init__(self, error: Any) -> None:
        self.error = error


class _Managed:
    def __init__(self, manager: Any) -> None:
        if not (hasattr(type(manager), "__enter__") and hasattr(type(manager), "__exit__")):
            raise TypeError(
                f"{type(manager).__name__!r} object does not support the context manager protocol"
            )
        self._enter, self._exit = manager.__enter__, manager.__exit__

    async def __aenter__(self) -> Any:
        return unwrap(await call(self._enter))

    async def __aexit__(self, *error: object) -> Any:
        return unwrap(await call(self._exit, *error))


def prepare(*functions: Any) -> None:
    """Makes twins at build time, where they cost a script nothing."""
    for function in functions:
        if isinstance(function, FunctionType):
            _remember(function.__code__, rewrite.as_coroutine(function.__code__, sys.modules[__name__]))
    rewrite.parse.cache_clear()


def pair(function: Any, twin: Any) -> None:
    """Gives a function a twin that is written out. They must have the same globals."""
    _remember(function.__code__, twin.__code__)


def adopt(*twins: Any) -> None:
    """Has a thread await the result of these, as it does a twin's."""
    _twin_ids.update(id(twin.__code__) for twin in twins)


def knows(code: CodeType) -> bool:
    """Whether it goes by the identity of this code or of some inside it, so that a copy would not do."""
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return id(code) in _twins or id(code) in _twin_ids or any(map(knows, inner))


def _remember(code: CodeType, twin: CodeType | None) -> None:
    _twins[id(code)] = code, twin
    if twin:
        _twin_ids.add(id(twin))


def _twin(function: FunctionType, excluded: int) -> Any:
    code = function.__code__
    if code.co_flags & excluded:
        return function
    if id(code) not in _twins:
        path = code.co_filename
        is_own = path in bundle.scripts or (path.startswith("/") and not bundle.holds(path))
        is_wanted = is_own or path.startswith(_LIBRARY)
        _remember(code, rewrite.as_coroutine(code, sys.modules[__name__]) if is_wanted else None)
    twin = _twins[id(code)][1]
    if twin is None:
        return function
    new = FunctionType(twin, function.__globals__, None, function.__defaults__, function.__closure__)
    new.__kwdefaults__ = function.__kwdefaults__
    return new


def resolve(function: Any, excluded: int = _ASYNC | inspect.CO_GENERATOR) -> Any:
    kind = type(function)
    if kind is BuiltinMethodType:
        if twin_of := method_twins.get(type(function.__self__)):
            return twin_of(function)
        is_run = type(function.__self__) is contextvars.Context and function.__name__ == "run"
        return functools.partial(_in_context, function.__self__) if is_run else function
    if kind is FunctionType:
        return _twin(function, excluded)
    if kind is MethodType:
        return MethodType(resolve(function.__func__, excluded), function.__self__)
    if kind is functools.partial:
        return functools.partial(resolve(function.func, excluded), *function.args, **function.keywords)
    if issubclass(kind, staticmethod):
        return resolve(function.__func__, excluded)
    method = vars(kind).get("__call__")
    return MethodType(_twin(method, excluded), function) if type(method) is FunctionType else function


def resolve_iterable(function: Any) -> Any:
    """A generator that goes straight into a `for` can have a twin too, since nothing else sees it."""
    return _iter if function is iter else resolve(function, _ASYNC)


async def finish(result: Any) -> Any:
    return await result if type(result) is CoroutineType and id(result.cr_code) in _twin_ids else result


def stopped() -> _Stopped:
    return _Stopped(sys.exception())


def unwrap(result: Any) -> Any:
    if type(result) is _Stopped:
        raise result.error
    return result


async def call(function: Any, /, *args: Any, **options: Any) -> Any:
    """Its result is for `unwrap`."""
    try:
        return await finish(resolve(function)(*args, **options))
    except StopIteration:
        return stopped()


def manage(manager: Any) -> Any:
    is_fresh = type(manager) is contextlib._GeneratorContextManager and hasattr(manager, "func")
    if is_fresh and inspect.isgeneratorfunction(manager.func):
        twin = resolve(manager.func, _ASYNC)
        if inspect.isasyncgenfunction(twin):
            return contextlib.asynccontextmanager(twin)(*manager.args, **manager.kwds)
    return _Managed(manager)


def iterate(items: Any) -> Any:
    is_twin = type(items) is AsyncGeneratorType and id(items.ag_code) in _twin_ids
    return items if is_twin else _each(items)


async def _each(items: Any) -> AsyncIterator[Any]:
    for item in loop_over(items):
        if item is NOT_YET:
            await pause_in_loop()
        else:
            yield item


def loop_over(items: Any) -> Any:
    twin_of = loop_twins.get(type(items))
    return twin_of(items) if twin_of else items


def in_loop(steps: Coroutine[Any, None, Any]) -> Generator[object, None, Any]:
    """Runs `steps` inside one of `loop_twins`."""
    while True:
        try:
            _loop_requests.append(steps.send(None))
        except StopIteration as end:
            return end.value
        yield NOT_YET


def pause_in_loop() -> Any:
    return pause(_loop_requests.pop())


def _iter(*args: Any) -> Any:
    return _until(*args) if len(args) == 2 else iter(*args)


async def _until(function: Any, sentinel: object) -> AsyncIterator[Any]:
    while type(item := await call(function)) is not _Stopped and not (item is sentinel or item == sentinel):
        yield item


async def _in_context(context: contextvars.Context, /, *args: Any, **options: Any) -> Any:
    steps = call(*args, **options)
    while True:
        try:
            request = context.run(steps.send, None)
        except StopIteration as end:
            return end.value
        await pause(request)


def is_turn_over() -> bool:
    """Keeps a thread that spins from holding up the rest."""
    return next(_loops) % _LOOPS_IN_A_TURN == 0


@coroutine
def pause(request: object = None) -> Generator[object]:
    yield request


adopt(_until, _in_context)
