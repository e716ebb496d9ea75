"""What turnkeep needs of an agent, whatever its kind."""

from typing import NamedTuple, Protocol

from turnkeep.agents.replies import ModelRequest
from turnkeep.agents.run import Run, TurnContext
from turnkeep.core.catalog import AgentKind


class SideRequest(NamedTuple):
    """A request for a title or a summary."""

    context: TurnContext
    instructions: str
    prompt: str
    max_tokens: int

    def token_limit(self, own_limit: int | None, *settings: object) -> int | None:
        """Within the agent's own limit. A model that reasons needs all of that before it writes a word."""
        reasons = any(word in str(settings) for word in ("thinking", "reasoning"))
        return own_limit if reasons else min(own_limit or self.max_tokens, self.max_tokens)


class Adapter(Protocol):
    @property
    def kind(self) -> AgentKind: ...

    @property
    def name(self) -> str | None:
        """The agent's own name, if it has one."""

    async def answer(self, run: Run) -> None:
        """Run the agent from the start. What `run.answer` holds at the end is the answer.

        It is called again after a crash or a wait, and finished steps then come from the journal.
        Cancelling it must close the provider's connection. An exception fails the turn.
        """

    async def complete(self, side: SideRequest, request: ModelRequest) -> str | None:
        """One request to the agent's model, with its settings and no tools. None if it has no model."""
