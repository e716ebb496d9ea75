"""One turn: its stream, its result, and stopping, rating or deleting it."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from turnkeep.client.deleting import delete_turn
from turnkeep.client.sender import ChatWatcher, Sender, Sent
from turnkeep.core import access, limits
from turnkeep.core.commands import Rate, Stop
from turnkeep.core.privacy import Receipt
from turnkeep.core.ratings import Thumb
from turnkeep.core.refusals import Invalid
from turnkeep.core.stream import ENDED, Event
from turnkeep.core.views import TurnFacts, TurnResult
from turnkeep.services.chats import reading
from turnkeep.services.chats.reading import Reader
from turnkeep.store.topics import state_topic, text_topic


def _check_offset(offset: int) -> None:
    if not 0 <= limits.whole("offset", offset) < 2**31:
        raise Invalid("The offset must be 0, or the offset of an event of this turn.")


class Turn:
    def __init__(
        self, sender: Sender, reader: Reader, turn_id: str, sent: Sent | None = None, *, is_audited: bool = False
    ) -> None:
        self._sender, self._reader, self._store = sender, reader, sender.backend.store
        self.id, self.chat_id = limits.name("turn ID", turn_id), reader.chat_id
        self.sent = sent
        """The command that sent it, if this handle came from a send."""
        self._is_audited = is_audited
        """The send was recorded as a read of the answer. Access is still checked at every read."""
        self._watcher = ChatWatcher(sender.backend, self.chat_id)

    def __repr__(self) -> str:
        return f"Turn(id={self.id!r}, chat_id={self.chat_id!r})"

    async def _admitted(self) -> None:
        if self.sent:
            (await self.sent.outcome()).raise_if_refused()
            self.id = self.sent.turn_id or self.id  # a signal's message may have answered the turn that waited

    async def _audit(self, what: str) -> None:
        await self._admitted()
        if not self._is_audited:
            await self._store.write(reading.authorize_turn, self._reader, what, self.id)

    async def stream(self, offset: int = 0) -> AsyncIterator[Event]:
        """The turn's events after an offset, through any waits, up to `end`."""
        _check_offset(offset)
        await self._audit("stream")
        async with aclosing(self._events(offset)) as events:
            async for event in events:
                yield event

    async def open_stream(self, offset: int = 0) -> AsyncGenerator[Event]:
        """As `stream`, but a refusal is raised here, with no wait for the first event."""
        await self._open(offset)
        return self._events(offset)

    async def open_batches(self) -> AsyncGenerator[list[Event]]:
        """The same events in lists. The first has all there are so far, and may be empty."""
        await self._open(0)
        return self._batches(0)

    async def _open(self, offset: int) -> None:
        _check_offset(offset)
        await self._audit("stream")
        if self._is_audited:
            await self._store.read(reading.turn_facts, self._reader, self.id, access.READ)

    async def _events(self, offset: int) -> AsyncGenerator[Event]:
        async with aclosing(self._batches(offset)) as batches:
            async for events in batches:
                for event in events:
                    yield event

    async def _batches(self, offset: int) -> AsyncGenerator[list[Event]]:
        text, state, followers = text_topic(self.chat_id), state_topic(self.chat_id), self._sender.backend.followers
        with self._store.wakeups.watch(text, state) as watch:
            events, permit = await self._store.read(reading.events, self._reader, self.id, offset)
            yield events
            while not (events and events[-1].type == "end"):
                offset = events[-1].offset if events else offset
                if permit:
                    watch.seen = {text: offset or None, state: permit.state_mark} | watch.seen
                # Before the first event, the turn's claim has most likely made the permit lapse.
                may_share = await self._watcher.changed(watch) == {text} and offset > 0
                if permit and may_share and (more := await followers.events_after(permit, offset)) is not None:
                    events = more
                else:
                    events, permit = await self._store.read(reading.events, self._reader, self.id, offset)
                if events:
                    yield events

    async def result(self) -> TurnResult:
        """Wait, however long, until the turn is done, has failed or is stopped."""
        await self._audit("result")
        with self._store.wakeups.watch(state_topic(self.chat_id)) as watch:
            while not (result := await self._store.read(reading.result, self._reader, self.id)):
                await self._watcher.changed(watch)
        return result

    async def facts(self) -> TurnFacts:
        await self._admitted()
        return await self._store.read(reading.turn_facts, self._reader, self.id)

    async def settled(self) -> TurnFacts:
        """Wait until the turn has ended or waits for someone. It needs no content permission."""
        with self._store.wakeups.watch(state_topic(self.chat_id)) as watch:
            while (facts := await self.facts()).state not in (*ENDED, "waiting"):
                await self._watcher.changed(watch)
        return facts

    async def stop(self) -> Sent:
        return await self._sender.send(Stop, self.chat_id, turn=self.id)

    async def rate(self, rating: Thumb | None, *, comment: str | None = None) -> Sent:
        """Replace this caller's rating of the answer, and their comment. None takes both back."""
        return await self._sender.send(Rate, self.chat_id, turn=self.id, rating=rating, comment=comment)

    async def delete(self) -> Receipt:
        """Erase it with all that came of it, also in forks. A chat goes with its last turn."""
        await self._admitted()
        return await delete_turn(self._sender, self.chat_id, self.id)
