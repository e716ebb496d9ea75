"""The append-only audit log."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, Final, get_args

import msgspec
from sqlalchemy import bindparam, select

from turnkeep.codecs.envelope import key_id_of
from turnkeep.codecs.keyring import KeyDestroyed, KeyUnknown
from turnkeep.core import access, limits
from turnkeep.core.access_context import AccessContext
from turnkeep.core.commands import Actor
from turnkeep.core.records import AuditEvent, as_json
from turnkeep.core.refusals import Corrupt, Invalid
from turnkeep.core.views import AuditRecord, Page, microseconds, moment
from turnkeep.services.access.context import in_scope, load_access
from turnkeep.services.privacy import subjects
from turnkeep.store import content, paging
from turnkeep.store.tables import audit
from turnkeep.store.transaction import Row, Tx

VIEW: Final = "conversation.view"
PRIVATE_VIEW: Final = "conversation.view.private"

_NEXT_EVENT = (
    select(audit.c.event)
    .where(audit.c.chat_id == bindparam("chat"), audit.c.event > bindparam("after"))
    .order_by(audit.c.event)
    .limit(1)
)


def record(
    tx: Tx,
    context: AccessContext,
    event: AuditEvent,
    /,
    *,
    reason: str | None = None,
    subject_id: str | None = None,
    **facts: Any,
) -> None:
    """Add a record about the context's chat, if it has one. A reason goes with its data subject, if there is one."""
    chat, sealed = context.found, None
    if reason:
        subject_id = subject_id or (chat.subject_id if chat else None)
        holder = (subjects.get(tx, subject_id) if subject_id else None) or context.tenant
        sealed = content.seal(
            tx.key(holder.records_key_id), audit.c.reason, reason, at=tx.now, actor_id=context.caller.id
        )
    tx.insert(
        audit,
        tenant_id=context.tenant.id,
        at=tx.now,
        event=event,
        actor_id=context.caller.id,
        actor=context.caller.name,
        actor_kind="person" if context.caller.is_person else context.actor.kind,
        via=context.actor.via,
        chat_id=chat.id if chat else None,
        details=as_json(facts),
        reason=sealed,
    )


def record_read(tx: Tx, context: AccessContext, what: str, reason: str | None, *, private: bool = False) -> None:
    if private or access.needs_reason(context.relation):
        record(tx, context, PRIVATE_VIEW, reason=reason, what=what, owner=context.found and context.found.owner)
    else:
        record(tx, context, VIEW, what=what)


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
    wanted = [audit.c.event == limits.choice("event", event, get_args(AuditEvent))] if event else []
    context = load_access(tx, actor).require(access.ADMINISTER)
    wanted += [audit.c.at >= microseconds(since)] if since else []
    wanted += [audit.c.at < microseconds(until)] if until else []
    chat_id = limits.chat_id(chat_id) if chat_id else None
    return newest(tx, context, wanted, limit, cursor, chat_id, event_by_event=bool(chat_id and not event))


def _events_of(tx: Tx, chat_id: str | None) -> Iterator[str]:
    event = ""
    while event := tx.scalar(_NEXT_EVENT, chat=chat_id, after=event):
        yield event


def newest(
    tx: Tx,
    context: AccessContext,
    wanted: list[Any],
    limit: int,
    cursor: str | None,
    chat_id: str | None = None,
    *,
    event_by_event: bool = False,
) -> Page[AuditRecord]:
    query = select(audit).where(*wanted, *in_scope(audit, context, chat_id))
    # A chat's index is in time order within each event, so one query for all events would sort all its records.
    queries = [query.where(audit.c.event == each) for each in _events_of(tx, chat_id)] if event_by_event else [query]
    view = partial(_record, tx, with_reason=context.caller.content)
    return paging.page(tx, queries, (audit.c.at, audit.c.id), limit, cursor, view, descending=True)


def _record(tx: Tx, row: Row, with_reason: bool) -> AuditRecord:
    reason = None
    if row.reason and with_reason:
        with suppress(KeyDestroyed, KeyUnknown, Corrupt):
            key_id = key_id_of(row.reason)
            if (stored := tx.key_record(key_id)) and stored.wrapped:  # not the cache: its subject may be erased
                reason = content.unseal(tx.key(key_id), audit.c.reason, row.reason, **row._asdict()).decode()
    return AuditRecord(
        id=row.id,
        at=moment(row.at),
        event=row.event,
        actor=row.actor,
        actor_kind=row.actor_kind,
        via=row.via,
        chat_id=row.chat_id,
        details=msgspec.json.decode(row.details),
        reason=reason,
    )
