"""The store and Temporal, opened together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from temporalio.client import Client

from turnkeep.services.turns.following import Followers
from turnkeep.settings import Settings
from turnkeep.store.database import Store, open_store
from turnkeep.tracing import Tracing
from turnkeep.transport.connection import connect
from turnkeep.transport.dispatcher import Dispatcher
from turnkeep.transport.ledger import Ledger
from turnkeep.transport.lists import ListFeed


class Backend:
    def __init__(self, settings: Settings, store: Store, temporal: Client) -> None:
        self.settings, self.store, self.temporal = settings, store, temporal
        self.tracing = Tracing(settings.tracing, settings.tracer_provider)
        self.dispatcher = Dispatcher(temporal, store, settings)
        self.followers = Followers(store)
        self.ledger = Ledger(temporal, store, settings.timeout)
        self.lists = ListFeed(temporal, store, settings)


@asynccontextmanager
async def open_backend(
    settings: Settings, beside: Client | None = None, *, lazy: bool = True
) -> AsyncIterator[Backend]:
    """With `lazy`, what needs the database alone works while Temporal is down. A worker cannot have that."""
    async with open_store(settings) as store:
        backend = Backend(settings, store, await connect(settings, store, beside, lazy=lazy))
        with store.guarded(backend.ledger.catch_up):
            yield backend
