"""The event loop of a session of steps. It is one for all, so that what one has started the next can await.

It runs only in a step that awaits, since libraries act otherwise under a running loop. Yet any step can
start a task on it, and any can call `asyncio.run`.
"""

import asyncio
import contextlib
import contextvars
import inspect
import sys
import types
from collections.abc import Coroutine
from typing import Any

from . import bundle, resumable, turns
from .loop import EventLoop

_originals = {name: vars(asyncio)[name] for name in ("create_task", "get_running_loop", "run")}
_run_in_own_loop = asyncio.run
_loop = EventLoop()
# Shared, or what a step that awaits sets in it, such as the precision of `decimal`, would be lost.
_context = contextvars.Context()
# Made ahead, since making one writes to many pages.
_policy = vars(asyncio.events)["_get_event_loop_policy"]()


def enter() -> None:
    vars(asyncio).update(create_task=_create_task, get_running_loop=_get_running_loop, run=_run)
    vars(asyncio.events).update(_event_loop_policy=_policy)


def leave() -> None:
    vars(asyncio).update(_originals)
    vars(asyncio.events).update(_event_loop_policy=None)


def evaluate(parts: list[types.CodeType], names: dict[str, Any]) -> object:
    """Runs the parts of a step, and gives the value of the last."""
    global _loop
    if _loop.is_closed():
        _loop = EventLoop()
    asyncio.set_event_loop(_loop)
    if any(map(_awaits, parts)):
        return _complete(_loop.create_task(_in_order(parts, names), context=_context))
    return [_context.run(eval, code, names) for code in parts][-1]


def _complete(step: asyncio.Task[object]) -> object:
    try:
        return _loop.run_until_complete(step)
    except KeyboardInterrupt:
        # Else the rest of it would run when a later step awaits.
        if step.cancel():
            with contextlib.suppress(asyncio.CancelledError):
                _loop.run_until_complete(step)
        raise


def _awaits(code: types.CodeType) -> bool:
    return bool(code.co_flags & inspect.CO_COROUTINE)


async def _in_order(parts: list[types.CodeType], names: dict[str, Any]) -> object:
    return [await eval(code, names) if _awaits(code) else eval(code, names) for code in parts][-1]


def _create_task(coro: Coroutine[Any, Any, Any], **options: Any) -> asyncio.Task[Any]:
    return (asyncio._get_running_loop() or _loop).create_task(coro, **options)


def _get_running_loop() -> Any:
    """A function that asks wants to know whether it may block, so this is only for a step's top level."""
    caller = sys._getframe(1).f_code
    is_step = caller.co_name == "<module>" and caller.co_filename in bundle.scripts
    return _loop if is_step and not asyncio._get_running_loop() else _originals["get_running_loop"]()


def _run(main: Coroutine[Any, Any, Any], **options: Any) -> Any:
    if turns.current() is not None:
        return _run_in_own_loop(main, **options)
    is_nested = asyncio._get_running_loop() is _loop
    try:
        with turns.event_loop_aside() if is_nested else contextlib.nullcontext():
            return _run_in_own_loop(main, **options)
    finally:
        asyncio.set_event_loop(_loop)


# So that a loop in another thread can give way.
resumable.prepare(_run)
