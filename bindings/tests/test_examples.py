"""Each example, with its framework's scripted model."""

import runpy
from pathlib import Path

import agents
import pytest
import wasmhost
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

STEPS = ["n = int(open('n.txt').read())", "open('/etc/passwd')", "n * 2"]


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "n.txt").write_text("21")
    return wasmhost.Policy.parse(f"[[dir]]\npath = '{tmp_path}'\nmount = '/data'")


def example(name):
    return runpy.run_path(str(Path(__file__).parent.parent / f"examples/{name}.py"))["ask"]


def check(answer, description, results):
    assert answer == "done" and "read /data" in description
    assert "denied by the policy" in results[1] and results[2] == "42"


def test_langchain(policy):
    seen = {}

    class Model(GenericFakeChatModel):
        def bind_tools(self, tools, **_):
            seen["description"] = tools[0].description
            return self

        def _generate(self, messages, *args, **options):
            seen["results"] = [message.content for message in messages if message.type == "tool"]
            return super()._generate(messages, *args, **options)

    calls = [
        AIMessage("", tool_calls=[{"name": "run_python", "args": {"code": code}, "id": code}])
        for code in STEPS
    ]
    check(example("langchain_agent")(Model(messages=iter([*calls, "done"])), "Double it.", policy), **seen)


@pytest.mark.anyio
async def test_pydantic_ai(policy):
    seen = {}

    def model(messages, info):
        seen["description"] = info.function_tools[0].description
        seen["results"] = [
            part.content for message in messages for part in message.parts if part.part_kind == "tool-return"
        ]
        left = STEPS[len(seen["results"]) :]
        return ModelResponse([ToolCallPart("run_python", {"code": left[0]}) if left else TextPart("done")])

    check(await example("pydantic_ai_agent")(FunctionModel(model), "Double it.", policy), **seen)


@pytest.mark.anyio
async def test_openai_agents(policy):
    # It would send its traces to OpenAI.
    agents.set_trace_processors([])
    agents.set_tracing_disabled(True)
    calls = [
        [function_call("run_python", {"code": code}, call_id=f"call{index}")]
        for index, code in enumerate(STEPS)
    ]
    model = ScriptedModel([*calls, [assistant_message("done")]])
    answer = await example("openai_agent")(model, "Double it.", policy)
    last = model.calls[-1]
    check(
        answer,
        last.tools[0].description,
        [item["output"] for item in last.input if item.get("type") == "function_call_output"],
    )
