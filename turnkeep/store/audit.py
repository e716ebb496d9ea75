"""The append-only audit log."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, Final, Literal, get_args

import msgspec
from sqlalchemy import bindparam, select, tuple_

from turnkeep.codecs.envelope import key_id_of
from turnkeep.codecs.keyring import KeyDestroyed, KeyUnknown
from turnkeep.core import access, cursors, limits
from turnkeep.core.commands import Actor
from turnkeep.core.refusals import Corrupt, Invalid
from turnkeep.core.views import AuditRecord, Page, microseconds, moment
from turnkeep.store import subjects
from turnkeep.store.records import as_json
from turnkeep.store.standing import Standing, in_scope, stand
from turnkeep.store.tables import audit
from turnkeep.store.transaction import Row, Tx

Event = Literal[
    "conversation.view",
    "conversation.view.private",
    "conversation.shared",
    "conversation.unshared",
    "request.decided",
    "event.sent",
    "member.changed",
    "member.removed",
    "team.created",
    "team.removed",
    "identity.mapped",
    "identity.unmapped",
    "token.created",
    "token.revoked",
    "tenant.configured",
    "erasure",
    "hold.placed",
    "hold.released",
    "subject.exported",
    "key.rotated",
]
VIEW: Final = "conversation.view"
PRIVATE_VIEW: Final = "conversation.view.private"

_NEXT_EVENT = (
    select(audit.c.event)
    .where(audit.c.chat_id == bindparam("chat"), audit.c.event > bindparam("after"))
    .order_by(audit.c.event)
    .limit(1)
)


def record(
    tx: Tx, by: Standing, event: Event, /, *, reason: str | None = None, subject_id: str | None = None, **facts: Any
) -> None:
    """Add a record about the chat in `by`, if it has one. A reason goes with its data subject, if there is one."""
    chat, sealed = by.found, None
    if reason:
        subject_id = subject_id or (chat.subject_id if chat else None)
        holder = (subjects.get(tx, subject_id) if subject_id else None) or by.tenant
        sealed = tx.key(holder.records_key_id).seal_text(reason, f"reason/{tx.now}/{by.caller.id}")
    tx.insert(
        audit,
        tenant_id=by.tenant.id,
        at=tx.now,
        event=event,
        actor_id=by.caller.id,
        actor=by.caller.name,
        actor_kind="person" if by.caller.is_person else by.actor.kind,
        via=by.actor.via,
        chat_id=chat.id if chat else None,
        details=as_json(facts),
        reason=sealed,
    )


def record_read(tx: Tx, by: Standing, what: str, reason: str | None, *, private: bool = False) -> None:
    if private or access.needs_reason(by.tie):
        record(tx, by, PRIVATE_VIEW, reason=reason, what=what, owner=by.found and by.found.owner)
    else:
        record(tx, by, VIEW, what=what)


def page(
    tx: Tx,
    actor: Actor,
    *,
    chat_id: str | None,
    event: str | None,
    since: datetime | None,
    until: datetime | None,
    limit: int,
    cursor: str | None,
) -> Page[AuditRecord]:
    if not all(bound is None or (isinstance(bound, datetime) and bound.tzinfo) for bound in (since, until)):
        raise Invalid("A time must be a date and time with its time zone. Give one, such as UTC.")
    wanted = [audit.c.event == limits.choice("event", event, get_args(Event))] if event else []
    by = stand(tx, actor).require(access.ADMINISTER)
    wanted += [audit.c.at >= microseconds(since)] if since else []
    wanted += [audit.c.at < microseconds(until)] if until else []
    chat_id = limits.chat_id(chat_id) if chat_id else None
    return newest(tx, by, wanted, limit, cursor, chat_id, event_by_event=bool(chat_id and not event))


def _events_of(tx: Tx, chat_id: str | None) -> Iterator[str]:
    event = ""
    while event := tx.scalar(_NEXT_EVENT, chat=chat_id, after=event):
        yield event


def newest(
    tx: Tx,
    by: Standing,
    wanted: list[Any],
    limit: int,
    cursor: str | None,
    chat_id: str | None = None,
    *,
    event_by_event: bool = False,
) -> Page[AuditRecord]:
    query = select(audit).where(*wanted, *in_scope(audit, by, chat_id))
    if before := cursors.decode(cursor, tuple[cursors.Whole, cursors.Whole]):
        query = query.where(tuple_(audit.c.at, audit.c.id) < before)
    query = query.order_by(audit.c.at.desc(), audit.c.id.desc()).limit(limits.page_size(limit) + 1)
    # A chat's index is in time order within each event, so one query for all events would sort all its records.
    queries = [query.where(audit.c.event == each) for each in _events_of(tx, chat_id)] if event_by_event else [query]
    rows = sorted((row for each in queries for row in tx.all(each)), key=lambda row: (row[2], row[0]), reverse=True)
    following = cursors.encode((rows[limit - 1][2], rows[limit - 1][0])) if len(rows) > limit else None
    return Page([_record(tx, row, by.caller.content) for row in rows[:limit]], following)


def _record(tx: Tx, row: Row, with_reason: bool) -> AuditRecord:
    record_id, _, at, event, actor_id, actor, actor_kind, via, chat_id, details, sealed = row
    reason = None
    if sealed and with_reason:
        with suppress(KeyDestroyed, KeyUnknown, Corrupt):
            key_id = key_id_of(sealed)
            if (stored := tx.key_record(key_id)) and stored.wrapped:  # not the cache: its subject may be erased
                reason = tx.key(key_id).open_text(sealed, f"reason/{at}/{actor_id}")
    return AuditRecord(
        id=record_id,
        at=moment(at),
        event=event,
        actor=actor,
        actor_kind=actor_kind,
        via=via,
        chat_id=chat_id,
        details=msgspec.json.decode(details),
        reason=reason,
    )
