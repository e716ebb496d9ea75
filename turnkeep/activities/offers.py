"""A worker's view of the agents on its task queue: its own, and those that other workers offer or lately did."""

import asyncio
import logging
import uuid
from contextlib import suppress

from turnkeep.core.access import Caller
from turnkeep.core.catalog import Catalog, Entry
from turnkeep.core.refusals import NotFound, TurnkeepError
from turnkeep.services.chats import catalogs
from turnkeep.store.database import Store

logger = logging.getLogger("turnkeep")

_LEAVE_SECONDS = 2


class MayBeNew(Exception):
    """The agent is unknown here, but a worker that has it may have just started."""


class _Remembered(Catalog):
    def unknown(self, name: str, caller: Caller | None = None) -> NotFound:
        raise MayBeNew


class Offers:
    def __init__(self, store: Store, task_queue: str, own: list[Entry]) -> None:
        self._store, self._worker = store, catalogs.Worker(str(uuid.uuid4()), task_queue, own)
        self.catalog = Catalog(own)
        self.remembered: Catalog = _Remembered(own)
        """The same, but it raises `MayBeNew` rather than refuse an agent."""

    async def announce(self) -> None:
        await self._store.write(catalogs.announce, self._worker)
        await self.refresh()

    async def refresh(self) -> Catalog:
        entries = await self._store.read(catalogs.accepted, self._worker)
        self.catalog, self.remembered = Catalog(entries), _Remembered(entries)
        return self.catalog

    async def is_offered(self, agent: str) -> bool:
        return bool(self.catalog.find(agent) or (await self.refresh()).find(agent))

    async def keep_announcing(self) -> None:
        """A worker's background job."""
        while True:
            await asyncio.sleep(catalogs.ANNOUNCE_SECONDS)
            try:
                await self.announce()
            except Exception as error:
                logger.warning("The worker's agents could not be announced this time: %s", type(error).__name__)

    async def leave(self) -> None:
        with suppress(TurnkeepError, TimeoutError):  # others then notice by its silence
            async with asyncio.timeout(_LEAVE_SECONDS):
                await self._store.write(catalogs.leave, self._worker)
