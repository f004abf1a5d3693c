"""LangChain's own tests for a sandbox.

They were written for Deep Agents 0.6, and 0.7 changed what `BaseSandbox` does in a few of them.
`scripts/test-python` runs them with both.
"""

import deepagents
import pytest
import wasmhost
from langchain_tests.integration_tests.sandboxes import SandboxIntegrationTests
from wasmhost.deepagents import WasmhostSandbox

ABSOLUTE = "glob gives absolute paths"
CHANGED_IN_0_7 = {
    "test_write_existing_file_fails": "write replaces a file",
    "test_glob_with_directories": "glob gives no directories",
    "test_glob": ABSOLUTE,
    "test_glob_basic_pattern": ABSOLUTE,
    "test_glob_hidden_files_explicitly": ABSOLUTE,
    "test_glob_with_character_class": ABSOLUTE,
    "test_glob_with_question_mark": ABSOLUTE,
}

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def expected_failures(request):
    if (change := CHANGED_IN_0_7.get(request.node.name)) and not deepagents.__version__.startswith("0.6."):
        reason = f"since Deep Agents 0.7, {change}"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))


class TestWasmhostSandbox(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls):
        with wasmhost.session({"limits": {"timeout": "15m"}}, language="bash") as session:
            yield WasmhostSandbox(session)
