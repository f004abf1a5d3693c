"""Records what the real interpreters print for each program here, in expected.json.

Usage: record.py PYTHON_3_14 NODE_20 TSX. That Python needs requests, httpx and tzdata.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

here = Path(__file__).parent
python, node, tsx = sys.argv[1:]
runners = {".py": python, ".js": node, ".cjs": node, ".ts": tsx}
server = subprocess.Popen([python, here / "server.py"], stdout=subprocess.PIPE, text=True)
env = {**os.environ, "TZ": "UTC", "BASE_URL": server.stdout.readline().strip()}
expected = {}
for program in sorted(path for path in here.glob("*/*") if path.suffix in runners):
    args, stdin = (
        file.read_text() if file.exists() else "" for file in map(program.with_suffix, (".args", ".stdin"))
    )
    with tempfile.TemporaryDirectory() as top:
        shutil.copy(here / "js/package.json", top)
        work = Path(top, "work")
        work.mkdir()
        shutil.copy(program, work)
        run = subprocess.run(
            [runners[program.suffix], program.name, *args.splitlines()],
            cwd=work,
            env=env,
            input=stdin.encode(),
            capture_output=True,
        )
    expected[f"{program.parent.name}/{program.name}"] = {
        "stdout": run.stdout.decode(),
        "exit": run.returncode,
    }
server.terminate()
(here / "expected.json").write_text(json.dumps(expected, indent=1, ensure_ascii=False) + "\n")
