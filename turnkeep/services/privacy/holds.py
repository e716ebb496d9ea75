"""Legal holds on a tenant, a data subject or a chat."""

from sqlalchemy import bindparam, delete, select

from turnkeep.codecs.envelope import key_id_of
from turnkeep.core import access
from turnkeep.core.access_context import AccessContext
from turnkeep.core.commands import Actor
from turnkeep.core.ledger import Entry
from turnkeep.core.privacy import Hold
from turnkeep.core.records import AuditEvent, SubjectRow
from turnkeep.core.refusals import NotFound, no_such_chat
from turnkeep.core.views import Page, moment
from turnkeep.services.access import audit
from turnkeep.services.access.changes import note_access_change
from turnkeep.services.access.context import load_access, load_chat
from turnkeep.services.privacy import ledger, subjects
from turnkeep.store import content, paging
from turnkeep.store.tables import chats, holds, tenants
from turnkeep.store.transaction import Row, Tx

_LOCK_TENANT = select(tenants.c.id).where(tenants.c.name == bindparam("tenant")).with_for_update()


def lock_tenant(tx: Tx, name: str) -> None:
    """The lock makes a tenant's holds, erasures, rotations and batches of the sweep happen one at a time."""
    tx.lock(_LOCK_TENANT, tenant=name)


def admin_with_tenant_lock(tx: Tx, actor: Actor, chat_id: str = "") -> AccessContext:
    load_access(tx, actor).require(access.ADMINISTER)
    lock_tenant(tx, actor.tenant)
    return load_access(tx, actor, chat_id)


def subject_named(tx: Tx, context: AccessContext, name: str) -> SubjectRow:
    """Ask once the caller's role is settled: whether a name is known is itself personal."""
    if subject := subjects.find(tx, context.tenant, name):
        return subject
    raise NotFound("There is no such data subject here. Check the spelling and letter case; they may have been erased.")


def any_on(tx: Tx, *target_ids: str) -> bool:
    return tx.one(select(holds.c.target_id).where(holds.c.target_id.in_(target_ids))) is not None


def _chat_or_tenant(context: AccessContext, chat_id: str | None) -> tuple[str, str]:
    if chat_id is None:
        return "tenant", context.tenant.id
    if context.found is None or context.found.status == "erased":
        raise no_such_chat()
    return "chat", chat_id


def place(tx: Tx, actor: Actor, name: str | None, chat_id: str | None, reason: str | None) -> bool:
    """A subject can be held ahead of their first chat. Returns whether this hold is."""
    context, sealed = admin_with_tenant_lock(tx, actor, chat_id or ""), None
    if name:
        subject = subjects.find_or_create(tx, context.tenant, name)
        scope, target_id, sealed = (
            "subject",
            subject.id,
            content.seal(tx.key(subject.records_key_id), holds.c.subject, name),
        )
    else:
        scope, target_id = _chat_or_tenant(context, chat_id)
    if tx.insert_new(
        holds, target_id=target_id, tenant_id=context.tenant.id, scope=scope, created_at=tx.now, subject=sealed
    ):
        ledger.record(tx, context.tenant.id, "hold", scope, [target_id])
        _record(tx, context, "hold.placed", scope, target_id, reason)
    return scope == "subject" and not tx.one(select(chats.c.id).where(chats.c.subject_id == target_id).limit(1))


def release(tx: Tx, actor: Actor, name: str | None, chat_id: str | None, reason: str | None) -> None:
    context = admin_with_tenant_lock(tx, actor, chat_id or "")
    scope, target_id = ("subject", subject_named(tx, context, name).id) if name else _chat_or_tenant(context, chat_id)
    if not tx.run(delete(holds).where(holds.c.target_id == target_id)):
        raise NotFound(f"There is no hold on this {scope} itself. List the holds.")
    ledger.record(tx, context.tenant.id, "release", scope, [target_id])
    _record(tx, context, "hold.released", scope, target_id, reason)


def apply_again(tx: Tx, context: AccessContext, entry: Entry, subject_tag: bytes | None) -> None:
    """A hold or a release that a restore undid. Its reason is lost, and so is a name that no chat has."""
    [target_id], sealed = entry.targets, None
    if entry.kind == "release":
        if tx.run(delete(holds).where(holds.c.target_id == target_id)):
            _record(tx, context, "hold.released", entry.scope, target_id, None)
        return
    if entry.scope == "chat" and not load_chat(tx, target_id):
        return
    if entry.scope == "subject":
        subject = subjects.get(tx, target_id)
        if subject is None and subject_tag:
            subject = subjects.tagged(tx, context.tenant, subject_tag, target_id)
        if subject is None:
            return
        target_id = subject.id
        about = load_chat(tx, tx.scalar(select(chats.c.id).filter_by(subject_id=target_id).limit(1)) or "")
        if name := about and subjects.name_of(tx, about.chat):
            sealed = content.seal(tx.key(subject.records_key_id), holds.c.subject, name)
    facts = {"target_id": target_id, "tenant_id": entry.tenant_id, "scope": entry.scope, "created_at": entry.at}
    if tx.insert_new(holds, **facts, subject=sealed):
        _record(tx, context, "hold.placed", entry.scope, target_id, None)


def _record(tx: Tx, context: AccessContext, event: AuditEvent, scope: str, target_id: str, reason: str | None) -> None:
    note_access_change(tx, context.tenant.id)  # a hold decides what retention leaves to be read
    subject_id = target_id if scope == "subject" else None
    audit.record(tx, context, event, reason=reason, subject_id=subject_id, scope=scope, target=target_id)


def page(tx: Tx, actor: Actor, limit: int, cursor: str | None) -> Page[Hold]:
    context = load_access(tx, actor).require(access.ADMINISTER)
    query, order = select(holds).where(holds.c.tenant_id == context.tenant.id), (holds.c.created_at, holds.c.target_id)
    return paging.page(tx, query, order, limit, cursor, lambda row: _view(tx, context, row))


def _view(tx: Tx, context: AccessContext, row: Row) -> Hold:
    target = context.tenant.name if row.scope == "tenant" else row.target_id
    if row.subject:
        key = tx.key(key_id_of(row.subject))
        target = content.unseal(key, holds.c.subject, row.subject).decode() if context.caller.content else None
    return Hold(scope=row.scope, target=target, created_at=moment(row.created_at))
