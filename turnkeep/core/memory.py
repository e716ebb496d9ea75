"""What a chat remembers from turn to turn beside its messages. Each turn that ran has the version that it left."""

from collections.abc import Mapping

import msgspec
from msgspec import Struct

from turnkeep.core.journal import Step

MEMORY_STEP = "memory-"
"""Begins the key of a journal step that holds the memory as finished tools had left it. A count follows."""


class State(Struct, frozen=True):
    """The value of `state=`."""

    agent: str
    type: str
    json: str


class Specialist(Struct, frozen=True):
    """The openai-agents agent that a handoff chose, and that answers the next turn too."""

    agent: str
    name: str
    route: tuple[int, ...]
    """Which handoff leads on at each step. It finds the specialist if a deploy has renamed it."""


class Memory(Struct, frozen=True, omit_defaults=True):
    states: tuple[State, ...] = ()
    """Newest first. There are several if agents with states of different types have had the chat."""
    specialist: Specialist | None = None


def memory_so_far(steps: Mapping[str, Step]) -> Memory | None:
    """For a turn that is stopped: its finished tool calls are carried, so what they did to the state stands too."""
    counts = [int(key.removeprefix(MEMORY_STEP)) for key in steps if key.startswith(MEMORY_STEP)]
    return msgspec.json.decode(steps[f"{MEMORY_STEP}{max(counts)}"].value, type=Memory) if counts else None
