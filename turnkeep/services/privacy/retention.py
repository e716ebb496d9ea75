"""Deleting what is past its period, a bounded batch at a time. Reads hide it from the moment it is too old.

Each batch takes the time from which to look, so that it does not walk again through what a hold keeps.
"""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Column, bindparam, delete, select, text, tuple_, update

from turnkeep.core.retention import Retention
from turnkeep.services.access.context import is_held
from turnkeep.services.chats import changing
from turnkeep.services.chats.changing import ChatChange
from turnkeep.services.privacy import purging
from turnkeep.services.turns import retries
from turnkeep.store import content, tables
from turnkeep.store.rows import TENANT
from turnkeep.store.tables import chats, chunks, follow_ups, holds, log, tenants, turns
from turnkeep.store.transaction import Row, Tx

BATCH_ROWS = 100

_WITH_A_PERIOD = select(tenants.c.id).where(
    tenants.c.retention.is_not(None) | tenants.c.log_retention.is_not(None),
    tenants.c.id.not_in(select(holds.c.target_id)),
)
# The share lock keeps a new hold, a longer period or an erasure from passing a batch.
_TENANT = select(*TENANT.columns).where(tenants.c.id == bindparam("id")).with_for_update(read=True)


class Deleted(Struct, frozen=True):
    rows: int
    resume_at: int | None
    """The age from which the next batch looks. None after the last batch."""


def tenants_to_sweep(tx: Tx) -> list[str]:
    return tx.scalars(_WITH_A_PERIOD)


def lock_tenant(tx: Tx, tenant_id: str) -> Retention:
    """Returns the retention of its chats that are under no hold."""
    [tenant] = tx.all(_TENANT, id=tenant_id)
    return Retention.of(TENANT.of(tenant), tx.now)


def follow_up(tx: Tx, chat_ids: Iterable[str]) -> None:
    """Note that a chat's workflow or key needs attention, so that a sweep which dies now forgets nothing."""
    tx.put(follow_ups, [{"chat_id": chat_id, "stamp": uuid.uuid4().hex} for chat_id in chat_ids], replace=("stamp",))


def _too_old(
    tx: Tx, tenant_id: str, age: Column[int], since: int, before: int, row_id: Column[Any], *where: Any
) -> Sequence[Row]:
    """The oldest rows that no hold keeps."""
    table = age.table
    query = select(age.label("age"), chats.c.id.label("chat_id"), row_id.label("row_id"))
    if table is not chats:
        query = query.select_from(table.join(chats, chats.c.id == table.c.chat_id))
    query = query.where(table.c.tenant_id == tenant_id, age >= since, age < before, chats.c.status != "erased")
    return tx.all(query.where(~is_held(), *where).order_by(age).limit(BATCH_ROWS)) if before else []


def _locked_chats(tx: Tx, rows: Sequence[Row]) -> Iterator[ChatChange]:
    for chat_id in sorted({row.chat_id for row in rows}):
        if (change := changing.load(tx, chat_id)) and change.chat.status != "erased":
            yield change


def _deleted(rows: Sequence[Row]) -> Deleted:
    return Deleted(len(rows), rows[-1].age if len(rows) == BATCH_ROWS else None)


def expire_turns(tx: Tx, tenant_id: str, since: int) -> Deleted:
    oldest = lock_tenant(tx, tenant_id).oldest
    rows = _too_old(tx, tenant_id, turns.c.created_at, since, oldest, turns.c.number)
    for change in _locked_chats(tx, rows):
        change.end_expired_turn()
        change.commit()
        chat = change.chat
        numbers = [row.row_id for row in rows if row.chat_id == chat.id]
        for table in content.lasting("turn"):
            tx.run(delete(table).where(table.c.chat_id == chat.id, table.c.number.in_(numbers)))
        for table in content.lasting("oldest_turn"):
            tx.run(delete(table).where(table.c.chat_id == chat.id, table.c[str(tables.OF_CHATS[table].age)] < oldest))
        if chat.status == "live":
            _drop_old_title_and_preview(tx, change)
            _expire_if_empty(tx, chat.id)
            follow_up(tx, [chat.id])
    return _deleted(rows)


