"""Writes a running turn's events, journal and log to the store: the first text at once, the rest in batches."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from turnkeep.activities.batches import Batches, Stored
from turnkeep.core.catalog import Catalog
from turnkeep.core.journal import Call, Step
from turnkeep.core.refusals import Unavailable
from turnkeep.core.stream import Event
from turnkeep.services.turns import attempts
from turnkeep.services.turns.attempts import Claim, Progress
from turnkeep.store.database import Store

_RETRY_SECONDS = 0.5
_FIRST_TEXT_SECONDS = 0.001
"""Long enough to see that a reply came whole. The turn's end, or the flush before a tool, then stores it."""

Result = TypeVar("Result")


async def persistently(write: Callable[[], Awaitable[Result]]) -> Result:
    """Outlast a database that is down: giving up would mean running a finished step again."""
    while True:
        try:
            return await write()
        except Unavailable:
            await asyncio.sleep(_RETRY_SECONDS)


class StoreRecorder:
    def __init__(self, store: Store, claim: Claim, catalog: Catalog, batches: Batches) -> None:
        self._store, self._claim, self._catalog, self._batches = store, claim, catalog, batches
        self._loop = asyncio.get_running_loop()
        self._pending = Progress()
        self.events = list(claim.events)
        """All of the turn's, stored or not."""
        self._writing: asyncio.Task[None] | None = None
        self._first_write: asyncio.TimerHandle | None = None
        self._closed = False
        self._file_events: list[Event] = []
        self.has_spoken = asyncio.Event()
        self.broken: asyncio.Future[Exception] = self._loop.create_future()
        """Set when a write fails. The agent is never handed the error, since it might swallow it."""

    def emit(self, event: Event) -> None:
        if event.type == "file":
            self._file_events.append(event)
        else:
            self._add(event)

    def announce_files(self) -> None:
        """Call it just before `close`: their events are then stored with the turn's end, when they can be fetched."""
        self._closed = True
        for event in self._file_events:
            self._add(event)

    def _add(self, event: Event) -> None:
        events = self._pending.events
        if event.text and events and events[-1].type == event.type:
            events[-1].text += event.text
        else:
            self.events.append(event)
            event.offset = len(self.events)
            events.append(event)
        if event.text and not self.has_spoken.is_set():
            self.has_spoken.set()
            self._first_write = self._loop.call_later(_FIRST_TEXT_SECONDS, self._write_now)
        self._write_soon()

    def journal(self, key: str, step: Step) -> None:
        self._pending.steps[key] = step
        if self._first_write and step.kind == "reply":
            self._first_write.cancel()
        self._write_soon()

    def log(self, call: Call) -> None:
        self._pending.calls[call.key] = call
        self._write_soon()

    async def flush(self) -> None:
        for _ in range(2):  # the write under way may have begun before the latest entry
            self._write_now()
            if self._writing:
                await asyncio.shield(self._writing)
        if self.broken.done() or self._closed:
            await self._loop.create_future()

    async def hand_over(self, agent: str, message: str) -> str:
        try:
            return await persistently(
                lambda: self._store.write(attempts.hand_over, self._claim, agent, message, self._catalog)
            )
        except attempts.Superseded as lost:
            self._break(lost)
            return await asyncio.Future[str]()

    async def close(self) -> Progress:
        """Stop writing, and hand back what is not stored yet."""
        self._closed = True
        if self._writing:
            await self._writing
        return self._pending

    def abandon(self) -> None:
        self._closed = True
        if self._writing:
            self._writing.cancel()

    def _write_soon(self) -> None:
        self._batches.add(self._write_with)

    def _write_now(self) -> None:
        self._write_with(None)

    def _write_with(self, batch: Stored | None) -> tuple[Claim, Progress] | None:
        """Start storing what is pending. A shared batch is tried first, and tells which chats it stored."""
        if not self._pending or self._writing or self._closed or self.broken.done():
            return None
        progress, self._pending = self._pending, Progress()
        self._writing = self._loop.create_task(self._write(progress, batch))
        return self._claim, progress

    async def _write(self, progress: Progress, batch: Stored | None) -> None:
        try:
            if not (batch and self._claim.turn.chat_id in await asyncio.shield(batch)):
                await persistently(lambda: self._store.write(attempts.save_progress, self._claim, progress))
        except Exception as error:
            self._break(error)
        self._writing = None
        if self._pending:
            self._write_soon()

    def _break(self, error: Exception) -> None:
        if not self.broken.done():
            self.broken.set_result(error)
