"""A LangChain agent that runs its Python in a sandbox.

Run it as `python langchain_agent.py PROVIDER:MODEL QUESTION`.
"""

import sys

import wasmhost
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import tool


def ask(model: str | BaseChatModel, question: str, policy: wasmhost.Policy) -> str:
    # One session for the conversation: its variables, its budget and its flow labels last from call to call.
    with wasmhost.session(policy, trigger="langchain") as session:

        @tool(description=f"Runs Python, keeping variables between calls. {policy.describe()}")
        def run_python(code: str) -> str:
            return "The session has ended." if session.report else session.run(code).summary()

        state = create_agent(model, [run_python]).invoke(
            {"messages": [{"role": "user", "content": question}]}
        )
    return str(state["messages"][-1].text)


if __name__ == "__main__":
    print(ask(sys.argv[1], sys.argv[2], wasmhost.Policy.parse("")))
