"""Packages with native code, in an interpreter that has been linked with them.

When it is linked they lie in a directory of the build. A session has the same files in site-packages.
"""

import _imp
import copy
import importlib
import importlib.abc
import json
import os
import pkgutil
import sys
import traceback
import types
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from unittest import mock

from . import bundle, denials, gaps, modes, process_calls
from .installed import SITE

# componentize-py's name for the third directory of `build.py`.
_BUILD = "/2"
_create = _imp.create_dynamic
# By module, the name under which its library is linked.
_linked: dict[str, str] = {}
_on_start: list[Callable[[], object]] = []


class _AsInSitePackages(importlib.abc.MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        places = [_in_build(place) for place in path or [SITE] if place.startswith(SITE)]
        spec = PathFinder.find_spec(name, places)
        if spec is None or spec.origin is None:
            return None
        spec.origin = SITE + spec.origin.removeprefix(_BUILD)
        spec.loader = type(spec.loader)(name, spec.origin)  # type: ignore[call-arg]
        if spec.submodule_search_locations:
            spec.submodule_search_locations = [os.path.dirname(spec.origin)]
        return spec


def install() -> set[str]:
    """Gives the bundled packages that what it has imported ahead now depends on."""
    if _BUILD not in sys.path:
        return set()
    sys.path.remove(_BUILD)
    _imp.create_dynamic = _create_linked  # type: ignore[assignment]
    before, read = set(sys.modules), SourceFileLoader.get_data
    with (
        mock.patch.object(sys, "meta_path", [_AsInSitePackages(), *sys.meta_path]),
        mock.patch.object(SourceFileLoader, "get_data", lambda loader, path: read(loader, _in_build(path))),
        # There is no host yet.
        mock.patch.object(modes, "locate", lambda *_: None),
        mock.patch.object(denials, "take", lambda: None),
        mock.patch.object(process_calls, "is_command", lambda _: False),
    ):
        for library in Path(_BUILD).rglob("*.so"):
            _linked[".".join(library.relative_to(_BUILD).parts).rsplit(".", 2)[0]] = str(library)
        gaps.want_true_maxsize(f"{SITE}/{name.partition('.')[0]}/" for name in _linked)
        plan = json.loads(Path(_BUILD, "plan.json").read_bytes())
        for name in plan["import_ahead"]:
            try:
                importlib.import_module(name)
            except Exception:
                # Printing it later would ask the host for the packages' lines.
                raise ImportError(traceback.format_exc()) from None
        _on_start.extend(map(pkgutil.resolve_name, plan["on_start"]))
    return {name.partition(".")[0] for name in sys.modules.keys() - before} & set(bundle.packages())


def enter() -> None:
    """Each session gets its own state, such as a seed."""
    for function in _on_start:
        function()


def _in_build(path: str) -> str:
    return _BUILD + path.removeprefix(SITE) if path.startswith(SITE) else path


def _create_linked(spec: ModuleSpec) -> types.ModuleType:
    if spec.name not in _linked:
        raise ImportError(f"{spec.name} is native code that this interpreter has not been linked with")
    linked = copy.copy(spec)
    linked.origin = _linked[spec.name]
    module = _create(linked)
    module.__file__ = spec.origin
    return module
