"""Feeds list workflows from the outbox, and asks them for pages."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from weakref import WeakValueDictionary

from cachetools import LRUCache
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowQueryRejectedError
from temporalio.common import Priority, QueryRejectCondition
from temporalio.service import RPCError, RPCStatusCode

from turnkeep.core import wire
from turnkeep.core.listing import Change, Found, Place, Query, RowBatch
from turnkeep.core.refusals import Unavailable
from turnkeep.services.lists import outbox
from turnkeep.settings import Settings
from turnkeep.store.database import Store
from turnkeep.transport.connection import with_retries
from turnkeep.transport.runs import Runs

_TRIES = 5
_ASK_AGAIN = timedelta(seconds=2)
"""A recovery ends lists, and Temporal never answers a query that was waiting for one of those."""


class ListFeed:
    def __init__(self, temporal: Client, store: Store, settings: Settings) -> None:
        self._temporal, self._store, self._settings = temporal, store, settings
        self._rebuilding: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._recovered: LRUCache[str, str] = LRUCache(100_000)

    async def _send(self, list_id: str, batch: RowBatch) -> None:
        await with_retries(
            lambda: self._temporal.start_workflow(
                wire.CHAT_LIST,
                id=wire.list_workflow(list_id),
                task_queue=self._settings.task_queue,
                priority=Priority(wire.URGENT_PRIORITY),
                start_signal=wire.ROWS_SIGNAL,
                start_signal_args=[batch],
            ),
            self._settings.timeout,
        )

    async def _deliver(self, list_id: str, changes: Sequence[Change]) -> None:
        await self._send(list_id, RowBatch(list(changes)))
        await self._store.write(outbox.acknowledge, list_id, changes)

    async def publish(self, list_id: str, changes: Sequence[Change]) -> None:
        """Send a list its pending rows, of which these are the first."""
        while changes:
            await self._deliver(list_id, changes)
            if len(changes) < outbox.BATCH_ROWS:
                return
            await self._let_catch_up(list_id)
            changes = await self._store.read(outbox.pending_of, list_id)

    async def _let_catch_up(self, list_id: str) -> None:
        """Batches that pile up are applied in one workflow task, which could outlast Temporal's deadlock limit."""
        await self._ask(list_id, Query(1))

    async def _ask(self, list_id: str, query: Query) -> Found | None:
        return await with_retries(lambda: self._query(list_id, query), self._settings.timeout)

    async def publish_unasked(self, list_id: str, is_team: bool) -> None:
        """The sweep's job. A list call publishes its own rows first, so this only bounds that work."""
        changes = await self._store.read(outbox.pending_of, list_id)
        if not is_team:
            await self.publish(list_id, changes)
        while is_team and changes:  # a team has no workflow
            await self._store.write(outbox.acknowledge, list_id, changes)
            changes = await self._store.read(outbox.pending_of, list_id) if len(changes) == outbox.BATCH_ROWS else []

    async def rebuild(self, list_id: str) -> None:
        token, after = secrets.token_urlsafe(9), ""
        while True:
            changes = await self._store.read(outbox.all_of, list_id, after)
            is_last = len(changes) < outbox.BATCH_ROWS
            await self._send(list_id, RowBatch(changes, None if after else token, token if is_last else None))
            if is_last:
                return
            await self._let_catch_up(list_id)
            _, _, after, _ = changes[-1].row

    async def page(self, list_id: str, query: Query) -> list[Place]:
        """A list that is new, or was lost, is built from the store first."""
        if (recovery := self._store.recovery) and self._recovered.get(list_id) != recovery:  # ahead of the sweep
            await Runs(self._temporal, self._settings.timeout).end(wire.list_workflow(list_id), "Restored.")
            self._recovered[list_id] = recovery
        for _ in range(_TRIES):
            if found := await self._ask_whole(list_id, query):
                return found.places
            lock = self._rebuilding.setdefault(list_id, asyncio.Lock())
            is_first = not lock.locked()
            async with lock:  # of several calls, one rebuilds and the rest wait
                # It asks again, since another's rebuild may have ended while the first answer was on its way.
                if is_first and not await self._ask_whole(list_id, Query(1)):
                    await self.rebuild(list_id)
        raise Unavailable("The chat list could not be rebuilt. Try again.")

    async def _ask_whole(self, list_id: str, query: Query) -> Found | None:
        found = await self._ask(list_id, query)
        return found if found and found.whole else None

    async def _query(self, list_id: str, query: Query) -> Found | None:
        handle = self._temporal.get_workflow_handle(wire.list_workflow(list_id))
        try:
            found: Found | None = await handle.query(
                wire.PAGE_QUERY,
                query,
                result_type=Found,
                reject_condition=QueryRejectCondition.NOT_OPEN,
                rpc_timeout=_ASK_AGAIN if self._store.recovery else None,
            )
        except WorkflowQueryRejectedError as rejected:
            if rejected.status == WorkflowExecutionStatus.CONTINUED_AS_NEW:
                return await self._query(list_id, query)
            return None
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                return None
            raise
        return found

    async def discard(self, list_id: str) -> None:
        """For a removed person, or a team from format 1. The list's key is destroyed, so this only tidies up."""
        with suppress(RPCError, RuntimeError, TimeoutError):
            async with asyncio.timeout(self._settings.timeout):
                await self._temporal.get_workflow_handle(wire.list_workflow(list_id)).terminate()
