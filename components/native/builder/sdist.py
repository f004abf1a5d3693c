"""`sdist.py NAME VERSION DIRECTORY`. `pip download` would run the sdist's code before it is checked."""

import importlib
import sys
from pathlib import Path

name, version, directory = sys.argv[1:]
command = importlib.import_module("pip._internal.commands").create_command("download")
options, _ = command.parse_args([f"--no-binary={name}", "--no-cache-dir", "--no-input"])
with command.main_context():
    session = command.get_default_session(options)
    finder = command._build_package_finder(options, session, ignore_requires_python=True)
    for found in finder.find_all_candidates(name):
        if str(found.version) == version:
            answer = session.get(found.link.url_without_fragment, headers={"Accept-Encoding": "identity"})
            answer.raise_for_status()
            Path(directory, found.link.filename).write_bytes(answer.content)
