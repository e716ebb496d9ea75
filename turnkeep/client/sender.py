"""Sends one caller's commands, as updates or as signals."""

import asyncio
import uuid
from dataclasses import dataclass
from typing import Any

from turnkeep.core.commands import Actor, Command, Outcome
from turnkeep.core.refusals import Unavailable
from turnkeep.store import commands
from turnkeep.store.wakeups import outcome_topic
from turnkeep.transport.backend import Backend


def new_id() -> str:
    return str(uuid.uuid4())


@dataclass(frozen=True)
class Sender:
    backend: Backend
    actor: Actor
    signals: bool = False

    async def send(self, kind: type[Command], chat_id: str, /, **fields: Any) -> "Sent":
        """As an update, this raises a refusal. As a signal, it returns once Temporal has the command."""
        courier = self.backend.courier
        command = await courier.prepare(kind(id=new_id(), chat=chat_id, actor=self.actor, **fields))
        if self.signals:
            await courier.signal(command)
            return Sent(self, command.chat, command.id)
        outcome = await courier.update(command)
        outcome.raise_if_refused()
        return Sent(self, command.chat, command.id, outcome)


class Sent:
    """A command that Temporal has taken."""

    def __init__(self, sender: Sender, chat_id: str, command_id: str, outcome: Outcome | None = None) -> None:
        self._sender, self._outcome = sender, outcome
        self.chat_id, self.id = chat_id, command_id

    async def outcome(self) -> Outcome:
        """Wait for a worker to apply or refuse it."""
        store, seconds = self._sender.backend.store, self._sender.backend.settings.timeout
        if self._outcome:
            return self._outcome
        try:
            async with asyncio.timeout(seconds):
                with store.wakeups.watch(outcome_topic(self.chat_id)) as watch:
                    while not (
                        found := await store.read(commands.outcome_of, self._sender.actor, self.chat_id, self.id)
                    ):
                        await watch.changed()
        except TimeoutError:
            raise Unavailable(
                f"No worker admitted the command {self.id!r} within {seconds:g} seconds. "
                "If it was sent, it waits in Temporal: check that a worker runs."
            ) from None
        self._outcome = found
        return found
