"""How a turn ended: whether its answer is whole, or why it failed."""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from turnkeep.core.memory import Memory
from turnkeep.core.parts import File, StoredPart
from turnkeep.core.usage import Usage

Finish = Literal["complete", "length", "content_filter"]
"""For a turn that is done: whether the model finished its answer, or what cut it short."""

ErrorCode = Literal[
    "agent_error",
    "provider_unavailable",
    "provider_refused",
    "context_too_long",
    "guardrail",
    "output_rejected",
    "max_requests",
    "time_limit",
    "wait_limit",
    "budget_refused",
    "budget_unpriced",
    "agent_changed",
    "state_not_restored",
    "agent_missing",
    "crashed",
    "expired",
    "access_lost",
    "files_unavailable",
    "corrupt",
]


class Failure(Struct, frozen=True):
    code: ErrorCode
    sentence: str
    """Written by turnkeep, so that anyone may see it."""
    detail: str | None = None
    """What an exception, a provider or a program said. It may hold secrets: only operators and admins see it."""


class Ending(Struct, frozen=True):
    state: Literal["done", "failed", "cancelled"]
    answer: str = ""
    reasoning: str = ""
    usage: Usage = Usage()
    finish: Finish | None = None
    """Set if the turn is done."""
    failure: Failure | None = None
    """Set if the turn failed."""
    parts: Sequence[StoredPart] = ()
    files: Mapping[str, File] = {}
    """The files that its parts name, by ID."""
    output_type: str | None = None
    """Set if the answer is a structured output's JSON."""
    memory: Memory | None = None
    """None leaves it as it was."""
