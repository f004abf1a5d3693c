"""`pip list`, `freeze`, `show` and `check`."""

import argparse
import json
import sys

from packaging.utils import canonicalize_name

from . import environment


def list_all(options: argparse.Namespace) -> None:
    found = [each for _, each in sorted(environment.distributions().items())]
    if options.editable:
        found = list(filter(environment.editable_location, found))
    if options.format == "json":
        return print(json.dumps([{"name": each.name, "version": each.version} for each in found]))
    if options.format == "freeze":
        return print(*(f"{each.name}=={each.version}" for each in found), sep="\n")
    rows = [(each.name, each.version, environment.editable_location(each) or "") for each in found]
    heading = "Package", "Version", "Editable project location" * any(row[2] for row in rows)
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    for row in (heading, ["-" * width for width in widths], *rows):
        print(" ".join(map(str.ljust, row, widths)).rstrip())


def freeze(options: argparse.Namespace) -> None:
    for _, each in sorted(environment.distributions().items()):
        location = environment.editable_location(each)
        if not environment.is_bundled(each):
            print(f"-e {location}" if location else f"{each.name}=={each.version}")


def show(options: argparse.Namespace) -> None:
    present = environment.distributions()
    names = [name for name in map(canonicalize_name, options.names) if name in present]
    if absent := [name for name in options.names if canonicalize_name(name) not in present]:
        print(f"WARNING: Package(s) not found: {', '.join(absent)}", file=sys.stderr)
    needs = {name: set(map(environment.name_of, environment.needs(each))) for name, each in present.items()}
    for number, name in enumerate(names):
        each = present[name]
        fields = {key: each.metadata.get(key, "") for key in ("Name", "Version", "Summary", "Home-page")}
        fields["Location"] = str(each.locate_file("")).rstrip("/")
        if location := environment.editable_location(each):
            fields["Editable project location"] = location
        fields["Requires"] = ", ".join(sorted(needs[name]))
        fields["Required-by"] = ", ".join(sorted(other for other in needs if name in needs[other]))
        print("---\n" * bool(number) + "\n".join(f"{key}: {value}" for key, value in fields.items()))
        if options.files:
            print("Files:", *each.files or (), sep="\n  ")
    sys.exit(not names)


def check(options: argparse.Namespace) -> None:
    present = environment.distributions()
    problems = [
        f"{each.name} {each.version} requires {need}, which is not satisfied."
        for each in present.values()
        for need in environment.needs(each)
        if not environment.is_bundled(each) and not environment.is_satisfied(need, present)
    ]
    print("\n".join(problems) or "No broken requirements found.")
    sys.exit(bool(problems))
