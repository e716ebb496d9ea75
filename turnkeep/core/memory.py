"""What a chat remembers from turn to turn beside its messages. Each turn that ran has the version that it left."""

from msgspec import Struct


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
