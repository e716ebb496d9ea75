"""One sweep, in bounded batches. It may be cut off anywhere, and several may run at once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from turnkeep.codecs.payloads import SealingCodec
from turnkeep.core import wire
from turnkeep.core.privacy import Swept
from turnkeep.core.refusals import TurnkeepError
from turnkeep.services.files import blobs, uploads
from turnkeep.services.lists import outbox
from turnkeep.services.privacy import cleanup, erasure, purging, retention, rotation
from turnkeep.services.search import index
from turnkeep.services.turns import unfolded, waits
from turnkeep.store import scrubbing
from turnkeep.store.transaction import Tx
from turnkeep.transport import watches
from turnkeep.transport.backend import Backend
from turnkeep.transport.eraser import Eraser
from turnkeep.transport.recovery import recover
from turnkeep.transport.runs import Runs

logger = logging.getLogger("turnkeep")

_PERIODS = {
    "turns": retention.expire_turns,
    "titles": retention.expire_renames,
    "log_entries": retention.expire_log,
    "tool_files": retention.expire_tool_files,
    "tool_parts": retention.expire_tool_parts,
    "journals": retention.expire_journals,
}


class Sweeper:
    def __init__(self, backend: Backend, progress: Callable[[Swept], object] | None = None) -> None:
        self._backend, self._store, self._dispatcher = backend, backend.store, backend.dispatcher
        self._runs = Runs(backend.temporal, backend.settings.timeout)
        self._done, self._progress = Swept(), progress

    async def run(self) -> Swept:
        """What needs the database alone comes first, so that it is done while Temporal is down too."""
        for tenant_id in await self._store.read(retention.tenants_to_sweep):
            await self._try(self._apply_periods(tenant_id))
        await self._try(self._backend.ledger.mend())
        await self._try(recover(self._backend))
        await self._each(rotation.unfinished, self._finish_rotation)
        await self._each(erasure.unfinished, self._finish_erasure)
        await self._each(cleanup.running, self._revive)
        await self._each(waits.chats_awaiting_workflows, self._watch_again)
        await self._each(cleanup.overdue, self._dispatcher.wake)
        await self._each(cleanup.with_unread_signals, self._dispatcher.wake)
        await self._each(cleanup.stale_reservations, self._drop_reservation)
        await self._each(cleanup.to_follow_up, self._follow_up)
        await self._each(cleanup.chats_with_old_payloads, self._drop_chat_payloads)
        await self._each(cleanup.lists_with_old_payloads, self._drop_list_payloads)
        await self._each(uploads.stale, self._drop_upload)
        await self._each(blobs.loose, partial(blobs.settle, self._store))
        await self._try(self._end_lists_of_removed_members())
        await self._each(outbox.lists_after, self._backend.lists.publish_unasked)
        await self._try(scrubbing.scrub(self._store))
        await self._try(self._index())
        await self._each(unfolded.chats_after, self._fold_streams)
        self._report()
        return self._done

    def _report(self) -> None:
        if self._progress:
            self._progress(replace(self._done))

    def _count(self, what: str, number: int = 1) -> None:
        setattr(self._done, what, getattr(self._done, what) + number)

    async def _apply_periods(self, tenant_id: str) -> None:
        for what, expire in _PERIODS.items():
            since: int | None = 0
            while since is not None:
                batch = await self._store.write(expire, tenant_id, since)
                since = batch.resume_at
                if batch.rows:
                    self._count(what, batch.rows)
                    self._report()

    async def _index(self) -> None:
        after: str | None = ""
        while after is not None:
            self._report()
            after = await index.build_batch(self._store, after)

    async def _fold_streams(self, chat_id: str) -> None:
        after: int | None = 0
        while after is not None:
            self._report()
            after = await self._store.write(unfolded.fold_batch, chat_id, after)

    async def _try(self, work: Awaitable[None]) -> bool:
        try:
            await work
        except TurnkeepError as error:
            if not self._done.postponed:
                logger.warning("The sweep left work for the next one. The first cause: %s", error)
            self._count("postponed")
            return False
        return True

    async def _each(
        self, find: Callable[[Tx, str], Sequence[Sequence[Any]]], see_to: Callable[..., Awaitable[None]]
    ) -> None:
        """One workflow that does not answer holds up no other. If none of a batch does, the rest can wait."""
        after = ""
        while rows := await self._store.read(find, after):
            answered = await asyncio.gather(*(self._try(see_to(*row)) for row in rows))
            self._report()
            if not any(answered):
                return
            after, *_ = rows[-1]

    async def _finish_rotation(self, holder_id: str) -> None:
        await rotation.finish(self._store, holder_id)
        self._count("rotations")

    async def _finish_erasure(self, erasure_id: str) -> None:
        await Eraser(self._backend, erasure_id).begin()
        self._count("erasures")

    async def _revive(self, chat_id: str) -> None:
        if not await self._runs.is_open(wire.chat_workflow(chat_id)):
            await self._dispatcher.revive(chat_id)
            self._count("revived")

    async def _watch_again(self, chat_id: str, task_queue: str | None) -> None:
        """A watch may have been terminated, or have ended after the backup that was restored."""
        for awaited in await self._store.read(waits.awaited_in, chat_id):
            await watches.watch(self._backend, awaited, task_queue or self._backend.settings.task_queue)

    async def _drop_reservation(self, chat_id: str) -> None:
        await self._dispatcher.wake(chat_id)  # its first turn may be waiting in Temporal as a signal
        await self._store.write(cleanup.drop_reservation, chat_id)

    async def _follow_up(self, chat_id: str, stamp: str, status: str) -> None:
        if status == "live":
            await self._dispatcher.wake(chat_id)  # it learns of the period, and of a queued turn that may begin
        else:
            await self._runs.end(wire.chat_workflow(chat_id), "Expired.")  # first: a replay would need the key
            if (chat := await self._store.write(cleanup.tombstone_if_empty, chat_id)) is None:
                return
            if chat.status == "erased":
                while await self._store.write(purging.purge_batch, [chat_id]):
                    pass
                self._count("chats")
        await self._store.write(cleanup.followed_up, chat_id, stamp)

    async def _drop_chat_payloads(self, chat_id: str, through: int) -> None:
        await self._dispatcher.wake(chat_id)  # once a command is admitted, no replay looks inside it
        self._count("payloads", await self._store.write(cleanup.drop_chat_payloads, chat_id, through))

    async def _drop_upload(self, file_id: str, chat_id: str | None) -> None:
        if chat_id:
            await self._dispatcher.wake(chat_id)  # the message that names it may be waiting in Temporal as a signal
        self._count("uploads", await self._store.write(uploads.drop_if_stale, file_id))

    async def _drop_list_payloads(self, list_id: str, before: int) -> None:
        workflow_id = wire.list_workflow(list_id)
        if await self._store.read(cleanup.destroyed_among, [list_id]):
            return
        codec = SealingCodec(self._store, workflow_id)
        in_use = {await codec.reference_in(payload) or "" for payload in await self._runs.inputs(workflow_id)}
        self._count("payloads", await self._store.write(cleanup.drop_list_payloads, list_id, before, in_use))

    async def _end_lists_of_removed_members(self) -> None:
        """Asked of Temporal, because a late batch of rows can start such a list again."""
        query = f"WorkflowType = '{wire.CHAT_LIST}' AND ExecutionStatus = 'Running'"
        async for page in self._runs.pages(query):
            list_ids = [run.id.removeprefix(wire.LIST_PREFIX) for run in page]
            for list_id in await self._store.read(cleanup.destroyed_among, list_ids) if list_ids else ():
                await self._runs.end(wire.list_workflow(list_id), "Removed.")
                self._count("lists")
