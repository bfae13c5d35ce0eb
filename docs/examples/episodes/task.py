"""The same as an Inspect task."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import tool


@tool
def add():
    async def execute(a: int, b: int):
        """Add two numbers.

        Args:
            a: The first.
            b: The second.
        """
        return a + b

    return execute


@task
def sums(largest=5):
    pairs = [(a, b) for a in range(largest) for b in range(largest)]
    return Task(
        dataset=[Sample(f"{a}+{b}=", target=str(a + b), id=f"{a}+{b}") for a, b in pairs],
        solver=[use_tools(add()), generate()],
        scorer=match(numeric=True),
        message_limit=8,
    )
