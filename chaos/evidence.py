"""Everything that the checks look at, gathered once the faults are over."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from sqlalchemy import exists, func, select

from chaos import witness
from chaos.cluster import Cluster
from chaos.load import Ledger
from chaos.plan import PEOPLE, TENANT, Script
from turnkeep import Chats, Corrupt
from turnkeep.core.commands import Outcome
from turnkeep.core.stream import Event
from turnkeep.core.views import AuditRecord, ChatPage, ListRow, Page
from turnkeep.store import tables
from turnkeep.store.transaction import Tx

Item = TypeVar("Item")
_AT_ONCE = 8


@dataclass
class Story:
    """One chat: what was sent, and what is there."""

    script: Script
    page: ChatPage
    sharing: list[AuditRecord]
    streams: dict[str, list[Event]]


@dataclass
class Evidence:
    ledger: Ledger
    stories: list[Story]
    outcomes: dict[tuple[str, str], Outcome]
    deeds: list[witness.Deed]
    lists: dict[tuple[str, bool], list[ListRow]]
    """By person, and whether archived."""
    places: dict[str, tuple[bool, bool]]
    """For each place that is searched: whether it holds the marker, and whether it holds a fact that it should."""
    unfinished: list[str]


async def _each(call: Callable[[Any], Awaitable[Item]], items: Iterable[Any]) -> list[Item]:
    room = asyncio.Semaphore(_AT_ONCE)

    async def one(item: Any) -> Item:
        async with room:
            return await call(item)

    return await asyncio.gather(*map(one, items))


async def _all_rows(fetch: Callable[..., Awaitable[Page[Item]]], **filters: Any) -> list[Item]:
    pages = [await fetch(**filters)]
    while pages[-1].cursor:
        pages.append(await fetch(**filters, cursor=pages[-1].cursor))
    return [row for page in pages for row in page.rows]


async def _story(chats: Chats, script: Script, chat_id: str) -> Story:
    tenant = chats.tenant(TENANT)
    chat = tenant.as_person(script.owner).chat(chat_id)
    page, streams = await chat.read(limit=200), {}
    for turn in page.turns:
        try:
            streams[turn.id] = [event async for event in chat.turn(turn.id).stream()] if turn.ended_at else []
        except Corrupt:
            streams[turn.id] = []
    audit = await _all_rows(tenant.audit, chat=chat_id, limit=200)
    return Story(script, page, sorted((r for r in audit if r.event.endswith("shared")), key=lambda r: r.id), streams)


def _outcomes(tx: Tx) -> dict[tuple[str, str], Outcome]:
    rows = tx.all(select(tables.commands.c.chat_id, tables.commands.c.id, tables.commands.c.outcome))
    return {(chat_id, command_id): msgspec.json.decode(found, type=Outcome) for chat_id, command_id, found in rows}


def unfinished_in_store(tx: Tx) -> list[str]:
    journal, turns = tables.journal.c, tables.turns.c
    kept_for_a_retry = exists().where(
        turns.chat_id == journal.chat_id, turns.number == journal.number, turns.state == "failed"
    )
    left = {
        "turns that have not ended": (tables.turns, tables.turns.c.ended_at.is_(None)),
        "chats with open work": (tables.chats, tables.chats.c.current + tables.chats.c.queued > 0),
        "open requests": (tables.requests, tables.requests.c.state == "open"),
        "unpublished list rows": (tables.list_rows, tables.list_rows.c.pending.is_not(None)),
        "unread signals": (tables.inbox, True),
        "journal entries": (tables.journal, ~kept_for_a_retry),
    }
    counts = {what: tx.scalar(select(func.count()).select_from(table).where(c)) for what, (table, c) in left.items()}
    return [f"{count} {what}" for what, count in counts.items() if count]


async def unfinished(cluster: Cluster, chats: Chats) -> list[str]:
    temporal = chats.backend.temporal

    async def is_busy(workflow_id: str) -> bool:
        found = (await temporal.get_workflow_handle(workflow_id).describe()).raw_description
        is_open = not found.workflow_execution_info.HasField("close_time")
        return is_open and bool(found.pending_activities or found.HasField("pending_workflow_task"))

    query = f"ExecutionStatus = 'Running' AND TaskQueue = '{cluster.settings.task_queue}'"
    ids = [run.id async for run in temporal.list_workflows(query)]
    return [
        *await chats.backend.store.read(unfinished_in_store),
        *(f"{each} has a pending task" for each, busy in zip(ids, await _each(is_busy, ids), strict=True) if busy),
        *(f"worker {worker.pid} ended by itself" for worker in cluster.workers if worker.poll() is not None),
    ]


async def _places(cluster: Cluster, chats: Chats) -> dict[str, tuple[bool, bool]]:
    def search(pieces: Iterable[bytes], fact: str) -> tuple[bool, bool]:
        hits = [(witness.MARKER.encode() in piece, fact.encode() in piece) for piece in pieces]
        return any(marker for marker, _ in hits), any(known for _, known in hits)

    def every_row(tx: Tx) -> list[bytes]:
        return [repr(tuple(row)).encode() for table in tables.metadata.sorted_tables for row in tx.all(select(table))]

    async def history(run: Any) -> bytes:
        events = (await temporal.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()).events
        return b"".join(event.SerializeToString() for event in events)

    temporal, folder, postgres = chats.backend.temporal, cluster.folder, cluster.postgres
    histories = await _each(history, [run async for run in temporal.list_workflows()])
    return {
        "Temporal's histories": search(histories, "turnkeep-chat-"),
        "Temporal's files": search((path.read_bytes() for path in folder.glob("temporal.db*")), "turnkeep-chat-"),
        "the database's rows": search(await chats.backend.store.read(every_row), TENANT),
        "PostgreSQL's write-ahead log": search((path.read_bytes() for path in postgres.data.glob("pg_wal/0*")), TENANT),
        "PostgreSQL's log": search([postgres.log.read_bytes()], "database system"),
        "the workers' logs": search((path.read_bytes() for path in folder.glob("worker-*.log")), "Serving"),
    }


async def gather(
    cluster: Cluster, chats: Chats, scripts: list[Script], ledger: Ledger, settle_seconds: float = 45
) -> Evidence:
    """It first waits for the cluster to come to rest."""
    until, tenant = time.monotonic() + settle_seconds, chats.tenant(TENANT)
    while (left := await unfinished(cluster, chats)) and time.monotonic() < until:
        await asyncio.sleep(0.5)
    return Evidence(
        ledger=ledger,
        stories=await _each(lambda script: _story(chats, script, ledger.chat_ids[script.name]), scripts),
        outcomes=await chats.backend.store.read(_outcomes),
        deeds=witness.deeds(cluster.witness),
        lists={
            (person, archived): await _all_rows(tenant.as_person(person).list, archived=archived)
            for person in PEOPLE
            for archived in (False, True)
        },
        places=await _places(cluster, chats),
        unfinished=left,
    )
