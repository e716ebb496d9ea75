"""Finds what changed though no wake-up told of it, as behind a pooler.

For all of a process's watches it takes one statement for each kind of topic.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from functools import cache

from sqlalchemy import ColumnElement, bindparam, exists, func, literal_column, or_, select

from turnkeep.core.catalog import WORKER_SILENCE
from turnkeep.core.records import AuditEvent, as_json
from turnkeep.store import topics
from turnkeep.store.json_table import entries
from turnkeep.store.paging import Query
from turnkeep.store.tables import access_stamps, audit, chats, chunks, list_rows, list_stamps, requests, tokens, workers
from turnkeep.store.transaction import Tx, runs_on_loop

ACCESS_STAMP = select(access_stamps.c.stamp).where(access_stamps.c.tenant_id == chats.c.tenant_id).scalar_subquery()
"""For a statement on `chats`."""
_LAST_POSITION = (
    select(func.max(chunks.c.position))
    .where(chunks.c.chat_id == chats.c.id, chunks.c.number == chats.c.current)
    .scalar_subquery()
)


IS_UNEXPIRED = or_(tokens.c.expires_at.is_(None), tokens.c.expires_at > bindparam("now"))
"""For a statement on `tokens`."""
IS_OPEN: ColumnElement[bool] = literal_column("requests.state = 'open'")
"""In the words of its index, which a prepared statement could not use if the state were a parameter."""
# The sum tells one request from another that took its place, and stays within 64 bits.
_OF_OPEN_REQUESTS = func.count(), func.sum(requests.c.created_at % 10**9)

_Name = ColumnElement[str]


def last_record(tenant_id: _Name, event: AuditEvent) -> Query:
    records = select(audit.c.id).where(audit.c.tenant_id == tenant_id, audit.c.event == event)
    return records.order_by(audit.c.at.desc(), audit.c.id.desc()).limit(1)


def _of_chats(name: _Name) -> Query:
    columns = chats.c.id, chats.c.version, ACCESS_STAMP.label("access"), _LAST_POSITION.label("position")
    return select(*columns).where(chats.c.id.in_(select(name)))


def _of_access(name: _Name) -> Query:
    return select(access_stamps).where(access_stamps.c.tenant_id.in_(select(name)))


def _of_ended_tokens(name: _Name) -> Query:
    return select(name).where(~exists().where(tokens.c.id == name, IS_UNEXPIRED))


def _of_lists(name: _Name) -> Query:
    """A change leaves a row pending, until it is published and the list is stamped."""
    stamp = select(list_stamps.c.stamp).where(list_stamps.c.list_id == name)
    pending = select(func.sum(list_rows.c.pending)).where(list_rows.c.list_id == name, list_rows.c.pending.is_not(None))
    return select(name, stamp.scalar_subquery(), pending.scalar_subquery())


def _of_requests(name: _Name) -> Query:
    """An erased chat's requests stay open until they are purged, and a decided one stays on its decider's page."""
    figures = (select(each).where(requests.c.tenant_id == name, IS_OPEN) for each in _OF_OPEN_REQUESTS)
    return select(name, *(query.scalar_subquery() for query in (*figures, last_record(name, "erasure"))))


def _of_own_requests(name: _Name) -> Query:
    is_live = exists().where(chats.c.id == requests.c.chat_id, chats.c.status == "live")
    query = select(requests.c.put_to, *_OF_OPEN_REQUESTS).where(requests.c.put_to.in_(select(name)), IS_OPEN, is_live)
    return query.group_by(requests.c.put_to)


def _of_reads(name: _Name) -> Query:
    reads = audit.c.chat_id.in_(select(name)), audit.c.event == "conversation.view.private"
    return select(audit.c.chat_id, func.count()).where(*reads).group_by(audit.c.chat_id)


def _of_agents(name: _Name) -> Query:
    """Workers that offer the same agents count as one."""
    offer = workers.c.task_queue, workers.c.entries
    alive = ~workers.c.has_left, workers.c.seen_at + WORKER_SILENCE > bindparam("now")
    query = select(*offer).where(workers.c.task_queue.in_(select(name)), *alive)
    return query.group_by(*offer).order_by(func.max(workers.c.started_at))


_QUERIES: dict[str, Callable[[_Name], Query]] = {
    topics.ACCESS: _of_access,
    topics.TOKEN: _of_ended_tokens,
    topics.LIST: _of_lists,
    topics.REQUESTS: _of_requests,
    topics.OWN_REQUESTS: _of_own_requests,
    topics.READS: _of_reads,
    topics.AGENTS: _of_agents,
}
"""A topic's mark is the rows that begin with its name."""


@cache
def _statement(dialect: str, query: Callable[[_Name], Query]) -> Query:
    return query(entries(dialect).c.key)


@runs_on_loop
def marks(tx: Tx, watched: Collection[str]) -> dict[str, object]:
    """For each of the topics that has one: a value that changes whenever its watchers should look again."""
    named = defaultdict[str, dict[str, None]](dict)
    found: dict[str, object] = {}
    for topic in watched:
        kind, name = topics.split(topic)
        if kind in _QUERIES or kind in (topics.STATE, topics.TEXT):
            named[kind][name] = found[topic] = None
    if chat_ids := named.pop(topics.STATE, {}) | named.pop(topics.TEXT, {}):
        of_chats = tx.all(_statement(tx.dialect, _of_chats), entries=as_json(chat_ids))
        for chat_id, version, access, position in of_chats:
            found[topics.state_topic(chat_id)], found[topics.text_topic(chat_id)] = (version, access), position
    for kind, names in named.items():
        rows = defaultdict[str, list[object]](list)
        for row in tx.all(_statement(tx.dialect, _QUERIES[kind]), entries=as_json(names), now=tx.now):
            rows[f"{kind}:{row[0]}"].append(tuple(row))
        found.update(rows)
    return found
