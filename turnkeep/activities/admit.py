"""The local activity that admits a chat's commands, in order. It may run twice."""

import logging
from collections.abc import Awaitable, Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace
from temporalio import activity
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from turnkeep.activities.offers import MayBeNew, Offers
from turnkeep.codecs.keyring import KeyDestroyed
from turnkeep.core import limits, wire
from turnkeep.core.catalog import Catalog
from turnkeep.core.commands import AnyCommand, NewTurn, Outcome
from turnkeep.core.refusals import Corrupt, Invalid, Misconfigured, Refused, Unavailable, no_such_chat
from turnkeep.core.wire import Admitted, Delivery, Snapshot
from turnkeep.ops.metrics import count_command
from turnkeep.services.chats import commands, inbox
from turnkeep.services.turns import waits
from turnkeep.store.database import Store
from turnkeep.tracing import CONVERSATION_ID, Tracing
from turnkeep.transport.search_attributes import SearchAttributes

logger = logging.getLogger("turnkeep")

_ATTEMPTS_ON_A_FAULT = 5
_command = msgspec.json.Decoder(AnyCommand)
_deliveries = msgspec.json.Decoder(list[Delivery])

_Kept = dict[tuple[str, bytes], Outcome]
"""The outcomes of stored signals, by their kind and their JSON."""


def current_chat() -> str:
    return (activity.info().workflow_id or "").removeprefix(wire.CHAT_PREFIX)


def _parse(delivery: Delivery, sent: RawValue, chat_id: str) -> AnyCommand:
    if sent.payload.metadata.get("encoding") == wire.UNOPENED:
        raise Invalid("The message was not one command, sealed for this chat. Seal it with the client or /encode.")
    try:
        command: AnyCommand = _command.decode(sent.payload.data)
    except (ValueError, RecursionError):
        raise Invalid("The message is not a command that this worker knows. Check it against the schemas.") from None
    if (command.kind, command.chat) != (delivery.name, chat_id):
        raise Invalid("A command is sent under the name of its own kind, to the workflow of its own chat.")
    if delivery.by == "signal" and isinstance(command, NewTurn) and command.if_busy == "refuse":
        command = replace(command, if_busy="queue")  # its sender cannot be told
    return replace(command, id=limits.name("command ID", command.id))


class Admission:
    def __init__(self, store: Store, offers: Offers, attributes: SearchAttributes, tracing: Tracing) -> None:
        self._store, self._offers, self._attributes, self._tracing = store, offers, attributes, tracing

    @activity.defn(name=wire.ADMIT)
    async def admit(self, *args: RawValue) -> Admitted | None:
        """Takes the list of deliveries, then each one's payload."""
        if args[0].payload.metadata.get("encoding") == wire.UNOPENED:
            return None
        chat_id, deliveries = current_chat(), _deliveries.decode(args[0].payload.data)
        if len(deliveries) == 1 and deliveries[0].by == "update" and deliveries[0].name != wire.WAKE:
            with suppress(commands.SignalsComeFirst):  # the usual case needs no read of the inbox
                return await self._admit_all(chat_id, deliveries, args[1:], None)
        return await self._admit_all(chat_id, deliveries, args[1:], await self._empty_inbox(chat_id))

    async def _admit_all(
        self, chat_id: str, deliveries: Sequence[Delivery], payloads: Sequence[RawValue], kept: _Kept | None
    ) -> Admitted:
        """`kept` is None if the inbox has not been emptied."""
        outcomes, snapshot = [], None
        for delivery, sent in zip(deliveries, payloads, strict=True):
            known = kept.get((delivery.name, sent.payload.data)) if kept else None
            outcome, snapshot = (known, None) if known else await self._outcome(delivery, sent, chat_id, kept is None)
            outcomes.append(outcome)
            count_command(delivery.name, outcome)
        snapshot = snapshot or await self._store.read(commands.snapshot, chat_id)
        if snapshot.wait_until and any(delivery.name == wire.WAKE for delivery in deliveries):
            with suppress(KeyDestroyed, Corrupt):
                snapshot = await self._store.write(waits.end_if_overdue, chat_id)
        return Admitted(outcomes, snapshot, self._attributes.are_usable)

    async def _empty_inbox(self, chat_id: str) -> _Kept:
        """Admit the stored copies of signals first, so that one which Temporal lost still keeps its place."""
        outcomes: _Kept = {}
        is_full = True
        while is_full and (rows := await self._store.read(inbox.oldest, chat_id)):
            outcomes = {}  # of the last batch alone, to bound memory
            for _, kind, sent in rows:
                copy = RawValue(Payload(data=sent))
                outcomes[kind, sent] = (await self._outcome(Delivery(kind, "signal"), copy, chat_id))[0]
            await self._store.write(inbox.clear, chat_id, [row_id for row_id, _, _ in rows])
            is_full = len(rows) == inbox.BATCH_ROWS
        return outcomes

    async def _outcome(
        self, delivery: Delivery, sent: RawValue, chat_id: str, unless_inbox: bool = False
    ) -> tuple[Outcome, Snapshot | None]:
        def admit(command: AnyCommand, catalog: Catalog) -> Awaitable[tuple[Outcome, Snapshot]]:
            return self._store.write(commands.admit, command, sent.payload.data, catalog, unless_inbox=unless_inbox)

        if delivery.name == wire.WAKE:
            return Outcome("", "applied"), None
        try:
            command = _parse(delivery, sent, chat_id)
        except Refused as refusal:
            return Outcome.of("", refusal), None
        try:
            parent = command.traceparent if isinstance(command, NewTurn) else None
            with self._tracing.span(f"turnkeep admit {command.kind}", {CONVERSATION_ID: chat_id}, parent=parent):
                with suppress(MayBeNew):
                    return await admit(command, self._offers.remembered)
                return await admit(command, await self._offers.refresh())
        except KeyDestroyed:
            return Outcome.of(command.id, no_such_chat()), None
        except Corrupt as corrupt:
            return Outcome.of(command.id, Invalid(str(corrupt))), None
        except (Unavailable, Misconfigured, commands.SignalsComeFirst):
            raise
        except Exception as fault:
            # One command that cannot be applied must not block its chat for ever.
            if activity.info().attempt < _ATTEMPTS_ON_A_FAULT:
                raise
            logger.error("Command %s of chat %s was dropped: %s", command.id, chat_id, type(fault).__name__)
            return Outcome(
                command.id, "refused", "unavailable", "The worker could not apply this. Send it again."
            ), None
