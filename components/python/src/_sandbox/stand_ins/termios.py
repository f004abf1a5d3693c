"""`termios`, as it is for a descriptor that is no terminal. The constants are Linux's."""

import errno
from typing import NoReturn


class error(Exception):
    pass


def _no_terminal(*args: object) -> NoReturn:
    raise error(errno.ENOTTY, "the sandbox cannot control a terminal; read and print whole lines")


tcgetattr = tcsetattr = tcdrain = tcflush = tcflow = tcsendbreak = tcgetwinsize = tcsetwinsize = _no_terminal

TCSANOW, TCSADRAIN, TCSAFLUSH = TCIFLUSH, TCOFLUSH, TCIOFLUSH = range(3)
IGNBRK, BRKINT, IGNPAR, PARMRK, INPCK, ISTRIP, INLCR, IGNCR, ICRNL = (1 << bit for bit in range(9))
IXON, IXANY, IXOFF, OPOST, ONLCR, CSIZE, CS8, PARENB = 0x400, 0x800, 0x1000, 1, 4, 0x30, 0x30, 0x100
ISIG, ICANON, ECHO, ECHOE, ECHOK, ECHONL, NOFLSH, TOSTOP, IEXTEN = 1, 2, 8, 16, 32, 64, 128, 256, 0x8000
VINTR, VQUIT, VERASE, VKILL, VEOF, VTIME, VMIN = range(7)
TIOCSCTTY, TIOCGWINSZ, TIOCSWINSZ, FIONREAD = 0x540E, 0x5413, 0x5414, 0x541B
