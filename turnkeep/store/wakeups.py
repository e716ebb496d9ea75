"""Tells readers and running turns, in any process, that a chat changed. A wake-up is a hint: the store is the truth."""

import asyncio
import sqlite3
import time
import uuid
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress

from sqlalchemy import Engine, bindparam, delete, func, insert, select

from turnkeep.store import tables
from turnkeep.store.topics import TEXT
from turnkeep.store.transaction import Tx

RECHECK_SECONDS = 1.0
"""How late a change may be noticed, should its wake-up be lost."""

_CHANNEL, _TEXT_CHANNEL = "turnkeep", "turnkeep_text"
"""Most wake-ups are for text, which only a process with readers listens to."""
_POLL_SECONDS, _LONE_POLL_SECONDS = 0.001, 0.01
_COMPANY_SECONDS = 30
"""SQLite is polled at the slower pace once no other process has written for this long, as with a lone worker."""
_KEPT_ROWS = 5000
_NOTIFY = select(func.pg_notify(bindparam("channel"), bindparam("note")))
_APPEND = (
    insert(tables.wakeups).values(origin=bindparam("origin"), topic=bindparam("topic")).returning(tables.wakeups.c.id)
)
_NEWER = "SELECT id, origin, topic FROM wakeups WHERE id > ?"
_PRUNE = delete(tables.wakeups).where(tables.wakeups.c.id < bindparam("oldest"))

Marks = Callable[[Collection[str]], Awaitable[Mapping[str, object]]]


def _channel_of(topic: str) -> str:
    return _TEXT_CHANNEL if topic.startswith(TEXT) else _CHANNEL


class Watch:
    def __init__(self) -> None:
        self._woken = asyncio.Event()
        self._topics: set[str] = set()
        self.seen: dict[str, object] = {}
        """Each topic's mark as its owner knows it. An owner who sets it is spared a wake-up by the backstop."""

    def wake(self, *topics: str) -> None:
        self._topics.update(topics)
        self._woken.set()

    def compare(self, topic: str, mark: object) -> None:
        """With no mark to compare it is woken too: the topic may have changed since its owner read."""
        if self.seen.get(topic, ()) != mark:
            self.seen[topic] = mark
            self.wake(topic)

    async def woken(self, seconds: float | None = None) -> set[str]:
        """The topics of the wake-ups since the last call. It waits this long for the first.

        Only a topic that `backstop.py` knows can be waited for without end.
        """
        timer = seconds is not None and asyncio.get_running_loop().call_later(seconds, self.wake)
        try:
            await self._woken.wait()
        finally:
            if timer:
                timer.cancel()
        self._woken.clear()
        topics, self._topics = self._topics, set()
        return topics


