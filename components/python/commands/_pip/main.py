"""The command line of `pip`."""

import argparse
import sys
from collections.abc import Callable

from _sandbox import installed
from packaging.requirements import InvalidRequirement
from packaging.utils import canonicalize_name

from . import Failure, environment, install, listing
from .wishes import ONLY_NAMES

# That of the pip whose options these are.
_VERSION = f"pip 26.2 from {installed.SITE}/pip (python 3.14)"
# These have nothing to change here.
_IDLE_SWITCHES = """
    --break-system-packages --compile --disable-pip-version-check --isolated --no-build-isolation
    --no-cache-dir --no-color --no-compile --no-input --no-warn-script-location --prefer-binary
    --require-virtualenv --use-pep517 --user --verbose -v
"""
_IDLE_OPTIONS = "--default-timeout --only-binary --progress-bar --retries --root-user-action --timeout"
_REGISTRY_OPTIONS = "-i --index-url --extra-index-url -f --find-links --trusted-host --proxy --cert"


def _uninstall(options: argparse.Namespace) -> None:
    present = environment.distributions()
    for name in options.names:
        found = present.pop(canonicalize_name(name), None)
        if not found or environment.is_bundled(found):
            why = "is a part of the sandbox" if found else "is not installed"
            print(f"WARNING: Skipping {name} as it {why}.", file=sys.stderr)
            continue
        shown = f"{found.name}-{found.version}"
        environment.remove(found)
        print(f"Successfully uninstalled {shown}")


def _parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    common.add_argument("-q", "--quiet", action="store_true")
    common.add_argument(*_IDLE_SWITCHES.split(), action="store_true", help=argparse.SUPPRESS)
    common.add_argument(*_IDLE_OPTIONS.split(), help=argparse.SUPPRESS)
    about = "The sandbox's pip. What it installs lasts for this session alone."
    parser = argparse.ArgumentParser("pip", description=about, parents=[common])
    parser.add_argument("-V", "--version", action="version", version=_VERSION)
    commands = parser.add_subparsers(required=True)

    def command(
        name: str, run: Callable[[argparse.Namespace], None], *switches: str
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(name, parents=[common])
        added.set_defaults(run=run)
        for switch in switches:
            added.add_argument(*switch.split(), action="store_true")
        return added

    installing = command("install", install.run, "-U --upgrade", "--force-reinstall", "--no-deps")
    installing.add_argument("names", nargs="*", action="extend", default=[])
    for option in ("-r --requirement", "-c --constraint", "-e --editable"):
        installing.add_argument(*option.split(), action="append", default=[])
    installing.add_argument(*_REGISTRY_OPTIONS.split(), dest="registry", help=argparse.SUPPRESS)
    command("uninstall", _uninstall, "-y --yes").add_argument("names", nargs="+")
    formats = "columns", "freeze", "json"
    command("list", listing.list_all, "-e --editable", "-l --local").add_argument("--format", choices=formats)
    command("freeze", listing.freeze, "--all", "-l --local")
    command("show", listing.show, "-f --files").add_argument("names", nargs="+")
    command("check", listing.check)
    return parser


def main() -> None:
    parser = _parser()
    options, others = parser.parse_known_args(namespace=argparse.Namespace(quiet=False, registry=None))
    # Names can follow an option, which argparse does not expect.
    if any(word.startswith("-") or "names" not in options for word in others):
        parser.error(f"the sandbox's pip does not take: {' '.join(others)}")
    vars(options).get("names", []).extend(others)
    try:
        if options.registry:
            raise Failure(ONLY_NAMES)
        options.run(options)
    except (Failure, OSError, InvalidRequirement) as failure:
        sys.exit(f"ERROR: {failure}")


main()
