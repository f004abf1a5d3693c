"""`wasmhost.ray`, on a real Ray whose only network is its own loopback."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path


def test_tasks_are_mapped_none_runs_twice_unasked_and_an_interruption_revokes_tokens(tmp_path, guest):
    # Without this file, Ray asks cloud metadata services where it runs, even with usage reporting off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    # The paths of its sockets have to be short.
    with tempfile.TemporaryDirectory() as short:
        env = {
            "PATH": os.environ["PATH"],
            "CACHE": os.environ["CACHE"],
            "HOME": str(tmp_path),
            "RAY_TMPDIR": short,
            "RAY_USAGE_STATS_ENABLED": "0",
            # Otherwise it finds its own address by connecting a socket to a public one.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        isolated = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
        command = [*isolated, sys.executable, Path(__file__).with_name("on_ray.py"), tmp_path, guest("hello")]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "15/15" in done.stderr and "lost=1" in done.stderr
