"""Has the operator's pip choose and download wheels for the sandbox's Python. See `resolver.rs`.

pip has no option for most of this, so its functions are wrapped. If a later pip lacks one, this fails. Only a
wheel that `evaluate_link` has approved is ever fetched, so pip never has a package's code to run.
"""

from __future__ import annotations

import collections
import contextlib
import datetime
import hashlib
import importlib
import json
import os
import resource
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from registry_settings import add_site_packages, registry_environment

OLDEST_PIP = (22, 3)
MAX_ARCHIVE_BYTES = 256 << 20
# pip reads a wheel's metadata into memory, however large that is.
MAX_MEMORY_BYTES = 4 << 30
MARKERS = {
    "implementation_name": "cpython",
    "implementation_version": "3.14.0",
    "os_name": "posix",
    "platform_machine": "wasm32",
    "platform_python_implementation": "CPython",
    "platform_release": "",
    "platform_system": "wasi",
    "platform_version": "",
    "python_full_version": "3.14.0",
    "python_version": "3.14",
    "sys_platform": "wasi",
}
# Native code is left out of a wheel, so any will do. One platform gives every machine the same bytes.
PLATFORMS = [f"manylinux_2_{glibc}_x86_64" for glibc in range(40, 4, -1)]
PLATFORMS += [f"manylinux{year}_x86_64" for year in (2014, 2010, 1)]
FOR_THE_OPERATOR = "the operator can see more with `wasmhost packages fetch`"

os.chdir(Path(__file__).parent)
request = json.loads(Path("request.json").read_text(encoding="utf-8"))
pins = {pin["file"]: pin for pin in request["pins"]}
buildable = {each["name"]: each for each in request["buildable"]}
answers = os.fdopen(os.dup(1), "w")
now = datetime.datetime.now(datetime.timezone.utc)
uploaded: dict[str, str] = {}
approved: set[str] = set()
# For each project, the versions of its files, by what became of each.
passed_over: dict[str, dict[str, set[str]]] = collections.defaultdict(lambda: collections.defaultdict(set))
results: list[Any] = []
received = 0


def say(**what: object) -> None:
    print(json.dumps(what), file=answers, flush=True)


def refuse(message: str, advice: str) -> NoReturn:
    """Not by raising, after which pip could try an older release."""
    say(refused={"message": message, "help": advice})
    sys.stderr.flush()
    os._exit(1)


def of_pip(path: str) -> Any:
    return importlib.import_module(f"pip.{path}")


def wrap(path: str, *names: str) -> Callable[[Callable[..., Any]], None]:
    """Puts a function in place of one of pip's, which it gets as its first argument."""

    def put(wrapper: Callable[..., Any]) -> None:
        owner = of_pip(path)
        for name in names[:-1]:
            owner = getattr(owner, name)
        real = getattr(owner, names[-1])
        setattr(owner, names[-1], lambda *args, **options: wrapper(real, *args, **options))

    return put


def forbid_programs(event: str, args: tuple[Any, ...]) -> None:
    is_start = event in ("subprocess.Popen", "os.exec", "os.posix_spawn", "os.system")
    if is_start and os.path.basename(os.fsdecode(args[0])) != "keyring":
        raise PermissionError("wasmhost lets pip run no program")


def target_the_sandbox() -> None:
    tag = of_pip("_vendor.packaging.tags").Tag
    minors = range(14, 1, -1)
    pythons = ["cp314", "py3", *(f"py3{minor}" for minor in minors)]
    tags = [tag(python, "none", "any") for python in pythons]
    native = [(f"cp3{minor}", abi) for minor in minors for abi in (f"cp3{minor}", "abi3")]
    tags += [tag(*pair, platform) for pair in [*native, ("py3", "none")] for platform in PLATFORMS]
    wrap("_internal.models.target_python", "get_supported")(lambda *_, **__: tags)
    wrap("_vendor.packaging.markers", "default_environment")(lambda _: dict(MARKERS))


def watch_the_registry() -> None:
    @wrap("_internal.models.link", "Link", "from_json")
    def note_date(real: Any, entry: Any, *args: Any, **options: Any) -> Any:
        link = real(entry, *args, **options)
        if link and entry.get("upload-time"):
            uploaded[link.url] = entry["upload-time"]
        return link

    @wrap("_internal.index.collector", "_handle_get_simple_fail")
    def note_failure(real: Any, link: Any, reason: Any, *args: Any, **options: Any) -> None:
        status = getattr(getattr(reason, "response", None), "status_code", None)
        # A registry that fails must not leave the choice to a second one. Some answer 403 for what they lack.
        if status not in (403, 404):
            print(reason, file=sys.stderr)
            problem = f"answered with status {status}" if status else "cannot be reached"
            refuse(f"the python registry {problem}", FOR_THE_OPERATOR)

    @wrap("_internal.network.download", "response_chunks")
    def count(real: Any, *args: Any, **options: Any) -> Any:
        global received
        size = 0
        for chunk in real(*args, **options):
            size, received = size + len(chunk), received + len(chunk)
            if size > MAX_ARCHIVE_BYTES or received > request["max_bytes"]:
                refuse("the downloads are too large", "one can be 256MiB, and all count against limits.disk")
            say(progress="")
            yield chunk


