"""Deleting what is past its period, a bounded batch at a time. Reads hide it from the moment it is too old.

Each batch takes the time from which to look, so that it does not walk again through what a hold keeps.
"""

import uuid
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct
from sqlalchemy import Column, bindparam, delete, select

from turnkeep.store import lifecycle, purging, tables, turns
from turnkeep.store.records import ChatRow, TenantRow
from turnkeep.store.standing import is_held, load_chat
from turnkeep.store.tables import chats, follow_ups, holds, log, summaries, tenants
from turnkeep.store.transaction import Row, Tx

BATCH_ROWS = 100

_WITH_A_PERIOD = select(tenants.c.id).where(
    tenants.c.retention.is_not(None) | tenants.c.log_retention.is_not(None),
    tenants.c.id.not_in(select(holds.c.target_id)),
)
# The share lock keeps a new hold, a longer period or an erasure from passing a batch.
_TENANT = select(tenants).where(tenants.c.id == bindparam("id")).with_for_update(read=True)
_ANY_TURN = select(tables.turns.c.number).where(turns.IN_CHAT).limit(1)


class Batch(Struct, frozen=True):
    deleted: int
    resume_at: int | None
    """None after the last."""


def tenants_to_sweep(tx: Tx) -> list[str]:
    return [tenant_id for (tenant_id,) in tx.all(_WITH_A_PERIOD)]


def lock_tenant(tx: Tx, tenant_id: str) -> TenantRow:
    return TenantRow(*tx.all(_TENANT, id=tenant_id)[0])


def follow_up(tx: Tx, chat_ids: Iterable[str]) -> None:
    """Note that a chat's workflow or key needs seeing to, so that a sweep which dies now forgets nothing."""
    tx.put(follow_ups, [{"chat_id": chat_id, "stamp": uuid.uuid4().hex} for chat_id in chat_ids], replace=("stamp",))


def _too_old(
    tx: Tx, tenant: TenantRow, period: int | None, since: int, age: Column[int], row_id: Column[Any], *where: Any
) -> Sequence[Row]:
    """The age, chat and ID of the oldest rows that no hold keeps."""
    if period is None:
        return []
    table = age.table
    query = select(age, chats.c.id, row_id).where(table.c.tenant_id == tenant.id, age >= since, age < tx.now - period)
    if table is not chats:
        query = query.select_from(table.join(chats, chats.c.id == table.c.chat_id))
    return tx.all(query.where(chats.c.status != "erased", ~is_held(), *where).order_by(age).limit(BATCH_ROWS))


def _by_chat(tx: Tx, rows: Sequence[Row]) -> list[tuple[ChatRow, list[Any]]]:
    """Each chat, locked, with the IDs of its rows."""
    ids: dict[str, list[Any]] = {}
    for _, chat_id, row_id in rows:
        ids.setdefault(chat_id, []).append(row_id)
    locked = (load_chat(tx, chat_id, lock=True) for chat_id in sorted(ids))
    return [(found[1], ids[found[1].id]) for found in locked if found and found[1].status != "erased"]


def _batch(rows: Sequence[Row]) -> Batch:
    return Batch(len(rows), rows[-1][0] if len(rows) == BATCH_ROWS else None)


def expire_turns(tx: Tx, tenant_id: str, since: int) -> Batch:
    tenant = lock_tenant(tx, tenant_id)
    rows = _too_old(tx, tenant, tenant.retention, since, tables.turns.c.created_at, tables.turns.c.number)
    for chat, numbers in _by_chat(tx, rows):
        _expire(tx, tenant, chat, numbers, tx.now - (tenant.retention or 0))
    return _batch(rows)


def _expire(tx: Tx, tenant: TenantRow, chat: ChatRow, numbers: list[int], oldest: int) -> None:
    lifecycle.end_expired(tx, tenant, chat, oldest)
    for table in purging.OF_A_TURN:
        tx.run(delete(table).where(table.c.chat_id == chat.id, table.c.number.in_(numbers)))
    tx.run(delete(summaries).where(summaries.c.chat_id == chat.id, summaries.c.oldest_at < oldest))
    if chat.status != "live":
        return
    _drop_labels(tx, chat, oldest)
    if not tx.one(_ANY_TURN, chat=chat.id):
        purging.withdraw(tx, chats.c.id == chat.id, status="expired")
        for table in (tables.shares, tables.commands):
            tx.run(delete(table).where(table.c.chat_id == chat.id))
    follow_up(tx, [chat.id])


def _drop_labels(tx: Tx, chat: ChatRow, oldest: int) -> None:
    if chat.title_at < oldest:
        chat.title, chat.title_source = None, "opening"
    if chat.preview_at < oldest:
        chat.preview = None
    lifecycle.save(tx, chat)


def expire_renames(tx: Tx, tenant_id: str, since: int) -> Batch:
    """Other titles are as old as a turn, and go with it."""
    tenant = lock_tenant(tx, tenant_id)
    rows = _too_old(tx, tenant, tenant.retention, since, chats.c.title_at, chats.c.id, chats.c.title_source == "person")
    for chat, _ in _by_chat(tx, rows):
        _drop_labels(tx, chat, tx.now - (tenant.retention or 0))
    return _batch(rows)


def expire_log(tx: Tx, tenant_id: str, since: int) -> Batch:
    tenant = lock_tenant(tx, tenant_id)
    rows = _too_old(tx, tenant, tenant.log_retention or tenant.retention, since, log.c.turn_at, log.c.id)
    follow_up(tx, [chat.id for chat, _ in _by_chat(tx, rows) if chat.status == "expired"])
    if rows:
        tx.run(delete(log).where(log.c.id.in_([row[2] for row in rows])))
    return _batch(rows)
