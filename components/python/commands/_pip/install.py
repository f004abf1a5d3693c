"""`pip install`."""

import argparse
from collections.abc import Callable
from importlib.metadata import Distribution

from packaging.requirements import Requirement

from . import Failure, building, environment, registry, venv
from .environment import name_of
from .wishes import Wishes

# By name, each distribution that is to be installed, and the prefix that has it now.
Arrivals = dict[str, tuple[Distribution, str]]


def run(options: argparse.Namespace) -> None:
    def say(line: str) -> None:
        if not options.quiet:
            print(line, flush=True)

    wishes = _wishes_of(options)
    if wishes.urls:
        registry.fetch(wishes.urls, (), say)
    arrivals: Arrivals = {}
    wanted = list(wishes.requirements)
    for project in wishes.projects:
        environment.require_place()
        prefix = registry.new_place()
        environment.write(building.wheel_of(project, say), prefix)
        [built] = environment.within(prefix).values()
        arrivals[name_of(built)] = built, prefix
        wanted += () if options.no_deps else environment.needs(built, project.extras)
    wanted = _without_projects(wanted, arrivals)

    present = environment.distributions()
    refreshes = (options.upgrade or options.force_reinstall) and registry.may_install()
    renewed = {name_of(each) for each in wishes.requirements if refreshes} - {"pip"}
    missing = []
    for each in wanted:
        limits = [limit for limit in wishes.constraints if name_of(limit) == name_of(each)]
        is_there = all(environment.is_satisfied(one, present) for one in (each, *limits))
        if is_there and name_of(each) not in renewed:
            say(f"Requirement already satisfied: {each}")
        else:
            missing.append(each)
    if missing:
        prefix = _fetch(missing, wanted + wishes.constraints, present, say)
        named = set(map(name_of, missing))
        for name, new in environment.within(prefix).items():
            old = present.get(name)
            is_kept = old and (old.version == new.version or environment.editable_location(old))
            is_forced = name in named and (options.force_reinstall or not old or old.version != new.version)
            if is_forced or not (is_kept or options.no_deps):
                arrivals.setdefault(name, (new, prefix))
    _put_in_place(arrivals, present, say)


def _wishes_of(options: argparse.Namespace) -> Wishes:
    wishes = Wishes()
    if not (options.names or options.editable or options.requirement):
        raise Failure('You must give at least one requirement to install (see "pip install --help")')
    for text in options.names:
        wishes.add(text)
    for path in options.editable:
        wishes.add(path, is_editable=True)
    for path in options.requirement:
        wishes.add_file(path)
    for path in options.constraint:
        wishes.add_file(path, is_constraint=True)
    return wishes


def _without_projects(wanted: list[Requirement], projects: Arrivals) -> list[Requirement]:
    """One extra of a project can name the project itself, for another."""
    seen = set(map(str, wanted))
    for each in wanted:
        if each.extras and name_of(each) in projects:
            more = environment.needs(projects[name_of(each)][0], each.extras)
            wanted += [need for need in more if str(need) not in seen]
            seen.update(map(str, wanted))
    return [each for each in wanted if name_of(each) not in projects]


def _fetch(
    missing: list[Requirement],
    all_limits: list[Requirement],
    present: dict[str, Distribution],
    say: Callable[[str], None],
) -> str:
    """What is installed keeps its version, unless that cannot be."""
    texts = sorted(set(map(building.without_marker, missing)))
    limits = sorted({f"{each.name}{each.specifier}" for each in all_limits if each.specifier} - set(texts))
    kept = sorted(
        f"{name}=={each.version}"
        for name, each in present.items()
        if name not in map(name_of, missing)
        and not (environment.is_bundled(each) or each.read_text("direct_url.json"))
    )
    try:
        return registry.fetch(texts, limits + kept, say)
    except Failure as failure:
        if not (kept and str(failure).startswith("the requirements conflict")):
            raise
    return registry.fetch(texts, limits, say)


def _put_in_place(arrivals: Arrivals, present: dict[str, Distribution], say: Callable[[str], None]) -> None:
    shown = sorted(f"{new.name}-{new.version}" for new, _ in arrivals.values())
    for name, (new, prefix) in arrivals.items():
        if name in present and not environment.is_bundled(present[name]):
            environment.remove(present[name])
        environment.move_in(new, prefix)
    if shown:
        venv.link_commands()
        say(f"Successfully installed {' '.join(shown)}")
