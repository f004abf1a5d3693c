"""The sandbox's `pip` and `venv`. The host chooses versions and downloads, and these do the rest."""

from _sandbox import bundle

bundle.roots.append("_pip_libraries/")


class Failure(Exception):
    """Its text is all that the user needs."""