def is_young(link: Any, project: str) -> bool:
    date = uploaded.get(link.url) or getattr(link, "upload_time", None)
    if not date:
        refuse(
            f"the registry gives no dates for {project}, so packages.min_age cannot be kept",
            'use a registry that gives them, or write min_age = "0s" under [packages]',
        )
    if isinstance(date, str):
        date = datetime.datetime.fromisoformat(date[:19] + "+00:00")
    return bool((now - date).total_seconds() < request["min_age_seconds"])


def keep_to_wheels() -> None:
    finder = "_internal.index.package_finder"
    kinds = of_pip(finder).LinkType

    @wrap(finder, "LinkEvaluator", "evaluate_link")
    def evaluate(real: Any, evaluator: Any, link: Any) -> Any:
        kind, detail = real(evaluator, link)
        reasons = passed_over[canonical(evaluator.project_name)]
        if kind != kinds.candidate:
            reasons[kind.name].add("")
            return kind, detail
        if not link.is_wheel or link.is_vcs:
            reason = "source"
        elif pins and link.filename not in pins:
            reason = "unpinned"
        elif only_version(evaluator.project_name) not in (None, detail):
            reason = "no recipe"
        elif request["min_age_seconds"] and not link.is_file and is_young(link, evaluator.project_name):
            reason = "young"
        else:
            approved.add(link.url)
            reasons["wheel"].add(detail)
            return kind, detail
        reasons[reason].add(detail)
        return kinds.format_unsupported, reason

    @wrap(finder, "PackageFinder", "find_all_candidates")
    def find(real: Any, *args: Any) -> Any:
        project = canonical(args[-1])
        if project not in passed_over:
            say(progress=f"looking up {project}")
        found = real(*args)
        if not found:
            # Otherwise pip would go back through the releases of what needs it, to one that does not.
            refuse(*explain_absence(project, project))
        return found

    def fetch_approved(real: Any, preparer: Any, wanted: Any, *args: Any, **options: Any) -> Any:
        if wanted.link.url not in approved:
            refuse(f"a package needs {wanted.name} from a URL or a path", "only registries are used")
        try:
            return real(preparer, wanted, *args, **options)
        except of_pip("_internal.exceptions").HashError:
            refuse_tampered(wanted.link.filename)

    preparer = "_internal.operations.prepare", "RequirementPreparer"
    wrap(*preparer, "prepare_linked_requirement")(fetch_approved)
    wrap(*preparer, "_prepare_linked_requirement")(fetch_approved)

    @wrap(*preparer, "prepare_linked_requirements_more")
    def fetch_the_rest(real: Any, preparer: Any, chosen: Any, *args: Any, **options: Any) -> None:
        built = to_build({canonical(each.name): str(each.metadata["Version"]) for each in chosen})
        missing = [each for each in chosen if each.needs_more_preparation and not is_stored(each.link)]
        for each in (each for each in missing if canonical(each.name) not in built):
            say(progress=f"downloading {each.link.filename}")
            real(preparer, [each], *args, **options)


def watch_the_choice() -> None:
    @wrap("_internal.resolution.resolvelib.resolver", "Resolver", "resolve")
    def keep_result(real: Any, resolver: Any, *args: Any, **options: Any) -> Any:
        chosen = real(resolver, *args, **options)
        results.append(resolver._result)
        return chosen

    @wrap("_internal.resolution.resolvelib.factory", "Factory", "get_installation_error")
    def explain(real: Any, factory: Any, error: Any, constraints: Any) -> NoReturn:
        asked = [
            f"{parent.name} {parent.version} needs {wanted}" if parent else f"{wanted} is asked for"
            for wanted, parent in error.causes
        ]
        wanted = error.causes[0].requirement
        kept = [text for text in request["constraints"] if text.startswith(f"{wanted.project_name}==")]
        if len(asked) == 1 and not kept:
            refuse(*explain_absence(wanted.project_name, str(wanted), wanted.get_candidate_lookup()[1]))
        asked += [f"{text} is to be kept" for text in kept]
        refuse(f"the requirements conflict: {'; '.join(sorted(set(asked)))}", "allow more versions of one")


def explain_absence(project: str, text: str, wanted: Any = None) -> tuple[str, str]:
    def has(reason: str) -> bool:
        versions = passed_over[project][reason]
        return any(not (wanted and version) or version in wanted.specifier for version in versions)

    if pins:
        return f"the registry no longer has the locked file of {project}", "lock the packages again"
    if has("no recipe") and not has("young"):
        reason = f"{text} has native code, and wasmhost has a recipe only for {only_version(project)}"
        return reason, "allow that version"
    if has("young"):
        return f"every release of {text} is younger than packages.min_age", "wait, or lower that"
    if has("source"):
        reason = f"{text} has only an sdist, and building one would run its code on the host"
        return reason, "use a release that has a wheel, or put one that you have built in your registry"
    if not wanted and has("platform_mismatch"):
        return f"{text} has only native wheels, for other platforms", "use a package that is pure Python"
    if not wanted and has("requires_python_mismatch"):
        return f"no release of {text} supports Python 3.14", "use another package"
    return f"the registry has no release of {text} for Python 3.14", "check the name and the version"


