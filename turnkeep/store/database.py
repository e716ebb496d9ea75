"""Runs service functions in transactions: on the event loop if they are marked so, and otherwise in threads."""

import asyncio
import re
import sqlite3
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, Concatenate, Literal, ParamSpec, TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError

from turnkeep.codecs.envelope import Key
from turnkeep.codecs.keyring import Keyring
from turnkeep.codecs.root import LocalRootKey
from turnkeep.core.refusals import Misconfigured, Unavailable
from turnkeep.core.wire import SYSTEM_KEY
from turnkeep.settings import Settings
from turnkeep.store import backstop, payloads, schema, stamps, subject_folding
from turnkeep.store.clock import DatabaseClock
from turnkeep.store.engine import make_engine, parse_url
from turnkeep.store.guard import Guard
from turnkeep.store.objects import Objects
from turnkeep.store.pool import CONNECTIONS
from turnkeep.store.sqlite import SqliteOnLoop
from turnkeep.store.transaction import ON_LOOP, OPTIMISTIC, Tx
from turnkeep.store.wakeups import Wakeups

if TYPE_CHECKING:
    from turnkeep.store.postgres_on_loop import PostgresOnLoop

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_Mode = Literal["read", "write", "optimistic"]

_TRIES = 4
_NOT_GRANTED = "42501"
_UNDEFINED = ("42703", "42P01")
"""No such column, and no such table."""
_UNDEFINED_ON_SQLITE = re.compile(r"no such (column|table)|table \w+ has no column")
_CONFLICTS = ("40P01", "23502", "23505")
"""A deadlock, a guard that set NULL because its row had changed, and a unique key that another writer took."""


def _sqlstate(error: DBAPIError) -> str | None:
    return getattr(error.orig, "sqlstate", None)


def _raise_if_outdated(error: BaseException | None) -> None:
    """As when an earlier release's backup is restored under this process. Work then waits for the migration."""
    if getattr(error, "sqlstate", None) in _UNDEFINED or _UNDEFINED_ON_SQLITE.match(str(error)):
        raise Unavailable(f"{schema.OUTDATED} The cause: {str(error).splitlines()[0]}") from None


@contextmanager
def _reaching_the_database() -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise Unavailable("The database is busy: another write has held it for too long.") from None
    except sqlite3.OperationalError as error:
        _raise_if_outdated(error)
        raise Unavailable(f"The database is out of reach: {error}") from None
    except DBAPIError as error:
        _raise_if_outdated(error.orig)
        if error.connection_invalidated or isinstance(error, OperationalError | InterfaceError):
            raise Unavailable(f"The database is out of reach: {schema.cause(error)}") from None
        if _sqlstate(error) == _NOT_GRANTED:
            raise Misconfigured(f"Grant the database's user access to turnkeep: {schema.cause(error)}") from None
        raise


def _begin_using(tx: Tx) -> None:
    if tx.create_key(SYSTEM_KEY, "system", None, None):
        stamps.accept(tx)


