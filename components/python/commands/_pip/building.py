"""Making a wheel of a project. Its build backend runs here in the sandbox, as any process does."""

import contextlib
import email
import io
import json
import os
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tomllib
from packaging.requirements import Requirement

from . import Failure, environment, registry, wheels
from .wishes import Project

_SETUPTOOLS = {"requires": ["setuptools>=64"], "build-backend": "setuptools.build_meta:__legacy__"}
# What is read of a `pyproject.toml`. A `*` stands for any key.
_SHAPE = {
    "build-system": {"requires": [str], "build-backend": str, "backend-path": [str]},
    "project": {
        "name": str,
        "version": str,
        "dynamic": [str],
        "dependencies": [str],
        "optional-dependencies": {"*": [str]},
        "scripts": {"*": str},
        "entry-points": {"*": {"*": str}},
    },
}
_CALL_HOOK = """
import json, pkgutil, site, sys
backend, paths, prefixes, hook, args, answer = json.loads(sys.argv.pop())
known, sys.path[:] = sys.path[:], paths
for prefix in prefixes: site.addsitedir(prefix)
sys.path += known
call = getattr(pkgutil.resolve_name(backend), hook, None)
result = call and call(*args)
with open(answer, "w") as file: json.dump(result, file)
"""


def wheel_of(project: Project, say: Callable[[str], None]) -> wheels.Wheel:
    source, scratch = Path(project.path), Path(registry.new_place())
    scratch.mkdir()
    origin = {"url": f"file://{source}", "dir_info": {"editable": project.is_editable}}
    if source.is_file() and source.suffix != ".whl":
        shutil.unpack_archive(source, scratch / "source")
        source = next((scratch / "source").iterdir())
    if source.is_dir():
        with _tidying(source):
            source = _build(source, scratch, project.is_editable, say)
    metadata = {"direct_url.json": json.dumps(origin).encode()}
    return wheels.read(io.BytesIO(source.read_bytes()), source.name, **metadata)


@contextlib.contextmanager
def _tidying(source: Path) -> Iterator[None]:
    """What setuptools leaves in a project would be among the session's changes."""

    def leftovers() -> set[Path]:
        return {path for pattern in ("build", "*.egg-info", "*/*.egg-info") for path in source.glob(pattern)}

    before = leftovers()
    try:
        yield
    finally:
        for path in leftovers() - before:
            shutil.rmtree(path)


def _build(source: Path, scratch: Path, is_editable: bool, say: Callable[[str], None]) -> Path:
    file = source / "pyproject.toml"
    if not file.exists() and not (source / "setup.py").exists():
        raise Failure(f"{source} is not installable: it has neither 'setup.py' nor 'pyproject.toml'")
    try:
        settings = tomllib.loads(file.read_text("utf-8-sig")) if file.exists() else {}
        _require_shape(settings, _SHAPE, "")
    except ValueError as error:
        raise Failure(f"{file} is not valid: {error}") from None
    system = _SETUPTOOLS | settings.get("build-system", {})
    libraries: list[str] = []

    def lacking(texts: list[str]) -> list[str]:
        present = environment.distributions()
        wanted = [each for each in map(Requirement, texts) if not each.marker or each.marker.evaluate()]
        is_there = all(environment.is_satisfied(each, present) for each in wanted)
        return [] if is_there else list(map(without_marker, wanted))

    def call(hook: str, *args: str) -> Any:
        answer = scratch / "answer.json"
        paths = [str(source / path) for path in system.get("backend-path", ())]
        request = json.dumps([system["build-backend"], paths, libraries, hook, args, str(answer)])
        command = [sys.executable, "-P", "-c", _CALL_HOOK, request]
        ran = subprocess.run(command, cwd=source, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if ran.returncode:
            raise Failure(f"building {source} failed:\n{ran.stdout.decode(errors='replace')}")
        return json.loads(answer.read_text())

    kind = "editable" if is_editable else "wheel"
    # The backend has to be there before it can say what else it needs.
    for hook in (None, f"get_requires_for_build_{kind}"):
        if texts := lacking(call(hook) or [] if hook else system["requires"]):
            if not registry.may_install() and _is_static(settings):
                print(
                    f"WARNING: without {', '.join(texts)}, {source} is only put on the path", file=sys.stderr
                )
                return _static_wheel(source, scratch, settings["project"])
            libraries.append(f"{registry.fetch(texts, (), say)}/{wheels.LIBRARY}")
    say(f"Building {source}")
    name = call(f"build_{kind}", str(scratch))
    if not name:
        raise Failure(f"{system['build-backend']} cannot make an editable install; leave out -e")
    return scratch / str(name)


def _require_shape(value: object, shape: object, key: str) -> None:
    match value, shape:
        case dict(table), dict(shapes):
            for name, inner in table.items():
                _require_shape(inner, shapes.get(name, shapes.get("*")), f"{key}.{name}")
        case list(items), [each]:
            for item in items:
                _require_shape(item, each, key)
        case _ if shape is not None and type(value) is not shape:
            wanted = "a string" if shape is str else "a list" if isinstance(shape, list) else "a table"
            raise ValueError(f"`{key[1:]}` has {value!r} where {wanted} belongs")


def without_marker(wanted: Requirement) -> str:
    if wanted.url:
        raise Failure(
            f"{wanted.name} is needed from {wanted.url}, and only the operator's registries are used"
        )
    extras = f"[{','.join(sorted(wanted.extras))}]" if wanted.extras else ""
    return f"{wanted.name}{extras}{wanted.specifier}"


def _is_static(settings: dict[str, Any]) -> bool:
    project = settings.get("project", {})
    return "name" in project and "dependencies" not in project.get("dynamic", ())


def _static_wheel(source: Path, scratch: Path, project: dict[str, Any]) -> Path:
    """What `[project]` says, with a path to the source in place of any files."""
    released = source / "PKG-INFO"
    found = email.message_from_bytes(released.read_bytes())["Version"] if released.exists() else None
    name = environment.name_of(Requirement(project["name"])).replace("-", "_")
    version = project.get("version", found or "0")
    lines = ["Metadata-Version: 2.1", f"Name: {project['name']}", f"Version: {version}"]
    lines += [f"Requires-Dist: {text}" for text in project.get("dependencies", ())]
    for extra, texts in project.get("optional-dependencies", {}).items():
        for each in map(Requirement, texts):
            condition = f"({each.marker}) and " if each.marker else ""
            lines.append(f"Requires-Dist: {without_marker(each)}; {condition}extra == '{extra}'")
    groups = {"console_scripts": project.get("scripts", {}), **project.get("entry-points", {})}
    entry_points = (
        f"[{group}]\n" + "".join(f"{key} = {value}\n" for key, value in entries.items())
        for group, entries in groups.items()
    )
    wheel, info = scratch / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr(f"{name}.pth", str(source / "src" if os.path.isdir(source / "src") else source))
        archive.writestr(f"{info}/METADATA", "\n".join(lines))
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/entry_points.txt", "".join(entry_points))
        archive.writestr(f"{info}/RECORD", "")
    return wheel
