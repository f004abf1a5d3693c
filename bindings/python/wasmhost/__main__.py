"""The `wasmhost` command."""

import os
import signal
import sys

from . import _native


def main() -> None:
    # Python's own handler would only make a note, which nothing reads until the command has ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    os._exit(_native.command(["wasmhost", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
