"""Legal holds on a tenant, a data subject or a chat."""

from sqlalchemy import bindparam, delete, select, tuple_

from turnkeep.codecs.envelope import key_id_of
from turnkeep.core import access, cursors, limits
from turnkeep.core.commands import Actor
from turnkeep.core.privacy import Hold
from turnkeep.core.refusals import NotFound, no_such_chat
from turnkeep.core.views import Page, moment
from turnkeep.store import audit, subjects
from turnkeep.store.records import SubjectRow
from turnkeep.store.standing import Standing, stand
from turnkeep.store.tables import chats, holds, tenants
from turnkeep.store.transaction import Row, Tx

_LOCK_TENANT = select(tenants.c.id).where(tenants.c.name == bindparam("tenant")).with_for_update()


def exclusively(tx: Tx, actor: Actor, chat_id: str = "") -> Standing:
    """An admin, with the tenant locked: its holds, erasures, new keys and batches of the sweep take turns."""
    stand(tx, actor).require(access.ADMINISTER)
    tx.lock(_LOCK_TENANT, tenant=actor.tenant)
    return stand(tx, actor, chat_id)


def subject_named(tx: Tx, by: Standing, name: str) -> SubjectRow:
    """Ask once the caller's role is settled: whether a name is known is itself personal."""
    if subject := subjects.find(tx, by.tenant, name):
        return subject
    raise NotFound("There is no such data subject here. Check the spelling and letter case; they may have been erased.")


def any_on(tx: Tx, *target_ids: str) -> bool:
    return tx.one(select(holds.c.target_id).where(holds.c.target_id.in_(target_ids))) is not None


def _chat_or_tenant(by: Standing, chat_id: str | None) -> tuple[str, str]:
    if chat_id is None:
        return "tenant", by.tenant.id
    if by.found is None or by.found.status == "erased":
        raise no_such_chat()
    return "chat", chat_id


def place(tx: Tx, actor: Actor, name: str | None, chat_id: str | None, reason: str | None) -> bool:
    """A subject can be held ahead of their first chat. Returns whether this hold is."""
    by, sealed = exclusively(tx, actor, chat_id or ""), None
    if name:
        subject = subjects.find_or_create(tx, by.tenant, name)
        scope, target_id, sealed = "subject", subject.id, tx.key(subject.records_key_id).seal_text(name, "hold")
    else:
        scope, target_id = _chat_or_tenant(by, chat_id)
    if tx.insert_new(
        holds, target_id=target_id, tenant_id=by.tenant.id, scope=scope, created_at=tx.now, subject=sealed
    ):
        _audit(tx, by, "hold.placed", scope, target_id, reason)
    return scope == "subject" and not tx.one(select(chats.c.id).where(chats.c.subject_id == target_id).limit(1))


def release(tx: Tx, actor: Actor, name: str | None, chat_id: str | None, reason: str | None) -> None:
    by = exclusively(tx, actor, chat_id or "")
    scope, target_id = ("subject", subject_named(tx, by, name).id) if name else _chat_or_tenant(by, chat_id)
    if not tx.run(delete(holds).where(holds.c.target_id == target_id)):
        raise NotFound(f"There is no hold on this {scope} itself. List the holds.")
    _audit(tx, by, "hold.released", scope, target_id, reason)


def _audit(tx: Tx, by: Standing, event: audit.Event, scope: str, target_id: str, reason: str | None) -> None:
    subject_id = target_id if scope == "subject" else None
    audit.record(tx, by, event, reason=reason, subject_id=subject_id, scope=scope, target=target_id)


def page(tx: Tx, actor: Actor, limit: int, cursor: str | None) -> Page[Hold]:
    by = stand(tx, actor).require(access.ADMINISTER)
    order = holds.c.created_at, holds.c.target_id
    query = select(*order, holds.c.scope, holds.c.subject).where(holds.c.tenant_id == by.tenant.id)
    if after := cursors.decode(cursor, tuple[cursors.Whole, cursors.Id]):
        query = query.where(tuple_(*order) > after)
    rows = tx.all(query.order_by(*order).limit(limits.page_size(limit) + 1))
    following = cursors.encode(tuple(rows[limit - 1][:2])) if len(rows) > limit else None
    return Page([_view(tx, by, row) for row in rows[:limit]], following)


def _view(tx: Tx, by: Standing, row: Row) -> Hold:
    created_at, target, scope, sealed = row
    if sealed:
        target = tx.key(key_id_of(sealed)).open_text(sealed, "hold") if by.caller.content else None
    return Hold(scope=scope, target=by.tenant.name if scope == "tenant" else target, created_at=moment(created_at))
