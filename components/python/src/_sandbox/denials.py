"""Why the policy refused the call that has just failed."""

from wit_world.imports import grants

_explained = 0


def take() -> str | None:
    """The latest denial, unless it has been given already."""
    global _explained
    denial = grants.last_denial()
    if denial is None or denial.serial == _explained:
        return None
    _explained = denial.serial
    return f"denied by the sandbox's policy: {denial.target}: {denial.reason}"