def refuse_tampered(file: str) -> NoReturn:
    refuse(
        f"{file} does not match its hash, so it has been changed or damaged", "tell whoever runs the registry"
    )


def canonical(name: str) -> str:
    return str(of_pip("_vendor.packaging.utils").canonicalize_name(name))


def only_version(project: str) -> str | None:
    recipe = buildable.get(canonical(project))
    return recipe["version"] if recipe and not recipe["is_optional"] else None


def to_build(versions: dict[str, str]) -> set[str]:
    """Of the chosen packages. One that can do without its native code has it only beside another."""
    found = {name for name, recipe in buildable.items() if versions.get(name) == recipe["version"]}
    return found if any(map(only_version, found)) else set()


def is_stored(link: Any) -> bool:
    return not pins and link.hash_name == "sha256" and Path(request["stored"], f"sha256-{link.hash}").is_dir()


def hand_over(link: Any) -> str:
    """Moves a wheel to where the host expects it, and gives its digest. The host checks that too."""
    if is_stored(link):
        return str(link.hash)
    wheel = Path("wheels", link.filename)
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    if link.hash_name == "sha256" and link.hash != digest:
        refuse_tampered(link.filename)
    expected = pins[link.filename]["hash"] if pins else f"sha256:{digest}"
    wheel.replace(Path(request["downloads"], expected.replace(":", "-")))
    return digest


def mention_newer(candidate: Any) -> None:
    parse = of_pip("_vendor.packaging.version").parse
    reasons = {"young": "is younger than packages.min_age", "source": "has only an sdist"}
    if only_version(candidate.name):
        reasons = {"no recipe": "wasmhost has no recipe for"}
    for reason, words in reasons.items():
        newer = []
        for text in passed_over[candidate.name][reason] - passed_over[candidate.name]["wheel"]:
            with contextlib.suppress(ValueError):
                newer += [version for version in [parse(text)] if version > candidate.version]
        if newer := [version for version in newer if not version.is_prerelease]:
            say(progress=f"passing over {candidate.name} {max(newer)}, which {words}")
            return
    if request["min_age_seconds"] and candidate.source_link.is_file:
        say(progress=f"{candidate.name} comes from a directory, so its age is not known")


def chosen_packages(result: Any) -> list[dict[str, object]]:
    # One with extras is a node of its own, and so is Python.
    needs: dict[str, set[str]] = collections.defaultdict(set)
    packages = {name: each for name, each in result.mapping.items() if name[0].isalnum() and "[" not in name}
    for name, each in result.mapping.items():
        needs[each.project_name] |= {child.partition("[")[0] for child in result.graph.iter_children(name)}
    for name in packages.keys() & result.graph.iter_children(None):
        mention_newer(packages[name])
    built = to_build({name: str(each.version) for name, each in packages.items()})
    return [
        {
            "registry": "python",
            "name": name,
            "version": str(each.version),
            "needs": sorted(needs[name] & packages.keys() - {name}),
            **(
                {"hash": buildable[name]["hash"], "built": True}
                if name in built
                else {"hash": f"sha256:{hand_over(each.source_link)}", "file": each.source_link.filename}
            ),
        }
        for name, each in packages.items()
    ]


def main() -> None:
    os.dup2(2, 1)
    add_site_packages()
    try:
        version = tuple(map(int, importlib.import_module("pip").__version__.split(".")[:2]))
    except ImportError:
        version = ()
    if version < OLDEST_PIP:
        refuse("the machine's python3 has no pip of version 22.3 or later", "have the operator install one")
    settings = registry_environment()
    os.environ.clear()
    os.environ.update({name: value for name, value in settings.items() if not name.startswith("PIP_USE_")})
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    sys.addaudithook(forbid_programs)
    # Its own order of imports avoids a cycle.
    of_pip("_internal.commands.download")
    target_the_sandbox()
    watch_the_registry()
    keep_to_wheels()
    watch_the_choice()

    Path("constraints.txt").write_text("\n".join(request["constraints"]))
    wanted = request["requirements"] or [f"{pin['name']}=={pin['version']}" for pin in pins.values()]
    # A guest could have written to pip's own cache.
    options = "--dest=wheels --no-cache-dir --no-input --quiet --disable-pip-version-check --progress-bar=off"
    options += " --no-deps" if pins else " --constraint=constraints.txt"
    # It would insist on `--only-binary`, and then `evaluate` could not tell that a package has an sdist.
    wrap("_internal.cli.cmdoptions", "check_dist_restriction")(lambda *_, **__: None)
    status = of_pip("_internal.cli.main").main(
        ["download", "--python-version=3.14", *options.split(), *wanted]
    )
    if status:
        refuse("pip could not fetch the packages", FOR_THE_OPERATOR)
    say(packages=chosen_packages(results[-1]))


main()
