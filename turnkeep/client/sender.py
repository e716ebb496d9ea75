"""Sends one caller's commands, as updates or as signals."""

import asyncio
import itertools
import uuid
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any

from turnkeep.core.commands import Actor, AddsTurn, ChatCommand, NewTurn, Outcome
from turnkeep.core.refusals import Unavailable
from turnkeep.services.chats import commands
from turnkeep.store.topics import outcome_topic
from turnkeep.store.wakeups import RECHECK_SECONDS, Watch
from turnkeep.tracing import CONVERSATION_ID
from turnkeep.transport.backend import Backend

_REVIVE_SECONDS, _LONGEST_REVIVE_SECONDS = 5, 60


def new_id() -> str:
    return str(uuid.uuid4())


class ChatWatcher:
    """Waits for a chat to change, and revives one that is quiet: had its workflow been terminated, it never would."""

    def __init__(self, backend: Backend, chat_id: str) -> None:
        self._dispatcher, self._chat_id = backend.dispatcher, chat_id
        self._pause: float = _REVIVE_SECONDS

    async def changed(self, watch: Watch) -> set[str]:
        """The topics that woke it: none if it has only revived the chat."""
        if not (topics := await watch.woken(self._pause)):
            with self._dispatcher.pacing.until_next_revival() as seconds:
                topics = await watch.woken(seconds)
        if not topics:
            await self.revive()
            self._pause = min(2 * self._pause, _LONGEST_REVIVE_SECONDS)
        return topics

    async def revive(self) -> None:
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(1):  # a running turn streams on while Temporal is down
                await self._dispatcher.revive(self._chat_id)


@dataclass(frozen=True)
class Sender:
    backend: Backend
    actor: Actor
    signals: bool = False

    async def send(self, kind: type[ChatCommand], chat_id: str, /, **fields: Any) -> "Sent":
        """As an update, this raises a refusal. As a signal, it returns once Temporal has the command."""
        tracing = self.backend.tracing
        with tracing.span(f"turnkeep send {kind.__struct_config__.tag}", {}) as span:
            if issubclass(kind, AddsTurn):
                fields["traceparent"] = tracing.traceparent()
            sent = await self._send(kind(id=new_id(), chat=chat_id, actor=self.actor, **fields))
            span.set_attribute(CONVERSATION_ID, sent.chat_id)
            return sent

    async def _send(self, command: ChatCommand) -> "Sent":
        dispatcher = self.backend.dispatcher
        async with dispatcher.pacing.turn_of(self.actor) if isinstance(command, NewTurn) else nullcontext():
            command = await dispatcher.prepare(command)
            if self.signals:
                await dispatcher.signal(command)
                return Sent(self, command.chat, command.id)
            outcome = await dispatcher.update(command)
        outcome.raise_if_refused()
        return Sent(self, command.chat, command.id, outcome)


class Sent:
    """A command that Temporal has taken."""

    def __init__(self, sender: Sender, chat_id: str, command_id: str, outcome: Outcome | None = None) -> None:
        self._sender, self._outcome = sender, outcome
        self.chat_id, self.id = chat_id, command_id

    @property
    def turn_id(self) -> str | None:
        """The turn that the command made or was about, once its outcome is known."""
        return self._outcome.turn if self._outcome else None

    async def outcome(self) -> Outcome:
        """Wait for a worker to apply or refuse it."""
        store, seconds = self._sender.backend.store, self._sender.backend.settings.timeout
        if self._outcome:
            return self._outcome
        watcher, looks = ChatWatcher(self._sender.backend, self.chat_id), itertools.count(1)
        try:
            async with asyncio.timeout(seconds):
                with store.wakeups.watch(outcome_topic(self.chat_id)) as watch:
                    while not (
                        found := await store.read(commands.outcome_of, self._sender.actor, self.chat_id, self.id)
                    ):
                        # A refusal leaves the chat as it was, so only its own wake-up tells of it.
                        if not await watch.woken(RECHECK_SECONDS) and next(looks) % _REVIVE_SECONDS == 0:
                            await watcher.revive()
        except TimeoutError:
            raise Unavailable(
                f"No worker admitted the command {self.id!r} within {seconds:g} seconds. "
                "If it was sent, it waits in Temporal: check that a worker runs."
            ) from None
        self._outcome = found
        return found
