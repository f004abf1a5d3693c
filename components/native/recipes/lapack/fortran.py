"""Compiles the Fortran files that it is given into the directory `fortran`, with entries for C.

flang cannot target WebAssembly. But LAPACK passes nothing whose layout depends on a pointer's size, so the
LLVM code that flang makes for x86-64 will do for clang.

C callers leave out the lengths that Fortran expects after its text arguments. Other machines forgive that,
and WebAssembly does not. So `dgemm` takes the lengths, and `dgemm_` supplies them.
`dgemm_f2c` is for callers that expect a subroutine to return an `int`, as f2c's do.
"""

import re
import subprocess
import sys
from pathlib import Path

_DIRECTORY = Path("fortran")
# Starting flang takes as long as a file does.
_FILES_AT_ONCE = 25
# Modules come before what uses them.
_MODULES = ("la_constants.f90", "la_xisnan.F90")
_PROCEDURE = re.compile(r"^(?:define|declare) (?:noundef )?(.+?) @([a-z]\w*)\((.*)\)", re.MULTILINE)
_RESULTS = {"void": "void", "i32": "int", "float": "float", "double": "double"}
_RESULTS |= {"<2 x float>": "float_pair", "{ double, double }": "double_pair"}
# Written in C, and called as Fortran is.
_OWN = re.compile(r"[sd](gemm|gemv|syrk|dot)|lsame")
# At -O2 flang inlines what would need its runtime. clang does the rest of the optimising.
# A complex number is passed as on x86-64, so `support.c` stands between this code and libm.
_RULES = """
rule fortran
  command = flang -fc1 -triple x86_64-unknown-linux-gnu -emit-llvm -w -O2 -mllvm -opt-bisect-limit=0 $
    -complex-range=improved -fno-underscoring -fstack-arrays $in -o $out.ll 2>$out.log $
    && sed -Ei -e '/^target /d' -e 's/ @(cabs|csqrt|cexp)/ @x86_\\1/' $out.ll $
    && cc -w -O2 -c $out.ll -o $out || (grep -v ^BISECT $out.log; exit 1)
  description = $in
"""


def main(files: list[Path]) -> None:
    _DIRECTORY.mkdir(exist_ok=True)
    fixed = [file for file in files if file.suffix == ".f"]
    sources = [file for file in files if file.suffix != ".f"]
    for start in range(0, len(fixed), _FILES_AT_ONCE):
        sources.append(_DIRECTORY / f"batch{start}.f")
        if not sources[-1].exists():
            batch = b"\n".join(file.read_bytes() for file in fixed[start : start + _FILES_AT_ONCE])
            sources[-1].with_suffix(".part").write_bytes(batch)
            sources[-1].with_suffix(".part").rename(sources[-1])
    lines = [_RULES]
    for source in sources:
        earlier = _MODULES[: _MODULES.index(source.name)] if source.name in _MODULES else _MODULES
        modules = " ".join(f"{_DIRECTORY}/{name}.o" for name in earlier)
        lines.append(f"build {_DIRECTORY}/{source.name}.o: fortran {source} | {modules}\n")
    Path("fortran.ninja").write_text("".join(lines))
    subprocess.run(["ninja", "-f", "fortran.ninja"], check=True)

    entries = {
        name: _entry(_RESULTS[result], name, parameters)
        for code in sorted(_DIRECTORY.glob("*.ll"))
        for match in _PROCEDURE.finditer(code.read_text())
        for result, name, parameters in [match.groups()]
        if (match[0].startswith("define") or _OWN.fullmatch(name)) and result in _RESULTS
    }
    pairs = "typedef float float_pair __attribute__((vector_size(8)));\n"
    pairs += "typedef struct { double real, imaginary; } double_pair;\n"
    (_DIRECTORY / "entries.c").write_text(pairs + "".join(entries.values()))


def _entry(result: str, name: str, parameters: str) -> str:
    kinds = [parameter.split()[0] for parameter in parameters.split(", ") if parameter]
    pointers = [f"p{number}" for number in range(kinds.count("ptr"))]
    types = ", ".join("void *" if kind == "ptr" else "long long" for kind in kinds)
    call = f"{name}({', '.join([*pointers, *['1'] * kinds.count('i64')])})"
    given = ", ".join(f"void *{pointer}" for pointer in pointers)
    c_result, body = result, f"return {call};"
    if result == "float_pair":
        c_result, body = "float _Complex", f"float_pair z = {call}; return __builtin_complex(z[0], z[1]);"
    f2c_result, f2c_body = ("int", f"{call}; return 0;") if result == "void" else (c_result, body)
    return (
        f"{result} {name}({types});\n"
        f"{c_result} {name}_({given}) {{ {body} }}\n"
        f"{f2c_result} {name}_f2c({given}) {{ {f2c_body} }}\n"
    )


main([Path(argument) for argument in sys.argv[1:]])