class Store:
    def __init__(self, settings: Settings) -> None:
        url, root = parse_url(settings.database_url), settings.root()
        self.keyring = Keyring(root)
        self.objects = Objects(settings.files_url, settings.timeout) if settings.files_url else None
        self.engine = make_engine(url, timeout=settings.timeout)
        self.wakeups = Wakeups(self.engine, lambda topics: self.read(backstop.marks, topics))
        self._database_clock = DatabaseClock()
        self._clock, self._loop = settings.clock or self._database_clock, asyncio.get_running_loop()
        self._guard = Guard(self._check_for_restore)
        self._catch_ups: list[Callable[[], Awaitable[None]]] = []
        self.recovery: str | None = None
        """As of the last check: set while workflows may know of a later database than this one."""
        self._timeout = settings.timeout
        self._readers = ThreadPoolExecutor(CONNECTIONS, "turnkeep-store")
        is_sqlite = url.drivername == "sqlite"
        self._writers = ThreadPoolExecutor(1, "turnkeep-writer") if is_sqlite else self._readers
        self._may_use_loop = isinstance(root, LocalRootKey)  # a key service could block the loop
        self._sqlite: SqliteOnLoop | None = None
        self._postgres: PostgresOnLoop | None = None
        self._tx_class = self._async_tx_class = Tx
        if not is_sqlite:
            from turnkeep.store.postgres import PostgresTx
            from turnkeep.store.postgres_on_loop import OnLoopTx

            self._tx_class, self._async_tx_class = PostgresTx, OnLoopTx
        self._is_closed = False

    async def read(
        self, work: Callable[Concatenate[Tx, Arguments], Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Run `work`, which changes nothing. Each of its statements sees what was committed before it."""
        await self._unless_restored()
        with _reaching_the_database():
            if self._sqlite and work in ON_LOOP:
                return self._sqlite.read(lambda tx: work(tx, *args, **kwargs))
            return await self._run_alone(lambda tx: work(tx, *args, **kwargs), "read", on_loop=work in ON_LOOP)

    async def write(
        self, work: Callable[Concatenate[Tx, Arguments], Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Run `work` in one durable transaction. If it raises, nothing is changed. It may be run again."""

        def call(tx: Tx) -> Result:
            return work(tx, *args, **kwargs)

        await self._unless_restored()
        with _reaching_the_database():
            if not self._sqlite:
                is_optimistic = work in OPTIMISTIC and self._tx_class is not Tx  # SQLite has one writer at a time
                return await self._run_alone(call, "optimistic" if is_optimistic else "write", on_loop=work in ON_LOOP)
            async with asyncio.timeout(self._timeout) as deadline:
                if work in ON_LOOP:
                    return await self._sqlite.write(call)
                async with self._sqlite.write_lock:
                    deadline.reschedule(None)  # the wait for its turn is bounded, not the work
                    return await self._run_alone(call, "write", on_loop=False)

    def _new_tx(self, connection: Connection) -> Tx:
        kind = self._async_tx_class if connection.dialect.is_async else self._tx_class
        return kind(connection, self.keyring, int(self._clock() * 1e6))

    async def _run_alone(self, work: Callable[[Tx], Result], mode: _Mode, *, on_loop: bool) -> Result:
        """On a connection of its own. It is tried again after a conflict, a deadlock or a connection that was lost."""
        until, tries_left, committing = time.monotonic() + self._timeout, _TRIES, False

        def check_time() -> None:
            if time.monotonic() > until:
                raise Unavailable(f"The database is out of reach, or too busy: no answer in {self._timeout:g} seconds.")

        def transact(connection: Connection) -> Result:
            nonlocal committing
            tx = self._new_tx(connection)
            if mode == "read":
                return work(tx)
            if mode == "write":
                tx.begin()
            result = work(tx)
            self.wakeups.announce(tx)
            committing = True
            tx.commit()
            if tx.topics:
                self._loop.call_soon_threadsafe(self.wakeups.wake, tx.topics)
            return result

        def in_thread() -> Result:
            check_time()
            with self.engine.connect() as connection:
                return transact(connection)

        while not self._is_closed:
            try:
                if on_loop and self._postgres:
                    return await self._postgres.run(check_time, transact)
                return await self._loop.run_in_executor(self._readers if mode == "read" else self._writers, in_thread)
            except DBAPIError as error:
                if error.connection_invalidated:
                    self._guard.doubt()  # the next connection may be to a server that was restored
                is_conflict = _sqlstate(error) in _CONFLICTS
                was_undone = is_conflict or (error.connection_invalidated and not committing)
                if not (was_undone and (tries_left := tries_left - 1)):
                    raise
                mode, committing = "write" if mode == "optimistic" else mode, False
            await self._unless_restored()
        raise Misconfigured("This client is closed. Use it and its handles inside its `async with` block.")

    @contextmanager
    def guarded(self, catch_up: Callable[[], Awaitable[None]]) -> Iterator[None]:
        """Inside the block, a database that may have been restored is not used until `catch_up` has accepted it."""
        self._catch_ups.append(catch_up)
        self._guard.doubt()
        try:
            yield
        finally:
            self._catch_ups.remove(catch_up)

    async def _unless_restored(self) -> None:
        if self._catch_ups:
            await self._guard.passed()

    async def _check_for_restore(self) -> None:
        asked_at = time.monotonic()
        reading = await self.read(stamps.read)
        self._database_clock.correct(reading.now, asked_at)
        if reading.may_be_restored and self.engine.dialect.name == "sqlite":  # or a writer is renewing the stamp
            reading = await self.write(stamps.read)
        if reading.may_be_restored:
            self.keyring.forget()
            await self._catch_ups[0]()
            reading = await self.read(stamps.read)
        self.recovery = reading.recovery

    async def renew_stamp(self) -> None:
        if self.engine.dialect.name == "sqlite":
            await self.write(stamps.renew)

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
            await self.write(_begin_using)
        await self.key(SYSTEM_KEY)
        while await self.read(subject_folding.is_due):
            await self.write(subject_folding.fold_batch)
        if self._may_use_loop and not (self._sqlite or self._postgres):
            self._start_on_loop()

    def _start_on_loop(self) -> None:
        if self.engine.dialect.name == "sqlite":
            self._sqlite = SqliteOnLoop(self.engine, self._new_tx, self.wakeups)
        else:
            from turnkeep.store.postgres_on_loop import PostgresOnLoop

            self._postgres = PostgresOnLoop(self.engine.url, self._timeout)

    async def close(self) -> None:
        await self._guard.close()
        await self.wakeups.close()
        on_loop = self._sqlite or self._postgres
        self._sqlite, self._postgres, self._is_closed = None, None, True
        if on_loop:
            await on_loop.close()
        for threads in (self._writers, self._readers):
            await asyncio.to_thread(threads.shutdown)
        self.engine.dispose()


_open: dict[object, tuple[Store, int]] = {}


@asynccontextmanager
async def open_store(settings: Settings) -> AsyncIterator[Store]:
    """A worker and clients in one process share a store, and with it connections, keys and wake-ups."""
    alike = asyncio.get_running_loop(), settings.database_url, settings.files_url, settings.root_key, settings.clock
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
