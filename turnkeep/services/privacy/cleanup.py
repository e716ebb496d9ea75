"""The sweep's work beside retention: follow-ups, stalled chats, unused reservations and offloaded payloads.

Each finder returns a batch of rows that begin with an ID, in order, after a given ID.
"""

from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, case, delete, func, select, text

from turnkeep.core.records import ChatRow
from turnkeep.services.access.context import is_held, load_chat
from turnkeep.services.privacy import purging, retention
from turnkeep.store import paging
from turnkeep.store.tables import chats, follow_ups, inbox, keys, log, payloads, tenants, turns
from turnkeep.store.transaction import Row, Tx

_DAY = 24 * 3600 * 10**6
_IN_FLIGHT = 600 * 10**6
"""A payload is stored before Temporal has its reference. This long covers the gap."""


def _unheld(tx: Tx, chat_id: str) -> ChatRow | None:
    """The chat, locked, unless a hold covers it."""
    if found := load_chat(tx, chat_id):
        retention.lock_tenant(tx, found.tenant.id)
        found = load_chat(tx, chat_id, lock=True)
    return found.chat if found and not tx.scalar(select(is_held()).where(chats.c.id == chat_id)) else None


def to_follow_up(tx: Tx, after: str) -> Sequence[Row]:
    query = select(follow_ups.c.chat_id, follow_ups.c.stamp, chats.c.status)
    return paging.batch_after(tx, query.join(chats, chats.c.id == follow_ups.c.chat_id), after)


def tombstone_if_empty(tx: Tx, chat_id: str) -> ChatRow | None:
    """An expired chat keeps its key until its last log entry has gone. Returns the chat, or None under a hold."""
    chat = _unheld(tx, chat_id)
    if chat and chat.status == "expired" and tx.one(select(turns.c.number).where(turns.c.origin == chat_id).limit(1)):
        return None  # a held fork has copies of its turns, and an erasure finds those only through this chat
    if chat and chat.status == "expired" and not tx.one(select(log.c.id).where(log.c.chat_id == chat_id).limit(1)):
        purging.tombstone(tx, chats.c.id == chat_id)
        chat.status = "erased"
    return chat


def followed_up(tx: Tx, chat_id: str, stamp: str) -> None:
    tx.run(delete(follow_ups).where(follow_ups.c.chat_id == chat_id, follow_ups.c.stamp == stamp))


def running(tx: Tx, after: str) -> Sequence[Row]:
    return paging.batch_after(tx, select(chats.c.id).where(chats.c.state == "running", chats.c.status == "live"), after)


def overdue(tx: Tx, after: str) -> Sequence[Row]:
    """Chats that wait past their limit: a terminated workflow has no timer."""
    limited = text("state = 'waiting' AND wait_until > 0")  # as its index has it
    return paging.batch_after(tx, select(chats.c.id).where(limited, chats.c.wait_until <= tx.now), after)


def with_unread_signals(tx: Tx, after: str) -> Sequence[Row]:
    query = select(inbox.c.chat_id).distinct().join(chats, chats.c.id == inbox.c.chat_id)
    return paging.batch_after(tx, query.where(chats.c.status != "erased"), after)


def stale_reservations(tx: Tx, after: str) -> Sequence[Row]:
    stale = chats.c.status == "reserved", chats.c.created_at < tx.now - _DAY, ~is_held()
    return paging.batch_after(tx, select(chats.c.id).where(*stale), after)


def drop_reservation(tx: Tx, chat_id: str) -> None:
    if (chat := _unheld(tx, chat_id)) and chat.status == "reserved":
        purging.tombstone(tx, chats.c.id == chat_id)
        retention.follow_up(tx, [chat_id])


def chats_with_old_payloads(tx: Tx, after: str) -> Sequence[Row]:
    """Each with the time of its newest payload that is too old."""
    period: ColumnElement[int] = case((tenants.c.retention < _DAY, tenants.c.retention), else_=_DAY)
    query = (
        select(payloads.c.key_id, func.max(payloads.c.created_at))
        .join(chats, chats.c.id == payloads.c.key_id)
        .join(tenants, tenants.c.id == chats.c.tenant_id)
        .where(payloads.c.created_at + period < tx.now, chats.c.status != "erased", ~is_held())
    )
    return paging.batch_after(tx, query.group_by(payloads.c.key_id), after)


def drop_chat_payloads(tx: Tx, chat_id: str, through: int) -> int:
    old = payloads.c.key_id == chat_id, payloads.c.created_at <= through
    return tx.run(delete(payloads).where(*old)) if _unheld(tx, chat_id) else 0


def lists_with_old_payloads(tx: Tx, after: str) -> list[tuple[str, int]]:
    """Each with the time before which a payload is either in its run's history or of no use."""
    query = select(payloads.c.key_id).join(keys, keys.c.id == payloads.c.key_id).where(keys.c.kind == "list")
    settled = tx.now - _IN_FLIGHT
    query = query.group_by(payloads.c.key_id).having(func.count() > 1, func.min(payloads.c.created_at) < settled)
    return [(row.key_id, settled) for row in paging.batch_after(tx, query, after)]


def drop_list_payloads(tx: Tx, list_id: str, before: int, in_use: Collection[str]) -> int:
    unused = payloads.c.key_id == list_id, payloads.c.created_at < before, payloads.c.id.not_in([*in_use, ""])
    return tx.run(delete(payloads).where(*unused))


def destroyed_among(tx: Tx, key_ids: Sequence[str]) -> list[str]:
    return tx.scalars(select(keys.c.id).where(keys.c.id.in_(key_ids), keys.c.wrapped.is_(None)))
