"""What a running turn writes down: finished steps, log entries and what it waits for."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from turnkeep.core.usage import Usage

WaitKind = Literal["approval", "question", "budget", "event"]


class Step(Struct, frozen=True, omit_defaults=True):
    """A finished model request or tool call, kept until its turn ends so that it never runs again."""

    value: bytes
    said: str = ""
    usage: Usage | None = None


def spent_on(steps: Iterable[Step]) -> Usage:
    return sum((step.usage for step in steps if step.usage), Usage())


def for_retry(steps: Mapping[str, Step]) -> dict[str, Step]:
    """The steps of a failed turn that its retry goes on from. What they cost stays on the turn that paid it."""
    return {key: replace(step, usage=None) for key, step in steps.items()}


class Call(Struct, frozen=True, omit_defaults=True):
    """One line of the execution log. It is written when the call starts and again when it ends."""

    key: str
    kind: Literal["tool", "title", "summary"]
    name: str
    arguments: str = ""
    result: str | None = None
    failed: bool = False
    seconds: float | None = None


class Details(Struct, frozen=True, omit_defaults=True):
    """The content of a request: for those who may decide it."""

    arguments: str | None = None
    question: str | None = None
    choices: tuple[str, ...] = ()
    asked_again_because: str | None = None


class Wait(Struct, frozen=True):
    key: str
    """The same on every replay of the turn."""
    kind: WaitKind
    name: str = ""
    """The tool to approve, or the event to wait for."""
    details: Details = Details()


class Reply(Struct, frozen=True, omit_defaults=True):
    approved: bool = True
    text: str = ""
    """A question's answer, a refusal's note or an event's payload."""
    tokens: int | None = None
    cost: Decimal | None = None


class Decision(Struct, frozen=True):
    """A reply, with the request as it was shown to whoever gave it."""

    asked: Wait
    reply: Reply
