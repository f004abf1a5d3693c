"""Lets the source of a bundled package, such as a checkout of `requests`, win over the bundled copy.

Else its tests would pass on code that is not theirs. So does a copy that a policy declares, or that the
sandbox's `pip` has installed, and that one is pointed at the host. A copy that lies installed in a grant
loses.
"""

import importlib.abc
import importlib.machinery
import os
import sys
import types
from collections.abc import Sequence

from . import bundle, http_clients, installed

# The modules of each bundled package that the snapshot has imported.
_imported: dict[str, dict[str, types.ModuleType]] = {}
_names: list[str] = []


class _Chooser(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in _imported:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name)
        if spec and spec.origin and spec.submodule_search_locations:
            if spec.origin.startswith(installed.SITE):
                spec.loader = _Adapting(name, spec.origin)
                return spec
            if not _is_installed(name, spec.origin):
                return spec
        if not _imported[name]:
            return None
        bundled = _imported[name][name]
        spec = importlib.machinery.ModuleSpec(name, self, origin=bundled.__file__)
        spec.submodule_search_locations = list(bundled.__path__)
        return spec

    def exec_module(self, module: types.ModuleType) -> None:
        """An import gives what it then finds in `sys.modules`."""
        sys.modules.update(_imported[module.__name__])


class _Adapting(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: types.ModuleType) -> None:
        super().exec_module(module)
        if adapt := http_clients.ADAPTERS.get(self.name):
            adapt(module)


_chooser = _Chooser()


def install(but: set[str]) -> None:
    """Call it once all has been imported. No copy wins over a package in `but`."""
    for package in sorted(set(bundle.packages()) - but):
        modules = {name: each for name, each in sys.modules.items() if name.partition(".")[0] == package}
        _imported[package] = modules
        _names.extend(modules)


def let_win() -> None:
    if _chooser not in sys.meta_path:
        for name in _names:
            sys.modules.pop(name, None)
        sys.meta_path.insert(0, _chooser)


def add_installed() -> None:
    if installed.add_to_path():
        let_win()


def undo() -> None:
    if _chooser in sys.meta_path:
        sys.meta_path.remove(_chooser)
        for modules in _imported.values():
            sys.modules.update(modules)


def _is_installed(name: str, origin: str) -> bool:
    beside = os.listdir(os.path.dirname(os.path.dirname(origin)))
    return any(each.endswith(".dist-info") and f"{name}-" in each.lower() for each in beside)
