"""Unpacks the pinned wheels: those that do the build into `tools`, and the interpreter's own into `site`."""

import subprocess
import sys
import zipfile
from pathlib import Path

# `-I` has left this directory out.
sys.path.insert(0, "")
from registry_settings import PIP, registry_environment


def unpack(requirements: str, target: str, environment: dict[str, str], *options: str) -> None:
    wheels = Path("wheels", target)
    pinned = ("--require-hashes", "--no-deps", "--only-binary=:all:", f"--requirement={requirements}")
    quiet = ("--no-input", "--disable-pip-version-check")
    subprocess.check_call([*PIP, "download", f"--dest={wheels}", *pinned, *quiet, *options], env=environment)
    for wheel in wheels.iterdir():
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(target)


try:
    settings = registry_environment()
    unpack("build-requirements.txt", "tools", settings)
    # These are for the interpreter's Python, not for the one that runs pip.
    for_the_guest = "--python-version=3.14", "--platform=any"
    unpack("site-requirements.txt", "site", settings, *for_the_guest)
    unpack("pip-requirements.txt", "site/_pip_libraries", settings, *for_the_guest)
except subprocess.CalledProcessError as failure:
    # pip has said why.
    sys.exit(failure.returncode)
