"""The agents that each task queue's workers offer.

Clients are shown those of the living workers. Messages are also accepted for an agent whose workers have lately gone,
and wait for one to come back.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy import bindparam, delete, select

from turnkeep.core import access, guests
from turnkeep.core.access import Caller
from turnkeep.core.catalog import WORKER_SILENCE, Catalog, Entry
from turnkeep.core.commands import Actor
from turnkeep.core.records import ChatRow, TurnRow, as_json
from turnkeep.services.access import members
from turnkeep.services.access.context import load_access
from turnkeep.store.tables import chats, workers
from turnkeep.store.transaction import Row, Tx

ANNOUNCE_SECONDS = 10
_AWAY, _LONGEST_AWAY = 3600 * 10**6, 24 * 3600 * 10**6
"""An agent is given up after an hour in which another worker ran without it, or else after a day."""

_OF_QUEUE = select(workers).where(workers.c.task_queue == bindparam("queue"))
_QUEUE_OF_CHAT = select(chats.c.task_queue).where(chats.c.id == bindparam("chat"))
_entries = msgspec.json.Decoder(list[Entry])


class Worker(NamedTuple):
    id: str
    task_queue: str
    entries: list[Entry]


def announce(tx: Tx, worker: Worker) -> None:
    own, rows = as_json(worker.entries), tx.all(_OF_QUEUE, queue=worker.task_queue)
    has_waited = any(row.id == worker.id and row.started_at < tx.now - _AWAY for row in rows)
    given_up_before = tx.now - (_AWAY if has_waited else _LONGEST_AWAY)
    for row in sorted(rows, key=lambda row: row.id):  # in order, since other workers delete them too
        if row.id != worker.id and not _is_alive(tx, row) and (row.seen_at < given_up_before or row.entries == own):
            tx.run(delete(workers).where(workers.c.id == row.id, workers.c.seen_at == row.seen_at))
    facts = {"id": worker.id, "task_queue": worker.task_queue, "started_at": tx.now, "seen_at": tx.now}
    tx.put(workers, [facts | {"has_left": False, "entries": own}], replace=("seen_at",))


def leave(tx: Tx, worker: Worker) -> None:
    tx.update(workers, {"has_left": True, "seen_at": tx.now}, id=worker.id)


def accepted(tx: Tx, worker: Worker) -> list[Entry]:
    """The agents for which this worker takes messages."""
    return _merged(_newest_first(tx, worker.task_queue), worker.entries)


def entries(tx: Tx, actor: Actor, task_queue: str) -> list[Entry]:
    """Those that allow the caller. With no living worker, they are the agents of the last one."""
    context = load_access(tx, actor).require(access.BROWSE)
    rows = _newest_first(tx, task_queue)
    catalog = Catalog(_merged([row for row in rows if _is_alive(tx, row)] or rows[:1]))
    return catalog.offered_to(members.with_teams(tx, context, catalog).caller)


class AgentNames:
    """Agents' names as one caller is shown them. It reads nothing but for a guest, in what others began."""

    def __init__(self, tx: Tx, caller: Caller) -> None:
        self._tx, self._caller = tx, caller
        self._offered: dict[str | None, Catalog] = {}
        self._queues: dict[str, str | None] = {}

    def of_chat(self, chat: ChatRow) -> str:
        is_known = not self._caller.is_guest or chat.owner_id == self._caller.id
        return chat.agent if is_known else self._if_offered(chat.agent, chat.task_queue)

    def of_turn(self, turn: TurnRow) -> str:
        if not self._caller.is_guest or turn.sender_id == self._caller.id:
            return turn.agent
        return self._if_offered(turn.agent, self._queue_of(turn.chat_id))

    def _queue_of(self, chat_id: str) -> str | None:
        if chat_id not in self._queues:
            self._queues[chat_id] = self._tx.scalar(_QUEUE_OF_CHAT, chat=chat_id)
        return self._queues[chat_id]

    def _if_offered(self, agent: str, task_queue: str | None) -> str:
        if task_queue not in self._offered:
            catalog = Catalog(_merged(_newest_first(self._tx, task_queue or "")))
            self._offered[task_queue] = Catalog(catalog.offered_to(members.in_teams(self._tx, self._caller)))
        return agent if self._offered[task_queue].find(agent) else guests.ANOTHER_AGENT


def abandoned_queues(tx: Tx) -> list[str]:
    """The task queues that have had workers, and have none now."""
    rows = tx.all(select(workers.c.task_queue, workers.c.seen_at, workers.c.has_left))
    return sorted({row.task_queue for row in rows} - {row.task_queue for row in rows if _is_alive(tx, row)})


def _is_alive(tx: Tx, row: Row) -> bool:
    return not row.has_left and row.seen_at > tx.now - WORKER_SILENCE


def _newest_first(tx: Tx, task_queue: str) -> list[Row]:
    def rank(row: Row) -> tuple[bool, int]:
        return (True, row.started_at) if _is_alive(tx, row) else (False, row.seen_at)

    return sorted(tx.all(_OF_QUEUE, queue=task_queue), key=rank, reverse=True)


def _merged(rows: Sequence[Row], more: Iterable[Entry] = ()) -> list[Entry]:
    """Where workers describe one agent differently, the first of them counts."""
    offered = [entry for text in dict.fromkeys(row.entries for row in rows) for entry in _entries.decode(text)]
    by_name: dict[str, Entry] = {}
    for entry in (*offered, *more):
        by_name.setdefault(entry.name.casefold(), entry)
    return list(by_name.values())
