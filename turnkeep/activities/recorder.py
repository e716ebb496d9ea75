"""Writes a running turn's events, journal and log to the store: the first text at once, the rest in batches."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from turnkeep.activities.batches import Share, Writers
from turnkeep.agents.providers.gathering import Release
from turnkeep.core.catalog import Catalog
from turnkeep.core.journal import Call, Step
from turnkeep.core.refusals import Unavailable
from turnkeep.core.stream import Event
from turnkeep.services.turns import attempts
from turnkeep.services.turns.attempts import Claim, Progress
from turnkeep.store.database import Store

_RETRY_SECONDS = 0.5

Result = TypeVar("Result")


async def persistently(write: Callable[[], Awaitable[Result]]) -> Result:
    """Outlast a database that is down: giving up would mean running a finished step again."""
    while True:
        try:
            return await write()
        except Unavailable:
            await asyncio.sleep(_RETRY_SECONDS)


class StoreRecorder:
    def __init__(self, store: Store, claim: Claim, catalog: Catalog, writers: Writers) -> None:
        self._store, self._claim, self._catalog, self._writers = store, claim, catalog, writers
        self._loop = asyncio.get_running_loop()
        self._pending = Progress()
        self.events = list(claim.events)
        """All of the turn's, stored or not."""
        self._not_writing = asyncio.Event()
        self._not_writing.set()
        self._writing_alone: asyncio.Task[None] | None = None
        self._has_reply = False
        self._closed = self._is_abandoned = False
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
            self._has_reply = False
            self._writers.at_once.add(self._first_text)
        self._write_soon()

    def journal(self, key: str, step: Step) -> None:
        self._pending.steps[key] = step
        self._has_reply |= step.kind == "reply"
        self._write_soon()

    def log(self, call: Call) -> None:
        self._pending.calls[call.key] = call
        self._write_soon()

    def before_write(self, release: Release) -> None:
        self._writers.on_the_beat.before_next(release)

    async def flush(self) -> None:
        await self._not_writing.wait()  # the write under way may have begun before the latest entry
        if self._pending:
            await self._writers.at_once.add(self._share).wait()
        await self._not_writing.wait()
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
        await self._not_writing.wait()
        return self._pending

    def abandon(self) -> None:
        self._closed = self._is_abandoned = True
        if self._writing_alone:
            self._writing_alone.cancel()

    def _write_soon(self) -> None:
        self._writers.on_the_beat.add(self._share)

    def _first_text(self) -> Share | None:
        """A reply that came whole is left to the turn's end, or to the flush before its tool."""
        return None if self._has_reply else self._share()

    def _share(self) -> Share | None:
        if not (self._pending and self._not_writing.is_set()) or self._closed or self.broken.done():
            return None
        progress, self._pending = self._pending, Progress()
        self._not_writing.clear()
        return Share(self._claim, progress, partial(self._settle, progress))

    def _settle(self, progress: Progress, is_stored: bool) -> None:
        if is_stored or self._is_abandoned:
            self._end_write()
        else:
            self._writing_alone = self._loop.create_task(self._write_alone(progress))

    async def _write_alone(self, progress: Progress) -> None:
        try:
            await persistently(lambda: self._store.write(attempts.save_progress, self._claim, progress))
        except Exception as error:
            self._break(error)
        self._end_write()

    def _end_write(self) -> None:
        self._not_writing.set()
        if self._pending:
            self._write_soon()

    def _break(self, error: Exception) -> None:
        if not self.broken.done():
            self.broken.set_result(error)