def _drop_old_title_and_preview(tx: Tx, change: ChatChange) -> None:
    chat, retention = change.chat, change.state.retention
    title, preview = retention.title(chat), retention.preview(chat)
    source = chat.title_source if title else "opening"
    changing.save(tx, chat, replace(chat, title=title, title_source=source, preview=preview), has_other_writes=True)


def _expire_if_empty(tx: Tx, chat_id: str) -> None:
    if not tx.one(select(turns.c.number).filter_by(chat_id=chat_id).limit(1)):
        purging.withdraw(tx, chats.c.id == chat_id, status="expired")
        for table in content.lasting("chat"):
            tx.delete(table, chat_id=chat_id)


def expire_renames(tx: Tx, tenant_id: str, since: int) -> Deleted:
    """Other titles are as old as a turn, and go with it."""
    oldest = lock_tenant(tx, tenant_id).oldest
    rows = _too_old(tx, tenant_id, chats.c.title_at, since, oldest, chats.c.id, chats.c.title_source == "person")
    for change in _locked_chats(tx, rows):
        _drop_old_title_and_preview(tx, change)
    return _deleted(rows)


def expire_log(tx: Tx, tenant_id: str, since: int) -> Deleted:
    rows = _too_old(tx, tenant_id, log.c.turn_at, since, lock_tenant(tx, tenant_id).oldest_log, log.c.id)
    follow_up(tx, [change.chat.id for change in _locked_chats(tx, rows) if change.chat.status == "expired"])
    if rows:
        expired = log.c.id.in_([row.row_id for row in rows])
        of_those_turns = tuple_(chunks.c.chat_id, chunks.c.number).in_(
            select(log.c.chat_id, log.c.number).where(expired)
        )
        tx.run(update(chunks).where(of_those_turns, chunks.c.tool.is_not(None)).values(tool=None))
        tx.run(delete(log).where(expired))
    return _deleted(rows)


def expire_tool_parts(tx: Tx, tenant_id: str, since: int) -> Deleted:
    """They are looked for apart from the log, which a turn that was forked or imported does not have."""
    oldest = lock_tenant(tx, tenant_id).oldest_log
    has_tools = turns.c.tool_parts.is_not(None) | turns.c.stream_tools.is_not(None)
    rows = _too_old(tx, tenant_id, turns.c.created_at, since, oldest, turns.c.number, has_tools)
    for change in _locked_chats(tx, rows):
        numbers = [row.row_id for row in rows if row.chat_id == change.chat.id]
        these = turns.c.chat_id == change.chat.id, turns.c.number.in_(numbers)
        tx.run(update(turns).where(*these).values(tool_parts=None, carried_parts=None, stream_tools=None))
    return _deleted(rows)


def expire_journals(tx: Tx, tenant_id: str, since: int) -> Deleted:
    """Those that ended turns keep for a retry. A turn that runs or waits cannot do without its own."""
    oldest = lock_tenant(tx, tenant_id).oldest_log
    rows = _too_old(tx, tenant_id, turns.c.created_at, since, oldest, turns.c.number, text(tables.KEEPS_JOURNAL))
    for change in _locked_chats(tx, rows):
        for number in (row.row_id for row in rows if row.chat_id == change.chat.id):
            retries.drop_journal(tx, change.chat.id, number)
    return _deleted(rows)


def expire_tool_files(tx: Tx, tenant_id: str, since: int) -> Deleted:
    files = tables.files
    rows = _too_old(tx, tenant_id, files.c.log_at, since, lock_tenant(tx, tenant_id).oldest_log, files.c.id)
    if rows:
        tx.run(delete(files).where(files.c.id.in_([row.row_id for row in rows])))
    return _deleted(rows)
