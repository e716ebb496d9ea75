"""A chat's state: the typed value that `state=` gives an agent, and that lasts from turn to turn."""

import hashlib
from typing import Any

from msgspec.structs import replace
from pydantic import PydanticSchemaGenerationError, TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError

from turnkeep.agents.failures import TurnFailed, describe
from turnkeep.core.limits import MIB
from turnkeep.core.memory import Memory, State
from turnkeep.core.refusals import Misconfigured

STATE_BYTES = MIB


class StateType:
    def __init__(self, kind: type, agent: str) -> None:
        self._kind, self._agent = kind, agent
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(kind)
            self._name = kind.__name__
            if kind is object or isinstance(kind(), str | int | float | tuple | frozenset):
                raise TypeError("Tools could not change it.")
        except (PydanticSchemaGenerationError, ValidationError, TypeError, AttributeError) as error:
            raise Misconfigured(
                "state= takes a dataclass, a Pydantic model, dict or list whose fields are plain data and all have "
                f"defaults. {str(error).splitlines()[0]}"
            ) from None

    def _is_mine(self, state: State) -> bool:
        """An agent that takes a chat over gets its state if the type is the same."""
        return state.agent == self._agent or state.type == self._name

    def _stored_in(self, memory: Memory) -> State | None:
        return next(filter(self._is_mine, memory.states), None)

    def digest(self, memory: Memory) -> bytes:
        stored = self._stored_in(memory)
        return hashlib.sha256(stored.json.encode() if stored else b"").hexdigest().encode()

    def load(self, memory: Memory) -> Any:
        stored = self._stored_in(memory)
        try:
            return self._adapter.validate_json(stored.json, by_name=True) if stored else self._kind()
        except ValidationError as error:
            sentence = "The chat's state no longer fits the agent's type for it. Start a new chat."
            raise TurnFailed("agent_changed", sentence, describe(error)) from None

    def saved_in(self, memory: Memory, value: Any) -> Memory:
        try:
            stored = self._adapter.dump_json(value, round_trip=True, by_alias=False, warnings=False)
            self._adapter.validate_json(stored, by_name=True)  # else every later turn would fail
        except (PydanticSerializationError, ValidationError) as error:
            sentence = "The agent left the chat's state with a value that its type does not allow."
            raise TurnFailed("agent_error", sentence, describe(error)) from None
        if len(stored) > STATE_BYTES:
            raise TurnFailed("agent_error", "The chat's state has grown past its limit of 1 MiB.")
        others = (state for state in memory.states if not self._is_mine(state))
        return replace(memory, states=(State(self._agent, self._name, stored.decode()), *others))
