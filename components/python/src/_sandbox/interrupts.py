"""The host's interrupt of a step, as `KeyboardInterrupt`."""

import _signal  # type: ignore[import-not-found]

from . import bells, natives, turns

# False in the interpreter's own work between steps, which has to finish.
are_allowed = False


def enter() -> None:
    natives.watch_interrupt()
    bells.needs_listening.add(__name__)


def leave() -> None:
    _signal.signal(_signal.SIGINT, _signal.default_int_handler)
    bells.needs_listening.discard(__name__)


def allow() -> None:
    """As a step starts. A handler that an earlier one has left behind must not cost it its variables."""
    global are_allowed
    # With the default handler, `asyncio.run` would only cancel its task, which one that computes never sees.
    _signal.signal(_signal.SIGINT, _interrupt)
    are_allowed = True


def _interrupt(number: int, frame: object) -> None:
    if are_allowed:
        raise turns.interruption()
