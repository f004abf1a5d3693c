"""A Pydantic AI agent that runs its Python in a sandbox.

Run it as `python pydantic_ai_agent.py PROVIDER:MODEL QUESTION`.
"""

import asyncio
import sys

import wasmhost
from pydantic_ai import Agent, Tool
from pydantic_ai.models import Model


async def ask(model: str | Model, question: str, policy: wasmhost.Policy) -> str:
    # One session for the conversation: its variables, its budget and its flow labels last from call to call.
    async with wasmhost.asession(policy, trigger="pydantic-ai") as session:

        async def run_python(code: str) -> str:
            return "The session has ended." if session.report else (await session.run(code)).summary()

        tool: Tool[None] = Tool(
            run_python, description=f"Runs Python, keeping variables between calls. {policy.describe()}"
        )
        result = await Agent(model, tools=[tool]).run(question)
    return result.output


if __name__ == "__main__":
    print(asyncio.run(ask(sys.argv[1], sys.argv[2], wasmhost.Policy.parse(""))))
