"""LangChain's and smolagents' tools, as a guest calls them."""

import subprocess
import sys
from typing import Annotated

import pytest
import smolagents
import wasmhost
from langchain_core.tools import InjectedToolArg, Tool, ToolException, tool


@tool
def greet(name: str, role: Annotated[str, InjectedToolArg] = "visitor") -> str:
    """Greets someone."""
    if name == "nobody":
        raise ToolException("there is no such person")
    if name == "crash":
        raise KeyError("a secret")
    return f"hello, {role} {name}"


@tool
async def double(number: int) -> int:
    """Doubles."""
    return 2 * number


@smolagents.tool
def repeat(text: str, times: int = 2) -> str:
    """Repeats.

    Args:
        text: What to repeat.
        times: How often.
    """
    return text * times


TOOLS = [greet, double, repeat, Tool("shout", str.upper, "Shouts.")]
POLICY = {"tool": [{"name": each.name} for each in TOOLS]}


def call(expression, policy=POLICY):
    with wasmhost.session(policy, tools=TOOLS) as session:
        step = session.run(f"from wasmhost import tools\ntools.{expression}")
    return step.error or step.value


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("greet(name='Ada')", "hello, visitor Ada"),
        ("greet('Ada')", "hello, visitor Ada"),
        ("double(number=21)", 42),
        ("shout('a')", "A"),
        ("repeat(text='ab')", "abab"),
        ("repeat(text='ab', times=1)", "ab"),
    ],
)
def test_it_runs_only_with_a_grant(expression, value):
    assert call(expression) == value
    assert call(expression, {}).startswith("PermissionError")


@pytest.mark.parametrize(
    ("expression", "ending"),
    [
        ("greet(name='Ada', role='admin')", "unexpected keyword argument 'role'"),
        ("greet()", "`name` is not valid: Field required"),
        ("greet('nobody')", "there is no such person"),
        ("greet('crash')", "raised KeyError"),
        ("repeat(text='a', sanitize_inputs_outputs=True)", "argument 'sanitize_inputs_outputs'"),
        ("repeat(text=1)", "should be 'string'"),
    ],
)
def test_the_guest_is_told_of_its_mistakes_and_of_nothing_else(expression, ending):
    assert call(expression).endswith(ending)


def test_each_brings_its_description():
    text = wasmhost.describe(POLICY, tools=TOOLS)
    assert "tools.greet({name: string})\n    Greets someone." in text
    assert "tools.repeat({text: string, times?: integer}) -> string\n    Repeats.\n    text: What to" in text


def test_no_framework_is_imported_for_a_plain_function():
    program = "import sys, wasmhost; wasmhost.Tool(len); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "wasmhost" in loaded and not {"langchain_core", "smolagents", "pydantic"} & set(loaded)
