"""`faulthandler`'s dumps. Its own would need a real thread, and knows no duplicate of a descriptor."""

import faulthandler
import os
import sys
import threading
from typing import Any

from . import descriptors, streams

_dump_in_c = faulthandler.dump_traceback
_timer: threading.Timer | None = None


def install() -> None:
    functions = (dump_traceback, dump_traceback_later, cancel_dump_traceback_later)
    vars(faulthandler).update({function.__name__: function for function in functions})


def dump_traceback(file: Any = None, all_threads: bool = True) -> None:
    file = sys.stderr if file is None else file
    streams.flush()
    real = descriptors.real_number(file if isinstance(file, int) else file.fileno())
    if real is not None:
        _dump_in_c(real, all_threads)


def dump_traceback_later(timeout: float, repeat: bool = False, file: Any = None, exit: bool = False) -> None:
    """As any thread, it has its turn only when the others wait."""
    global _timer

    def fire() -> None:
        dump_traceback(file)
        if exit:
            os._exit(1)
        if repeat:
            dump_traceback_later(timeout, repeat, file)

    cancel_dump_traceback_later()
    _timer = threading.Timer(timeout, fire)
    _timer.daemon = True
    _timer.start()


def cancel_dump_traceback_later() -> None:
    if _timer:
        _timer.cancel()
