"""`make-library libNAME.a|libNAME.so [--package NAME=VERSION]... [FLAG]... FILE...`, for a recipe.

It compiles the files into `$OUT/lib`, and describes the library to pkg-config under each `--package`.
"""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path

_RULES = """
rule compile
  command = $compiler -O2 -DNDEBUG {flags} -MD -MF $out.d -c $in -o $out
  description = $in
  depfile = $out.d
rule archive
  command = rm -f $out && ar rcs $out $in
  description = $out
rule link
  command = cc {flags} $in -o $out
  description = $out
"""
_DESCRIPTION = """prefix=${{pcfiledir}}/../..
Name: {name}
Description: {name}
Version: {version}
Libs: -L${{prefix}}/lib -l{library} {others}
"""


def main() -> None:
    parser = argparse.ArgumentParser(allow_abbrev=False, add_help=False)
    parser.add_argument("--package", action="append", default=[])
    given, rest = parser.parse_known_args(sys.argv[2:])
    library = Path(sys.argv[1])
    flags = [word for word in rest if word.startswith("-")]
    sources = [word for word in rest if not word.startswith("-")]

    lines = [_RULES.format(flags=shlex.join(flags).replace("$", "$$"))]
    objects = [source for source in sources if source.endswith(".o")]
    for number, source in enumerate(source for source in sources if not source.endswith(".o")):
        objects.append(f"objects/{number}-{Path(source).name}.o")
        compiler = "c++ -std=gnu++23" if source.endswith((".cc", ".cpp")) else "cc"
        lines.append(f"build {objects[-1]}: compile {_escaped(source)}\n  compiler = {compiler}")
    rule = "archive" if library.suffix == ".a" else "link"
    lines.append(f"build {_escaped(os.environ['OUT'])}/lib/{library}: {rule} {' '.join(objects)}\n")
    Path(f"{library}.ninja").write_text("\n".join(lines))
    if subprocess.run(["ninja", "-f", f"{library}.ninja"]).returncode:
        sys.exit(1)

    others = " ".join(flag for flag in flags if flag.startswith("-l"))
    for name, _, version in (package.partition("=") for package in given.package):
        file = Path(os.environ["OUT"], "lib/pkgconfig", f"{name}.pc")
        file.parent.mkdir(exist_ok=True)
        file.write_text(
            _DESCRIPTION.format(name=name, version=version, library=library.stem[3:], others=others)
        )


def _escaped(path: str) -> str:
    return path.replace("$", "$$").replace(" ", "$ ").replace(":", "$:")


main()
