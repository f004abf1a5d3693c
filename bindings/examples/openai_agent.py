"""An agent of the OpenAI Agents SDK that runs its Python in a sandbox.

Run it as `python openai_agent.py MODEL QUESTION`.
"""

import asyncio
import sys

import wasmhost
from agents import Agent, Model, Runner, function_tool


async def ask(model: str | Model, question: str, policy: wasmhost.Policy) -> str:
    # One session for the conversation: its variables, its budget and its flow labels last from call to call.
    async with wasmhost.asession(policy, trigger="openai-agents") as session:

        @function_tool(
            description_override=f"Runs Python, keeping variables between calls. {policy.describe()}"
        )
        async def run_python(code: str) -> str:
            return "The session has ended." if session.report else (await session.run(code)).summary()

        result = await Runner.run(Agent(name="analyst", model=model, tools=[run_python]), question)
    return str(result.final_output)


if __name__ == "__main__":
    print(asyncio.run(ask(sys.argv[1], sys.argv[2], wasmhost.Policy.parse(""))))
