"""Declares each of the most used packages in a policy of its own, and does one typical thing with it."""

import argparse
import json
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PYTHON = """import asyncio, os, subprocess
url = {url!r}
def run(line): return subprocess.check_output(line, shell=True, text=True)
async def main(): {use}
{start}
"""
NPM = """import {{ deepEqual as is, ok, throws }} from "node:assert";
import {{ execSync }} from "node:child_process";
import fs from "node:fs";
import * as all from {name!r};
const [m, url, run] = [all.default, {url!r}, (line) => execSync(line, {{ encoding: "utf8" }})];
{use}
"""
# The share that has to work.
NEEDED = 0.9


class Ok(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"ok" * (self.command != "HEAD"))

    do_HEAD = do_POST = do_GET

    def log_message(self, format: str, *args: object) -> None:
        pass


def failure(wasmhost: str, registry: str, names: list[str], use: str, url: str) -> str | None:
    with tempfile.TemporaryDirectory() as scratch:
        if registry == "python":
            start = "asyncio.run(main())" if "await " in use else "next(main().__await__(), None)"
            script, source = "use.py", PYTHON.format(url=url, use=use, start=start)
        else:
            script, source = "use.mjs", NPM.format(name=names[0].removesuffix("@5"), url=url, use=use)
        Path(scratch, "work").mkdir()
        Path(scratch, script).write_text(source)
        Path(scratch, "task.toml").write_text(
            f"limits.timeout = '2m'\npackages.{registry} = {json.dumps(names)}\n"
            f"[[http]]\nhost = '{url}'\n[[dir]]\npath = 'work'\naccess = 'write'"
        )
        command = [wasmhost, "exec", script, "--policy", "task.toml"]
        ran = subprocess.run(command, cwd=scratch, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    return "\n    ".join(ran.stderr.splitlines()[-12:]) or "no message" if ran.returncode else None


def passes(wasmhost: str, registry: str, only: list[str], url: str) -> bool:
    lines = Path(__file__).with_name(f"{registry}.txt").read_text().splitlines()
    listed = (line.split(": ", 1) for line in lines if not line.startswith("#"))
    cases = [(names, use) for names, use in listed if not only or names.split()[0] in only]
    worked = 0
    with ThreadPoolExecutor(2) as pool:
        failures = pool.map(lambda case: failure(wasmhost, registry, case[0].split(), case[1], url), cases)
        for (names, _), why in zip(cases, failures, strict=True):
            worked += not why
            print(f"FAILS {names}\n    {why}" if why else f"works {names}", flush=True)
    print(f"{registry}: {worked} of {len(cases)} work, and {NEEDED:.0%} are needed")
    return worked >= NEEDED * len(cases)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/test-packages", description=__doc__)
    parser.add_argument("--wasmhost", required=True, help="the command to test")
    parser.add_argument("only", nargs="*", help="names from the two lists")
    args = parser.parse_args()
    server = ThreadingHTTPServer(("127.0.0.1", 0), Ok)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    outcomes = [passes(args.wasmhost, registry, args.only, url) for registry in ("python", "npm")]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
