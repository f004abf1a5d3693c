"""The expressions in `expressions.txt`, in the sandbox and with the native wheels."""

import json
import math
import os
import subprocess
from typing import Any

from upstream import HERE, Run


def check(run: Run, peer: str) -> bool:
    lines = (HERE / "expressions.txt").read_text(encoding="utf-8").splitlines()
    expressions = [line for line in lines if line and not line.startswith("#")]
    variables = {"PATH": os.environ["PATH"], "MPLBACKEND": "Agg", "PYTHONUTF8": "1"}
    script, given = HERE / "evaluate.py", "\n".join(expressions)
    theirs = subprocess.check_output([peer, script], input=given, text=True, env=variables).splitlines()
    ours: list[str] = []
    while len(ours) < len(expressions):
        ran = run(script, input="\n".join(expressions[len(ours) :]))
        ours += ran.stdout.splitlines()
        if ran.returncode:
            ours.append(json.dumps(f"it ended the session: {ran.stderr[-600:]}"))
    cases = zip(expressions, ours, theirs, strict=True)
    wrong = [case for case in cases if not _is_same(json.loads(case[1]), json.loads(case[2]))]
    for expression, our, their in wrong:
        print(f"  {expression}\n    sandbox: {our[:700]}\n    native:  {their[:700]}")
    print(f"same results: {len(expressions) - len(wrong)} of {len(expressions)}", flush=True)
    return not wrong


def _is_same(ours: Any, theirs: Any) -> bool:
    if type(ours) is not type(theirs):
        return False
    if isinstance(ours, list):
        return len(ours) == len(theirs) and all(map(_is_same, ours, theirs))
    if isinstance(ours, dict):
        # A slip in an expression must not pass for agreement.
        return ours["raised"] == theirs["raised"] and ours["raised"] not in ("NameError", "AttributeError")
    if isinstance(ours, float):
        return math.isclose(ours, theirs, rel_tol=1e-7, abs_tol=1e-10) or (
            math.isnan(ours) and math.isnan(theirs)
        )
    return bool(ours == theirs)