class Wakeups:
    def __init__(self, engine: Engine, marks: Marks) -> None:
        self._marks = marks
        self._url, self._dialect, self._origin = engine.url, engine.dialect, uuid.uuid4().hex[:12]
        self._watches: dict[str, set[Watch]] = {}
        self._background_topics: set[str] = set()
        self._just_woken: set[str] = set()
        self._watched = asyncio.Event()
        self._listeners: dict[str, asyncio.Task[None]] = {}
        self._is_closed = False

    @contextmanager
    def watch(self, *topics: str, in_background: bool = False) -> Iterator[Watch]:
        """Enter this before reading, so that no change falls in between.

        A watch `in_background` does not keep SQLite polled, so it may notice another process's write a second late.
        """
        self._background_topics.update(topics if in_background else ())
        if not self._is_closed:
            self._start_listening(topics)
        watch = Watch()
        for topic in topics:
            self._watches.setdefault(topic, set()).add(watch)
        self._watched.set()
        try:
            yield watch
        finally:
            for topic in topics:
                self._watches[topic].discard(watch)
                if not self._watches[topic]:
                    del self._watches[topic]

    def _start_listening(self, topics: Iterable[str]) -> None:
        is_sqlite = self._url.drivername == "sqlite"
        if not self._listeners:
            self._listeners["backstop"] = asyncio.create_task(self._keep_comparing())
        for channel in {_CHANNEL if is_sqlite else _channel_of(topic) for topic in topics} - self._listeners.keys():
            self._listeners[channel] = asyncio.create_task(self._poll() if is_sqlite else self._listen(channel))

    def wake(self, topics: Iterable[str]) -> None:
        for topic in topics:
            for watch in self._watches.get(topic, ()):
                self._just_woken.add(topic)
                watch.seen.pop(topic, None)  # its owner may read a change that is undone before the next comparison
                watch.wake(topic)

    def announce(self, tx: Tx) -> None:
        """Tell other processes, once this transaction commits."""
        by_channel: dict[str, list[str]] = {}
        for topic in tx.topics:
            by_channel.setdefault(_CHANNEL if tx.dialect == "sqlite" else _channel_of(topic), []).append(topic)
        for channel, topics in by_channel.items():
            for start in range(0, len(topics), 100):  # NOTIFY takes under 8,000 bytes
                note = " ".join(topics[start : start + 100])
                if tx.dialect != "sqlite":
                    # A transaction that notifies holds a lock on the whole server until its commit is on disk.
                    tx.after_commit.append((_NOTIFY, [{"channel": channel, "note": f"{self._origin} {note}"}]))
                elif (newest := tx.scalar(_APPEND, origin=self._origin, topic=note)) % 500 == 0:
                    tx.defer(_PRUNE, oldest=newest - _KEPT_ROWS)

    async def close(self) -> None:
        self._is_closed = True
        for listener in self._listeners.values():
            while listener.cancel():  # cancelled once, psycopg waits for the server to agree
                await asyncio.wait([listener], timeout=0.1)
        self.wake(list(self._watches))  # their next read says that the store is closed

    async def _keep_comparing(self) -> None:
        while True:
            self._just_woken.clear()
            await asyncio.sleep(RECHECK_SECONDS)
            if quiet := self._watches.keys() - self._background_topics - self._just_woken:
                try:
                    marks = await self._marks(quiet)
                except Exception:
                    self.wake(quiet)  # each watcher meets the error in its own read
                    continue
                for topic in quiet & marks.keys():
                    for watch in self._watches.get(topic, ()):
                        watch.compare(topic, marks[topic])

    async def _poll(self) -> None:
        # On the event loop: in WAL mode this read never waits, and it takes microseconds.
        with closing(sqlite3.connect(str(self._url.database), timeout=0, isolation_level=None)) as connection:
            seen, alone_at = None, 0.0
            while await self._watched.wait():
                with suppress(sqlite3.OperationalError):
                    if seen is None:
                        [(seen,)] = connection.execute("SELECT coalesce(max(id), 0) FROM wakeups").fetchall()
                        self.wake(list(self._watches))
                    for row_id, origin, topics in connection.execute(_NEWER, (seen,)).fetchall():
                        seen = row_id
                        if origin != self._origin:
                            self.wake(topics.split())
                            alone_at = time.monotonic() + _COMPANY_SECONDS
                await asyncio.sleep(_POLL_SECONDS if time.monotonic() < alone_at else _LONE_POLL_SECONDS)
                if self._watches.keys() <= self._background_topics:
                    self._watched.clear()

    async def _listen(self, channel: str) -> None:
        import psycopg

        _, options = self._dialect.create_connect_args(self._url)  # libpq would read the URL's text differently
        while True:
            with suppress(psycopg.DatabaseError):  # not outages alone: a standby refuses LISTEN
                async with await psycopg.AsyncConnection.connect(**options, autocommit=True) as connection:
                    await connection.execute(f"LISTEN {channel}")
                    self.wake(list(self._watches))
                    async for notice in connection.notifies():
                        origin, *topics = notice.payload.split() or [""]
                        if origin != self._origin:
                            self.wake(topics)
            await asyncio.sleep(RECHECK_SECONDS)
