"""Tokens for people and services that hold neither the root key nor the database. Only a hash of each is kept."""

import hashlib
import secrets
import uuid
from datetime import timedelta
from typing import Any, Literal

from sqlalchemy import bindparam, delete, select

from turnkeep.core import access, limits
from turnkeep.core.access_context import AccessContext
from turnkeep.core.commands import Actor
from turnkeep.core.refusals import Invalid, NotFound
from turnkeep.core.views import NewToken, Page, Token, microseconds, moment
from turnkeep.services.access import audit, members
from turnkeep.services.access.changes import note_access_change
from turnkeep.services.access.context import load_access
from turnkeep.services.privacy import holds, ledger
from turnkeep.store import paging, tables
from turnkeep.store.backstop import IS_UNEXPIRED
from turnkeep.store.tables import tenants, tokens
from turnkeep.store.topics import token_topic
from turnkeep.store.transaction import Row, Tx, runs_on_loop

PREFIX = "tkt_"

_members = tables.members
_WITH_HOLDER = tokens.join(_members, _members.c.id == tokens.c.member_id)
_LISTED = select(
    tokens.c.id, _members.c.kind, _members.c.name, tokens.c.label, tokens.c.created_at, tokens.c.expires_at
).select_from(_WITH_HOLDER)
_HOLDER = (
    select(tenants.c.name.label("tenant"), _members.c.kind, _members.c.name, _members.c.id)
    .add_columns(tokens.c.id.label("token_id"))
    .select_from(_WITH_HOLDER.join(tenants, tenants.c.id == _members.c.tenant_id))
    .where(tokens.c.hash == bindparam("hash"), IS_UNEXPIRED)
)


def _hash(secret: str) -> bytes:
    """A secret is 256 random bits, so a quick hash is enough."""
    return hashlib.sha256(secret.strip().encode(errors="replace")).digest()


def create(
    tx: Tx, actor: Actor, kind: Literal["person", "service"], name: str, label: str, expires: timedelta | None
) -> NewToken:
    label = limits.name("label", label) if label and not str(label).isspace() else ""
    if expires is not None and not (isinstance(expires, timedelta) and timedelta(0) < expires <= timedelta(36500)):
        raise Invalid("A token expires after a period of up to 100 years, or never. Give such a period, or none.")
    context = load_access(tx, actor)
    member = members.to_administer(tx, context, kind, name)
    token_id, secret = str(uuid.uuid4()), PREFIX + secrets.token_urlsafe(32)
    times = {"created_at": tx.now, "expires_at": tx.now + microseconds(expires) if expires else None}
    tx.insert(tokens, id=token_id, member_id=member.id, label=label, hash=_hash(secret), **times)
    audit.record(tx, context, "token.created", token=token_id, kind=kind, name=member.name)
    return NewToken(secret=secret, **_fields(tx.all(_LISTED.where(tokens.c.id == token_id))[0]))


def page(tx: Tx, actor: Actor, limit: int, cursor: str | None) -> Page[Token]:
    context = load_access(tx, actor).require(access.ADMINISTER)
    query, order = _LISTED.where(_members.c.tenant_id == context.tenant.id), (tokens.c.created_at, tokens.c.id)
    return paging.page(tx, query, order, limit, cursor, lambda row: Token(**_fields(row)))


def revoke(tx: Tx, actor: Actor, token_id: str) -> None:
    token_id = limits.name("token ID", token_id).lower()
    context = holds.admin_with_tenant_lock(tx, actor)
    if not drop(tx, context, token_id):
        raise NotFound("This tenant has no token with that ID. List its tokens, and give an ID, not a secret.")
    ledger.record(tx, context.tenant.id, "removal", "token", [token_id])


def drop(tx: Tx, context: AccessContext, token_id: str) -> bool:
    """Says whether the tenant had it."""
    row = tx.one(_LISTED.where(_members.c.tenant_id == context.tenant.id, tokens.c.id == token_id))
    if row is None or not tx.run(delete(tokens).where(tokens.c.id == token_id)):
        return False
    note_access_change(tx, context.tenant.id)
    tx.topics.add(token_topic(token_id))
    audit.record(tx, context, "token.revoked", token=token_id, kind=row.kind, name=row.name)
    return True


@runs_on_loop
def find(tx: Tx, secret: str, via: str) -> tuple[Actor, str] | None:
    """Whose token this is, and its ID, unless it is unknown, revoked or expired."""
    row = tx.one(_HOLDER, hash=_hash(secret), now=tx.now)
    return (Actor(row.tenant, row.kind, row.name, via, member_id=row.id), row.token_id) if row else None


def holder(tx: Tx, secret: str, via: str) -> Actor | None:
    found = find(tx, secret, via)
    return found[0] if found else None


def _fields(row: Row) -> dict[str, Any]:
    times = {"created_at": moment(row.created_at), "expires_at": moment(row.expires_at) if row.expires_at else None}
    return {"id": row.id, "kind": row.kind, "name": row.name, "label": row.label, **times}
