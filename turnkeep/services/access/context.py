"""Loading who is calling and how they relate to a chat. It is read afresh for every call, in one statement."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Table, and_, bindparam, exists, or_, select

from turnkeep.core.access import OPERATOR_ID, Caller, Relation
from turnkeep.core.access_context import AccessContext
from turnkeep.core.commands import Actor, link_grantee, link_id
from turnkeep.core.records import ChatRow, TenantRow
from turnkeep.core.refusals import Forbidden, NotFound, no_such_member
from turnkeep.core.retention import Retention
from turnkeep.store.content import ChatContent
from turnkeep.store.paging import Query
from turnkeep.store.rows import CHAT, MEMBER, TENANT
from turnkeep.store.tables import chats, holds, identities, members, memberships, shares, tenants
from turnkeep.store.transaction import Row, Tx

OPERATOR = Caller(OPERATOR_ID, "operator", is_person=False, role="admin", content=True)


def is_shared_with(member_id: ColumnElement[Any]) -> ColumnElement[bool]:
    """For a statement on `chats`: the row is shared with this member, or with a team of theirs."""
    teams = select(memberships.c.team_id).where(memberships.c.person_id == member_id).correlate_except(memberships)
    grants = or_(shares.c.grantee_id == member_id, shares.c.grantee_id.in_(teams))
    return exists().where(shares.c.chat_id == chats.c.id, grants).correlate_except(shares)


def is_held() -> ColumnElement[bool]:
    """For a statement on `chats`: a legal hold covers the row."""
    targets = chats.c.id, chats.c.subject_id, chats.c.tenant_id
    return exists().where(holds.c.target_id.in_(targets)).correlate_except(holds)


_MEMBER = and_(
    members.c.tenant_id == tenants.c.id, members.c.kind == bindparam("kind"), members.c.name == bindparam("name")
)
_CHAT = and_(chats.c.id == bindparam("chat"), chats.c.tenant_id == tenants.c.id)
_HAS_LINK = exists().where(shares.c.chat_id == chats.c.id, shares.c.grantee_id == bindparam("link"))

CHAT_QUERY = select(*TENANT.columns, *CHAT.columns, is_held().label("held")).select_from(chats.join(tenants, _CHAT))
"""A chat with no caller. Like `ACCESS_QUERY`, it can be extended with what else a call needs of that chat."""
ACCESS_QUERY = (
    select(*TENANT.columns, *MEMBER.columns, *CHAT.columns)
    .add_columns(is_held().label("held"), is_shared_with(members.c.id).label("shared"), _HAS_LINK.label("has_link"))
    .select_from(tenants.outerjoin(members, _MEMBER).outerjoin(chats, _CHAT))
    .where(tenants.c.name == bindparam("tenant"))
)
_LOCK_CHAT = select(chats.c.id).where(chats.c.id == bindparam("chat")).with_for_update()
_MAPPED = (
    select(members.c.name, members.c.id)
    .join(identities, identities.c.person_id == members.c.id)
    .where(*(identities.c[column] == bindparam(column) for column in ("tenant_id", "provider", "user_id")))
)


class StoredChat(NamedTuple):
    tenant: TenantRow
    chat: ChatRow
    retention: Retention

    @classmethod
    def of(cls, tx: Tx, row: Row) -> "StoredChat":
        tenant = TENANT.of(row)
        return cls(tenant, CHAT.of(row), Retention.of(tenant, tx.now, held=row.held))


def lock_chat(tx: Tx, chat_id: str) -> None:
    """It is a statement of its own, so that all that is loaded next is read after any wait for the lock."""
    tx.lock(_LOCK_CHAT, chat=chat_id)


def load_chat(tx: Tx, chat_id: str, *, lock: bool = False) -> StoredChat | None:
    """A chat for the worker's own use, with no caller."""
    if lock:
        lock_chat(tx, chat_id)
    row = tx.one(CHAT_QUERY, chat=chat_id)
    return StoredChat.of(tx, row) if row else None


def load_access(tx: Tx, actor: Actor, chat_id: str = "", *, link: str | None = None) -> AccessContext:
    """Raises `NotFound` for a stranger to the tenant."""
    context, _ = load_access_with(tx, ACCESS_QUERY, actor, chat_id, link=link)
    return context


def load_access_with(
    tx: Tx, query: Query, actor: Actor, chat_id: str, /, *, link: str | None = None, **values: Any
) -> tuple[AccessContext, Sequence[Row]]:
    """Runs an extension of `ACCESS_QUERY`, and returns its rows too. There is at least one."""
    values |= {"chat": chat_id, "link": link_grantee(link_id(link)) if link else ""}
    rows, unmapped, thread = _rows_of(tx, query, actor, values), False, None
    if actor.outside_user or actor.outside_thread:
        binding = MEMBER.maybe(rows[0])
        if binding is None or not binding.provider:
            raise Forbidden("Only a chat binding speaks for outside identities. Give the service a provider.")
        thread = actor.outside_thread and f"thread\n{binding.provider}\n{actor.outside_thread}"
        if actor.outside_user:
            person = tx.one(_MAPPED, tenant_id=binding.tenant_id, provider=binding.provider, user_id=actor.outside_user)
            unmapped = person is None
            if person:
                rows = _rows_of(tx, query, Actor(actor.tenant, "person", person.name, member_id=person.id), values)
    row, caller = rows[0], OPERATOR
    tenant, chat = TENANT.of(row), CHAT.maybe(row)
    if member := MEMBER.maybe(row):
        caller = Caller(member.id, member.name, member.kind == "person", member.role, member.content, unmapped)
    thread = thread and caller.own_key(thread)
    if chat and caller.is_guest and not (row.shared or _is_own(caller, chat)):
        chat = None  # so that every call treats it as it does a chat that never was
    relation = Relation(in_thread=thread is not None)
    if chat:
        relation = Relation(
            owner=chat.owner_id == caller.id,
            shared=row.shared,
            ownerless=chat.owner_id is None,
            link=row.has_link and not caller.is_guest,
            in_thread=thread is not None and chat.opening == thread,
        )
    retention = Retention.of(tenant, tx.now, held=row.held)
    return AccessContext(actor, tenant, caller, chat, relation, retention, thread), rows


def _is_own(caller: Caller, chat: ChatRow) -> bool:
    """A reservation has only its owner's name."""
    return chat.owner == caller.name if chat.status == "reserved" else chat.owner_id == caller.id


def _rows_of(tx: Tx, query: Query, actor: Actor, values: dict[str, Any]) -> Sequence[Row]:
    rows = tx.all(query, tenant=actor.tenant, kind=actor.kind, name=actor.name, **values)
    if not rows:
        raise NotFound(
            f"There is no tenant named {actor.tenant!r}. Check the spelling and letter case, or configure it."
        )
    member_id = rows[0].members_id
    if actor.kind != "operator" and (member_id is None or actor.member_id not in (None, member_id)):
        raise no_such_member(actor.kind, actor.name)
    return rows


def content_of(tx: Tx, context: AccessContext) -> ChatContent:
    """Raises `NotFound` unless the chat is live. It checks no rule of access."""
    return ChatContent(tx, context.chat.id, context.retention)


def in_scope(table: Table, context: AccessContext, chat_id: str | None) -> list[ColumnElement[bool]]:
    """The rows of the caller's tenant, or of one of its chats."""
    if chat_id is None:
        return [table.c.tenant_id == context.tenant.id]
    # As an expression the tenant fits no index, so the database takes the chat's rather than walk the tenant's.
    return [table.c.chat_id == chat_id, table.c.tenant_id + "" == context.tenant.id]
