"""What follows the destruction of an erasure's keys: its rows are purged, and its runs deleted."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from temporalio.common import Priority, WorkflowIDConflictPolicy

from turnkeep.core import wire
from turnkeep.core.refusals import Misconfigured, Unavailable
from turnkeep.services.files import blobs
from turnkeep.services.privacy import erasure, purging
from turnkeep.store import scrubbing
from turnkeep.transport.backend import Backend
from turnkeep.transport.connection import with_retries
from turnkeep.transport.runs import Runs

_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 10


class Eraser:
    def __init__(self, backend: Backend, erasure_id: str) -> None:
        self._backend, self._store, self._id = backend, backend.store, erasure_id
        self._runs = Runs(backend.temporal, backend.settings.timeout)

    async def _batches(self) -> AsyncIterator[list[str]]:
        after = ""
        while chat_ids := await self._store.read(erasure.chats_left, self._id, after):
            yield chat_ids
            after = chat_ids[-1]

    async def begin(self) -> None:
        """Purge the rows here and now, and leave the runs to a workflow."""
        try:
            await self._backend.ledger.copy_soon()
            await self._purge()
            await self._delete_files()
        finally:
            with suppress(Unavailable, Misconfigured):  # a sweep tries again, and the receipt shows that runs are left
                await self._start_workflow()

    async def _purge(self) -> None:
        self._store.keyring.forget()
        async for chat_ids in self._batches():
            while await self._store.write(purging.purge_batch, chat_ids):
                pass
        await scrubbing.scrub(self._store)

    async def _delete_files(self) -> None:
        """Their keys are gone. If the object store is out of reach, a sweep deletes their pieces."""
        with suppress(Unavailable, Misconfigured):
            await blobs.settle_all(self._store)

    async def _start_workflow(self) -> None:
        await with_retries(
            lambda: self._backend.temporal.start_workflow(
                wire.ERASURE,
                self._id,
                id=wire.ERASURE_PREFIX + self._id,
                task_queue=self._backend.settings.task_queue,
                priority=Priority(wire.URGENT_PRIORITY),
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            ),
            self._backend.settings.timeout,
        )

    async def finish(self) -> None:
        """Return once Temporal has no run of any erased chat."""
        async for chat_ids in self._batches():  # first of all, since a run cannot be replayed without its key
            await asyncio.gather(*(self._runs.end(wire.chat_workflow(each), "Erased.") for each in chat_ids))
        await self._purge()
        await self._delete_files()
        pause = _FIRST_PAUSE
        while await self._delete_runs():
            await asyncio.sleep(pause)
            pause = min(1.5 * pause, _LONGEST_PAUSE)
        await self._backend.ledger.copy()
        await self._store.write(erasure.note_finished, self._id)

    async def _delete_runs(self) -> bool:
        some_left = False
        async for chat_ids in self._batches():
            had_runs = await asyncio.gather(*(self._runs.delete(wire.chat_workflow(each)) for each in chat_ids))
            if gone := [chat_id for chat_id, had in zip(chat_ids, had_runs, strict=True) if not had]:
                await self._store.write(erasure.note_runs_gone, gone)
            some_left = some_left or any(had_runs)
        return some_left
