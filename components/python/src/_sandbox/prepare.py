"""At build time: imports what scripts commonly do, and adapts it."""

import builtins
import importlib

from . import (
    checkouts,
    descriptors,
    display,
    extensions,
    files,
    gaps,
    http_clients,
    local_time,
    loop,
    pipe_files,
    pools,
    popen,
    process_calls,
    selecting,
    stand_ins,
    streams,
    threads,
    tls,
)

# Any other module costs a script some milliseconds. The bindings can be imported only now.
_IMPORTED_AHEAD = """
    _strptime argparse asyncio base64 bisect calendar collections contextlib copy csv dataclasses datetime
    decimal difflib encodings.ascii encodings.idna encodings.latin_1 encodings.utf_8_sig enum fractions
    functools glob gzip hashlib heapq hmac html itertools json logging math operator pathlib pickle pprint
    queue random re secrets shutil sqlite3 statistics string struct tempfile textwrap tomllib traceback
    typing unicodedata unittest unittest.mock urllib.request uuid wasmhost xml.etree.ElementTree zoneinfo
    wit_world.imports.installs
"""


def interpreter() -> None:
    threads.install()
    # After `asyncio` has found no `ssl`, and before `http.client` looks for it.
    tls.install()
    streams.install()
    pools.install()
    loop.install()
    http_clients.install()
    for name in _IMPORTED_AHEAD.split():
        importlib.import_module(name)
    gaps.install()
    local_time.install()
    descriptors.install(streams.flush)
    process_calls.install()
    selecting.install()
    pipe_files.install()
    popen.install()
    files.install()
    stand_ins.install()
    # As in a notebook.
    vars(builtins).update(display=display.display)
    checkouts.install(but=extensions.install())
