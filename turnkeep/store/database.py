"""Runs store functions in transactions: brief ones in their database's lane, and the rest in threads."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError

from turnkeep.codecs.envelope import Key
from turnkeep.codecs.keyring import Keyring
from turnkeep.codecs.root import LocalRootKey
from turnkeep.core.refusals import Misconfigured, Unavailable
from turnkeep.core.wire import SYSTEM_KEY
from turnkeep.settings import Settings
from turnkeep.store import folding, payloads, schema
from turnkeep.store.engine import CONNECTIONS, make_engine, parse_url
from turnkeep.store.postgres_lane import PostgresLane
from turnkeep.store.prepared import PreparedTx
from turnkeep.store.sqlite_lane import SqliteLane
from turnkeep.store.transaction import BRIEF, Tx
from turnkeep.store.wakeups import Wakeups

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_DEADLOCK, _NOT_GRANTED = "40P01", "42501"


def _sqlstate(error: DBAPIError) -> str | None:
    return getattr(error.orig, "sqlstate", None)


@contextmanager
def _reaching_the_database() -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise Unavailable("The database is busy: another write has held it for too long.") from None
    except sqlite3.OperationalError as error:
        raise Unavailable(f"The database is out of reach: {error}") from None
    except DBAPIError as error:
        if error.connection_invalidated or isinstance(error, OperationalError | InterfaceError):
            raise Unavailable(f"The database is out of reach: {schema.cause(error)}") from None
        if _sqlstate(error) == _NOT_GRANTED:
            raise Misconfigured(f"Grant the database's user access to turnkeep: {schema.cause(error)}") from None
        raise


class Store:
    def __init__(self, settings: Settings) -> None:
        url, root = parse_url(settings.database_url), settings.root()
        self.keyring = Keyring(root)
        self.engine = make_engine(url, timeout=settings.timeout)
        self.wakeups = Wakeups(self.engine)
        self._clock, self._loop = settings.clock, asyncio.get_running_loop()
        self._timeout = settings.timeout
        self._readers = ThreadPoolExecutor(CONNECTIONS, "turnkeep-store")
        is_sqlite = url.drivername == "sqlite"
        self._writers = ThreadPoolExecutor(1, "turnkeep-writer") if is_sqlite else self._readers
        self._may_be_brief = isinstance(root, LocalRootKey)  # a key service could block the loop
        self._lane: SqliteLane | PostgresLane | None = None
        self._is_closed = False

    async def read(
        self, work: Callable[Concatenate[Tx, Arguments], Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Run `work`, which changes nothing. Each of its statements sees what was committed before it."""
        with _reaching_the_database():
            if isinstance(self._lane, SqliteLane) and work in BRIEF:
                return self._lane.read(lambda tx: work(tx, *args, **kwargs))
            return await self._alone(lambda tx: work(tx, *args, **kwargs), writes=False, is_brief=work in BRIEF)

    async def write(
        self, work: Callable[Concatenate[Tx, Arguments], Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Run `work` in one durable transaction. If it raises, nothing is changed. It may be run again."""
        with _reaching_the_database():
            if not isinstance(self._lane, SqliteLane):
                return await self._alone(lambda tx: work(tx, *args, **kwargs), writes=True, is_brief=work in BRIEF)
            async with asyncio.timeout(self._timeout) as deadline:
                if work in BRIEF:
                    return await self._lane.write(lambda tx: work(tx, *args, **kwargs))
                async with self._lane.write_lock:
                    deadline.reschedule(None)  # the wait for its turn is bounded, not the work
                    return await self._alone(lambda tx: work(tx, *args, **kwargs), writes=True, is_brief=False)

    def _new_tx(self, connection: Connection, kind: type[Tx]) -> Tx:
        return kind(connection, self.keyring, int(self._clock() * 1e6))

    async def _alone(self, work: Callable[[Tx], Result], *, writes: bool, is_brief: bool) -> Result:
        """On a connection of its own."""
        if self._is_closed:
            raise Misconfigured("This client is closed. Use it and its handles inside its `async with` block.")
        attempt = partial(self._attempt, work, writes, time.monotonic() + self._timeout)
        if is_brief and isinstance(self._lane, PostgresLane):
            return await self._lane.run(partial(attempt, self._lane.engine, PreparedTx))
        return await self._loop.run_in_executor(self._writers if writes else self._readers, attempt, self.engine, Tx)

    def _attempt(
        self, work: Callable[[Tx], Result], writes: bool, until: float, engine: Engine, kind: type[Tx], tries: int = 3
    ) -> Result:
        if time.monotonic() > until:
            raise Unavailable(f"The database is out of reach, or too busy: no answer in {self._timeout:g} seconds.")
        committing = False
        try:
            with engine.connect() as connection:
                tx = self._new_tx(connection, kind)
                if not writes:
                    return work(tx)
                tx.control(connection.info["begin"])
                result = work(tx)
                self.wakeups.announce(tx)
                committing = True
                tx.control("COMMIT")
        except DBAPIError as error:
            if tries > 1 and (_sqlstate(error) == _DEADLOCK or (error.connection_invalidated and not committing)):
                return self._attempt(work, writes, until, engine, kind, tries - 1)
            raise
        if tx.topics:
            self._loop.call_soon_threadsafe(self.wakeups.wake, tx.topics)
        return result

    async def key(self, key_id: str) -> Key:
        return self.keyring.cached(key_id) or await self.read(Tx.key, key_id)

    async def put_payload(self, key_id: str, payload_id: str, sealed: bytes) -> None:
        await self.write(payloads.put, key_id, payload_id, sealed)

    async def get_payload(self, key_id: str, payload_id: str) -> bytes | None:
        return await self.read(payloads.get, key_id, payload_id)

    async def verify(self) -> None:
        """Raise `Misconfigured` unless the schema is current and the root key is this database's."""
        await self.read(schema.check)
        if not await self.read(Tx.key_record, SYSTEM_KEY):
            await self.write(Tx.create_key, SYSTEM_KEY, "system", None, None)
        await self.key(SYSTEM_KEY)
        while await self.read(folding.is_due):
            await self.write(folding.fold_batch)
        if self._may_be_brief and not self._lane:
            self._lane = self._new_lane()

    def _new_lane(self) -> SqliteLane | PostgresLane:
        if self.engine.dialect.name == "sqlite":
            return SqliteLane(self.engine, partial(self._new_tx, kind=PreparedTx), self.wakeups)
        return PostgresLane(self.engine.url, self._timeout)

    async def close(self) -> None:
        await self.wakeups.close()
        lane, self._lane, self._is_closed = self._lane, None, True
        if lane:
            await lane.close()
        for threads in (self._writers, self._readers):
            await asyncio.to_thread(threads.shutdown)
        self.engine.dispose()


_open: dict[object, tuple[Store, int]] = {}


@asynccontextmanager
async def open_store(settings: Settings) -> AsyncIterator[Store]:
    """A worker and clients in one process share a store, and with it connections, keys and wake-ups."""
    alike = asyncio.get_running_loop(), settings.database_url, settings.root_key, settings.clock
    store, users = _open.get(alike) or (Store(settings), 0)
    _open[alike] = store, users + 1
    try:
        await store.verify()
        yield store
    finally:
        _, users = _open.pop(alike)
        if users > 1:
            _open[alike] = store, users - 1
        else:
            await asyncio.shield(store.close())
