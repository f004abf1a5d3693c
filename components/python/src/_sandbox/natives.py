"""Functions of CPython's C API. The install puts them in the place of three that only its own tests call."""

import _imp
import sys

_watch_interrupt = vars(_imp).pop("_frozen_module_names")
_set_config = vars(_imp).pop("_override_frozen_modules_for_tests")
_set_flag = vars(_imp).pop("_override_multi_interp_extensions_check")


def watch_interrupt() -> None:
    """From now on, the host's interrupt is SIGINT."""
    _watch_interrupt()


def set_config(name: str, value: object) -> None:
    """`PyConfig_Set`, which also updates `sys.flags`."""
    _set_config((name, value))


def set_flag(name: str, value: object) -> None:
    """Changes only what `sys.flags` shows."""
    _set_flag((sys.flags.__match_args__.index(name), value))  # type: ignore[attr-defined, unused-ignore]
