"""Functions that only say why the sandbox lacks them, and what to do instead."""

import errno
from collections.abc import Callable
from typing import NoReturn


def refusal(message: str) -> Callable[..., NoReturn]:
    def refuse(*args: object, **options: object) -> NoReturn:
        raise OSError(errno.ENOTSUP, message)

    return refuse
