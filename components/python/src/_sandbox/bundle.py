"""The standard library and the bundled packages, in memory: their directories exist only at build time."""

import importlib.abc
import importlib.machinery
import importlib.util
import io
import itertools
import linecache
import marshal
import os
import sys
import types
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any

ROOT = "/python/"
_LEFT_OUT = {
    "test",
    "tests",
    "idlelib",
    "tkinter",
    "turtledemo",
    "ensurepip",
    "__pycache__",
    "bin",
    "lib",
}
_archive: zipfile.ZipFile
_names: frozenset[str]
_distributions: list[str]
_packages: list[str]
# The source of what is run, by its path. There may be no file, or one that has changed.
scripts: dict[str, bytes] = {}
# Where modules are looked for. `pip` adds the directory of its own libraries.
roots = [""]
# The distributions that an installed copy stands in for, as their directories spell them.
replaced: set[str] = set()


class Importer(importlib.abc.MetaPathFinder, importlib.abc.InspectLoader):
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        file = _file_of(name)
        # A package from elsewhere must not get modules from its bundled namesake.
        if file is None or (path and name.partition(".")[0] in _packages and not any(map(holds, path))):
            return None
        spec = importlib.machinery.ModuleSpec(name, self, origin=ROOT + file)
        spec.has_location = True
        if file.endswith("/__init__.py"):
            spec.submodule_search_locations = [ROOT + os.path.dirname(file)]
        return spec

    def find_distributions(self, context: Any) -> Iterator[Any]:
        """Lets `importlib.metadata` give the versions of the bundled packages."""
        metadata = importlib.import_module("importlib.metadata")
        wanted = context.name and metadata.Prepared.normalize(context.name)
        for directory in _distributions if context.path is sys.path else ():
            if wanted in (None, name := directory.partition("-")[0]) and name not in replaced:
                yield metadata.PathDistribution(zipfile.Path(_archive, directory))

    def get_code(self, name: str) -> types.CodeType:
        code: types.CodeType = marshal.loads(_archive.read(f"{_file_of(name)}c"))
        return code

    def get_source(self, name: str) -> str:
        return importlib.util.decode_source(_archive.read(str(_file_of(name))))

    def get_data(self, path: str) -> bytes:
        return read(path)

    def get_resource_reader(self, name: str) -> Any:
        return types.SimpleNamespace(files=lambda: zipfile.Path(_archive, name.replace(".", "/") + "/"))


class _PackageDirectory:
    """Keeps the search for a missing submodule from reaching the host."""

    def __init__(self, path: str) -> None:
        if not holds(path):
            raise ImportError(path)

    def find_spec(self, name: str, target: object = None) -> None:
        return None


def install() -> None:
    global _archive, _names, _distributions, _packages
    # Through a file, because the snapshot would keep each copy that a growing buffer leaves behind.
    scratch = f"{os.path.dirname(__file__)}/bundle.zip"
    with (
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive,
        warnings.catch_warnings(action="ignore"),
    ):
        site = next(path for path in sys.path if os.path.isdir(f"{path}/tzdata"))
        _packages = [name for name in os.listdir(site) if os.path.isfile(f"{site}/{name}/__init__.py")]
        for name, content in itertools.chain(_files(ROOT.rstrip("/")), _files(site)):
            archive.writestr(name, content)
            if name.endswith(".py"):
                archive.writestr(
                    name + "c", marshal.dumps(compile(content, ROOT + name, "exec", dont_inherit=True))
                )
    with open(scratch, "rb") as file:
        _archive = zipfile.ZipFile(io.BytesIO(file.read()))
    _archive.filename = ROOT.rstrip("/")
    os.remove(scratch)
    _names = frozenset(_archive.namelist())
    _distributions = sorted(
        name.removesuffix("METADATA")
        for name in _names
        if name.endswith("-info/METADATA") and name.count("/") == 1
    )
    zipfile.Path(_archive, "tzdata/").exists()
    sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), Importer())
    _serve_source_lines()


def forget_directories() -> None:
    sys.path.clear()
    # `python -m` asks a module's loader for its code, even if it has been imported.
    for spec in filter(None, (vars(module).get("__spec__") for module in list(sys.modules.values()))):
        if isinstance(spec.loader, importlib.machinery.SourceFileLoader) and _file_of(spec.name):
            spec.loader = Importer()
    sys.path_hooks.insert(0, _PackageDirectory)
    sys.path_importer_cache.clear()
    linecache.clearcache()
    sys.dont_write_bytecode = True


def packages() -> list[str]:
    """Those that are not the standard library's."""
    return _packages


def holds(path: object) -> bool:
    """Whether `path` is under a directory of the build, which no guest has."""
    path = os.fspath(path) if isinstance(path, os.PathLike) else path
    return isinstance(path, str) and f"{path}/".startswith((ROOT, "/0/", "/bundled/", "/world/"))


def read(path: str) -> bytes:
    if path.removeprefix(ROOT) not in _names:
        raise FileNotFoundError(2, "No such file or directory", path)
    return _archive.read(path.removeprefix(ROOT))


def _file_of(module: str) -> str | None:
    stem = module.replace(".", "/")
    files = (f"{root}{stem}{end}" for root in roots for end in ("/__init__.py", ".py"))
    return next((file for file in files if file in _names), None)


def _files(root: str) -> Iterator[tuple[str, bytes]]:
    for directory, subdirectories, names in os.walk(root):
        subdirectories[:] = [name for name in subdirectories if name not in _LEFT_OUT]
        for path in (
            f"{directory}/{name}" for name in names if not name.endswith((".pyc", ".pyi", ".a", ".exe"))
        ):
            with open(path, "rb") as file:
                yield path.removeprefix(root + "/"), file.read()


def _serve_source_lines() -> None:
    from_disk = linecache.updatecache

    def updatecache(filename: str, module_globals: dict[str, Any] | None = None) -> list[str]:
        if filename in scripts and not filename.startswith("<"):
            return _remember(filename, scripts[filename])
        if not holds(filename):
            return from_disk(filename, module_globals)
        return _remember(filename, read(filename) if filename.removeprefix(ROOT) in _names else b"")

    linecache.updatecache = updatecache


def _remember(filename: str, source: bytes) -> list[str]:
    """Lets tracebacks and `inspect` show the lines of a file that cannot be opened."""
    try:
        lines = io.StringIO(importlib.util.decode_source(source)).readlines()
    except (SyntaxError, UnicodeError):
        # The compiler takes some encodings that this does not. `linecache` then has no lines either.
        return []
    if lines and not lines[-1].endswith("\n"):
        lines[-1] += "\n"
    linecache.cache[filename] = (len(source), None, lines, filename)
    return lines
