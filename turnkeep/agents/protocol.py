"""What turnkeep needs of an agent, whatever its kind."""

from typing import Protocol

from turnkeep.agents.run import Run
from turnkeep.core.catalog import AgentKind
from turnkeep.core.usage import Usage


class Adapter(Protocol):
    @property
    def kind(self) -> AgentKind: ...

    @property
    def name(self) -> str | None:
        """The agent's own name, if it has one."""

    async def answer(self, run: Run) -> None:
        """Run the agent from the start. What `run.text` holds at the end is the answer.

        It is called again after a crash or a wait, and finished steps then come from the journal.
        Cancelling it must close the provider's connection. An exception fails the turn.
        """

    async def complete(self, instructions: str, prompt: str, max_tokens: int) -> tuple[str, Usage] | None:
        """One request to the agent's model, with no tools, for a title or a summary. None if it has no model."""
