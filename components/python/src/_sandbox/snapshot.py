"""At build time: arranges memory so that a session writes to few pages, since each has to be copied."""

import _imp
import array
import atexit
import concurrent.futures.thread
import contextlib
import functools
import gc
import io
import itertools
import linecache
import logging
import marshal
import multiprocessing.util
import operator
import os
import random
import sys
import types
from collections.abc import Callable
from typing import Any
from unittest import mock

from wit_world.imports import host

from . import bundle, checkouts, interrupts, main, resumable, step_loop

_SCRIPT = "import os\nvalues = [n * 2 for n in range(3)]\nprint(values, f'{1.5}')\n"
_STEPS = ["total = 0", "total += 1", "print(total)", "total"]
# Each dialect, and whether it has steps.
_KINDS = [("python", False), ("python", True), ("arguments", False)]
# CPython rewrites an instruction once it has run a few times.
_REHEARSALS = 70
_MAX_HOLES = 1 << 17
_LARGE_HOLE_BYTES = 256
_UNBROKEN_RUN_BYTES = 32 << 10
# What the allocator and CPython add to the length of a `bytes`, with some to spare.
_BYTES_OVERHEAD = 24
# Numbers that CPython does not keep ready, so each is a new object.
_FILLER_NUMBERS = range(1000, 2000)
_SMALL_HOLE_BYTES = 128

_kept: list[object] = []


def rehearse() -> None:
    """Runs what every session runs, with nothing leaving the interpreter, so that its caches are full."""
    steps = itertools.cycle([*_STEPS, None])
    scripts = itertools.cycle(
        host.Script("main.py", _SCRIPT.encode(), "/", [], dialect, has_steps) for dialect, has_steps in _KINDS
    )
    unrehearsed = [host.get_script, host.next_step, host.finish_step, random.Random.seed]
    stand_ins: list[tuple[object, str, object]] = [
        (host, "get_script", scripts.__next__),
        (host, "next_step", steps.__next__),
        (host, "finish_step", lambda *_: None),
        (host, "exit", lambda status: status and sys.exit("the rehearsal has failed")),
        (os, "write", lambda _, data: len(data)),
        (sys, "argv", [""]),
        (atexit, "_run_exitfuncs", logging.shutdown),
        (concurrent.futures.thread, "_shutdown", False),
    ]
    # At exit, these would do nothing that `main` does not: no worker has a process, and stderr is flushed.
    atexit.unregister(multiprocessing.util._exit_function)  # type: ignore[attr-defined]
    logging._handlerList.clear()  # type: ignore[attr-defined]
    with contextlib.ExitStack() as patches:
        for stand_in in stand_ins:
            patches.enter_context(mock.patch.object(*stand_in))
        _gather([*unrehearsed, *(each for _ in _KINDS for each in _functions_run_by(_run))])
        for _ in range(len(_KINDS) * _REHEARSALS):
            _run()
    bundle.scripts.clear()
    # A traceback through `exec` would quote the rehearsal's script.
    vars(linecache)["_interactive_cache"].clear()
    step_loop.leave()
    interrupts.leave()


def _run() -> None:
    sys.argv[:] = "python", "-c", _SCRIPT
    main.run()
    checkouts.undo()


def _functions_run_by(work: Callable[[], None]) -> list[Any]:
    """Finds them by their caches. After a profiler, every function would have to be prepared again."""
    functions: list[Any] = [each for each in gc.get_objects() if isinstance(each, types.FunctionType)]
    before = [hash(each.__code__._co_code_adaptive) for each in functions]
    work()
    after = [hash(each.__code__._co_code_adaptive) for each in functions]
    return list(itertools.compress(functions, map(operator.ne, before, after)))


def _gather(functions: list[Any]) -> None:
    """Puts their code side by side, since running it writes to it, and to its constants."""
    fillers = _fill_holes()
    for each in dict.fromkeys(functions):
        if resumable.knows(each.__code__):
            continue
        # Freed now, the old code would leave a hole for the next.
        fillers += (code := each.__code__, constants := marshal.dumps(code.co_consts))
        each.__code__ = code.replace(co_consts=marshal.loads(constants))


def settle() -> None:
    gc.collect()
    _disown_files()
    _list_objects()
    # So that a collection does not touch them.
    gc.freeze()
    # This one empties CPython's own lists of freed objects.
    gc.collect()
    _kept.append(_fill_holes())
    # What that has freed lies in holes too, and these take its place.
    _kept.append([(number, [number], {}, bytes(number % _SMALL_HOLE_BYTES)) for number in _FILLER_NUMBERS])
    gc.freeze()


def _disown_files() -> None:
    """Coverage tools would take the runtime's own code for the project's, and look for its files."""
    for each in gc.get_objects():
        if isinstance(each, types.FunctionType):
            path = each.__code__.co_filename
            if bundle.holds(path) and not path.startswith(bundle.ROOT):
                _imp._fix_co_filename(each.__code__, f"<frozen {path}>")  # type: ignore[attr-defined]


def _list_objects() -> None:
    """The build makes these immortal, which Python cannot do itself. Using one then writes nothing."""
    found: dict[int, object] = {}
    pending = gc.get_objects()
    while pending:
        each = pending.pop()
        if id(each) not in found and each is not found and each is not pending:
            found[id(each)] = each
            pending += gc.get_referents(each)
            if isinstance(each, types.CodeType):
                pending += (each.co_consts, each.co_names)
            elif type(each) is dict:
                pending += each
    _kept.append(tuple(found.values()))
    with io.FileIO(f"{os.path.dirname(__file__)}/objects.bin", "w") as file:
        file.write(array.array("I", found))


def _fill_holes() -> list[object]:
    """The allocator would scatter a session's objects over them, a page for each.

    It keeps holes by size, and has no more of one when it hands out a long run of neighbours.
    """
    fillers: list[object] = [None] * _MAX_HOLES
    places = iter(range(_MAX_HOLES))
    for size in range(_LARGE_HOLE_BYTES, 0, -16):
        make = object if size <= 16 else functools.partial(bytes, size - _BYTES_OVERHEAD)
        run = last = 0
        while run < _UNBROKEN_RUN_BYTES:
            filler = fillers[next(places)] = make()
            run, last = run + size if id(filler) - last == size else 0, id(filler)
    return fillers
