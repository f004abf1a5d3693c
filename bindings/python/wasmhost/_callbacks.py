"""Approvers and token providers."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

Answer: TypeAlias = bool | Literal["no", "once", "session"]
Approver: TypeAlias = "Callable[[Question], Answer | Awaitable[Answer]]"


@dataclass(frozen=True)
class Question:
    """Something that waits for a person's yes.

    It prints whole and inert; its fields hold the guest's own text.
    """

    kind: Literal["start", "request", "tool", "commit", "install"]
    session: str
    program: str
    trigger: str | None
    summary: str
    reason: str
    scope: str | None
    labels: tuple[str, ...]
    details: dict[str, Any]
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class TokenRequest:
    """The token `name` of a policy, for one session."""

    name: str
    session: str
    trigger: str | None


@dataclass(frozen=True)
class TokenProvider:
    """Issues the tokens of policies that say `provider = NAME`.

    `revoke` gets the secret when the session ends.
    """

    name: str
    issue: Callable[[TokenRequest], str | Awaitable[str]]
    revoke: Callable[[str], object] | None = None


def read_question(payload: bytes) -> Question:
    details, text = json.loads(payload)
    common = {
        name: details.pop(name)
        for name in ("kind", "session", "program", "trigger", "summary", "reason", "scope")
    }
    return Question(**common, labels=tuple(details.pop("labels")), details=details, text=text)


def write_answer(answer: object) -> str:
    """Only these are a yes: the "n" that someone typed is true too."""
    if answer is True:
        return "once"
    return answer if isinstance(answer, str) and answer in ("once", "session") else "no"


def write_secret(secret: object) -> str:
    if not isinstance(secret, str):
        raise TypeError(f"a token provider must return a str, not {type(secret).__name__}")
    return secret
