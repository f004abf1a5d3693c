"""`_curses`, as it is when it finds no terminal."""

from typing import NoReturn


class error(Exception):
    pass


class window:
    pass


def _no_terminal(*args: object, **options: object) -> NoReturn:
    raise error("the sandbox has no terminal to draw on; print lines instead")


_FUNCTIONS = """
    cbreak color_pair curs_set doupdate echo endwin has_colors has_key init_pair initscr new_panel newpad
    newwin nocbreak noecho setupterm start_color tigetflag tigetnum tigetstr tparm use_default_colors
"""
vars().update(dict.fromkeys(_FUNCTIONS.split(), _no_terminal))

ERR, OK, A_NORMAL = -1, 0, 0
A_STANDOUT, A_UNDERLINE, A_REVERSE, A_BLINK, A_DIM, A_BOLD = (1 << bit for bit in range(16, 22))
COLOR_BLACK, COLOR_RED, COLOR_GREEN, COLOR_YELLOW, COLOR_BLUE, COLOR_MAGENTA, COLOR_CYAN, COLOR_WHITE = range(
    8
)
KEY_DOWN, KEY_UP, KEY_LEFT, KEY_RIGHT, KEY_HOME, KEY_BACKSPACE = range(258, 264)
KEY_DC, KEY_NPAGE, KEY_PPAGE, KEY_ENTER, KEY_END, KEY_RESIZE = 330, 338, 339, 343, 360, 410
