"""Inspect's own checks of a sandbox."""

import pytest
from inspect_ai.util import SandboxUserUnsupportedError
from inspect_ai.util._sandbox.self_check import *  # noqa: F403
from wasmhost.inspect_ai import WasmhostSandboxEnvironment

ONE_USER = ("there is one user, and no root", SandboxUserUnsupportedError)
MODES = ("the policy guards a file, and its mode does not", AssertionError)
REFUSED = {
    "test_exec_as_user": ONE_USER,
    "test_read_file_as_user": ONE_USER,
    "test_write_file_as_user": ONE_USER,
    "test_read_file_not_allowed": MODES,
    "test_write_text_file_without_permissions": MODES,
    "test_write_binary_file_without_permissions": MODES,
}

pytestmark = pytest.mark.anyio


@pytest.fixture
def policy(tmp_path):
    """Two checks expect an /etc, which a guest has only if it is granted one."""
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/passwd").write_text("guest:x:1000:1000::/home/guest:/bin/sh\n")
    (tmp_path / "work").mkdir()
    grants = "[[dir]]\npath = 'work'\naccess = 'write'\n[[dir]]\npath = 'etc'\nmount = '/etc'"
    (tmp_path / "task.toml").write_text(grants)
    return str(tmp_path / "task.toml")


@pytest.fixture
async def sandbox_env(request, policy):
    if request.node.originalname in REFUSED:
        reason, raises = REFUSED[request.node.originalname]
        request.applymarker(pytest.mark.xfail(reason=reason, raises=raises, strict=True))
    environments = await WasmhostSandboxEnvironment.sample_init("self_check", policy, {})
    yield environments["default"]
    await WasmhostSandboxEnvironment.sample_cleanup("self_check", policy, environments, False)
