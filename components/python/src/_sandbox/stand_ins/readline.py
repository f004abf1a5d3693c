"""`readline`, as it is when the input is no terminal: it keeps settings and a history, and edits no line."""

import os
from typing import Any

backend = "readline"

_history: list[str] = []
_settings: dict[str, Any] = {"completer": None, "completer_delims": " \t\n", "history_length": -1}


def _add_setting(name: str) -> None:
    globals()[f"get_{name}"] = lambda: _settings[name]
    globals()[f"set_{name}"] = lambda value=None, /: _settings.update({name: value})


for _name in _settings:
    _add_setting(_name)


def _for_editing(*args: object) -> None:
    """It would change only how a line is edited."""


parse_and_bind = read_init_file = insert_text = redisplay = set_auto_history = _for_editing
set_startup_hook = set_pre_input_hook = set_completion_display_matches_hook = _for_editing
add_history, clear_history, get_current_history_length = _history.append, _history.clear, _history.__len__
remove_history_item, replace_history_item = _history.__delitem__, _history.__setitem__
get_line_buffer, get_begidx, get_endidx = str, int, int


def get_history_item(index: int, /) -> str | None:
    return _history[index - 1] if 0 < index <= len(_history) else None


def read_history_file(filename: Any = None, /) -> None:
    with open(filename or os.path.expanduser("~/.history")) as file:
        _history.extend(file.read().splitlines())


def write_history_file(filename: Any = None, /) -> None:
    length = _settings["history_length"]
    kept = _history if length < 0 else _history[max(0, len(_history) - length) :]
    with open(filename or os.path.expanduser("~/.history"), "w") as file:
        file.writelines(f"{line}\n" for line in kept)
