"""Who is calling and how they stand to a chat, read afresh each time."""

import hashlib
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Table, and_, bindparam, exists, or_, select

from turnkeep.core import access
from turnkeep.core.access import Caller, Rule, Tie
from turnkeep.core.commands import Actor, SomeCommand
from turnkeep.core.refusals import Forbidden, NotFound, Refused, no_such_chat, refuse
from turnkeep.store.records import ChatRow, MemberRow, TenantRow
from turnkeep.store.tables import chats, holds, identities, members, memberships, shares, tenants
from turnkeep.store.transaction import Tx

OPERATOR = Caller("operator", "operator", is_person=False, role="admin", content=True)
LINK_PREFIX = "link:"
"""Begins the grantee of a share that is a link."""


def is_shared_with(chat_id: ColumnElement[Any], member_id: ColumnElement[Any]) -> ColumnElement[bool]:
    teams = select(memberships.c.team_id).where(memberships.c.person_id == member_id).correlate_except(memberships)
    grants = or_(shares.c.grantee_id == member_id, shares.c.grantee_id.in_(teams))
    return exists().where(shares.c.chat_id == chat_id, grants).correlate_except(shares)


def is_held() -> ColumnElement[bool]:
    """For a statement on `chats`: a legal hold covers the row."""
    targets = chats.c.id, chats.c.subject_id, chats.c.tenant_id
    return exists().where(holds.c.target_id.in_(targets)).correlate_except(holds)


_MEMBER = and_(
    members.c.tenant_id == tenants.c.id, members.c.kind == bindparam("kind"), members.c.name == bindparam("name")
)
_CHAT = and_(chats.c.id == bindparam("chat"), chats.c.tenant_id == tenants.c.id)
_STANDING = (
    select(tenants, members, chats, is_shared_with(chats.c.id, members.c.id))
    .select_from(tenants.outerjoin(members, _MEMBER).outerjoin(chats, _CHAT))
    .where(tenants.c.name == bindparam("tenant"))
)
_CHAT_AND_TENANT = select(tenants, chats).select_from(chats.join(tenants, _CHAT))
_LOCKED_CHAT_AND_TENANT = _CHAT_AND_TENANT.with_for_update(of=chats)
_LOCK_CHAT = select(chats.c.id).where(chats.c.id == bindparam("chat")).with_for_update()
_HELD = select(is_held()).select_from(chats).where(chats.c.id == bindparam("chat"))
_LINK = select(shares.c.chat_id).where(shares.c.chat_id == bindparam("chat"), shares.c.grantee_id == bindparam("link"))
_MAPPED = (
    select(members.c.name, members.c.id)
    .join(identities, identities.c.person_id == members.c.id)
    .where(*(identities.c[column] == bindparam(column) for column in ("tenant_id", "provider", "user_id")))
)
_TENANT_END = len(tenants.c)
_MEMBER_END = _TENANT_END + len(members.c)


def link_id(secret: str) -> str:
    return hashlib.sha256(secret.strip().encode(errors="replace")).hexdigest()


def oldest_kept(tx: Tx, period: int | None, chat_id: str) -> int:
    """The time before which what a chat holds is past this retention period."""
    return 0 if period is None or tx.scalar(_HELD, chat=chat_id) else tx.now - period


class Standing(Struct):
    actor: Actor
    tenant: TenantRow
    caller: Caller
    thread: str | None
    """The opening of the outside thread in which the caller speaks."""
    found: ChatRow | None
    """The chat in any status, if it is this tenant's."""
    tie: Tie
    oldest: int

    @property
    def is_live(self) -> bool:
        return bool(self.found and self.found.status == "live" and self.found.last_turn_at >= self.oldest)

    @property
    def chat(self) -> ChatRow:
        if self.found is None or not self.is_live:
            raise no_such_chat()
        return self.found

    def tied(self, command: SomeCommand) -> SomeCommand:
        """The command as this very member's: a signal may wait until another has the name."""
        if self.actor.kind == "operator" or self.actor.outside_user:
            return command
        return replace(command, actor=replace(self.actor, member_id=self.caller.id))

    def refusal(self, rule: Rule, reason: str | None = None) -> Refused | None:
        everyone = self.tenant.reason_readers == "everyone"
        return access.refusal(rule, self.caller, self.tie, reason=reason, anyone_may_give_reason=everyone)

    def require(self, rule: Rule, reason: str | None = None) -> "Standing":
        refuse(self.refusal(rule, reason))
        return self

    def require_in_chat(self, rule: Rule, reason: str | None = None) -> "Standing":
        if not self.is_live:
            raise no_such_chat()
        return self.require(rule, reason)


def stand(tx: Tx, actor: Actor, chat_id: str = "", *, lock: bool = False, link: str | None = None) -> Standing:
    """Raises `NotFound` for a stranger to the tenant. With `lock`, the chat is held until the commit."""
    if lock:  # apart, so that shares and members are read after any wait for it
        tx.lock(_LOCK_CHAT, chat=chat_id)
    tenant, member, chat, shared = _load(tx, actor, chat_id)
    unmapped, thread = False, None
    if actor.outside_user or actor.outside_thread:
        if member is None or not member.provider:
            raise Forbidden("Only a chat binding speaks for outside identities. Give the service a provider.")
        thread = actor.outside_thread and f"thread\n{member.provider}\n{actor.outside_thread}"
        if actor.outside_user:
            mapped = tx.one(_MAPPED, tenant_id=tenant.id, provider=member.provider, user_id=actor.outside_user)
            unmapped = mapped is None
            if mapped:
                person = Actor(actor.tenant, "person", mapped[0], member_id=mapped[1])
                tenant, member, chat, shared = _load(tx, person, chat_id)
    caller = OPERATOR
    if member:
        caller = Caller(member.id, member.name, member.kind == "person", member.role, member.content, unmapped)
    if chat is None:
        return Standing(actor, tenant, caller, thread, None, Tie(in_thread=thread is not None), 0)
    tie = Tie(
        owner=chat.owner_id == caller.id,
        shared=shared,
        ownerless=chat.owner_id is None,
        in_thread=thread is not None and chat.opening == thread,
    )
    if link and not tie.is_open:
        tie = replace(tie, link=tx.one(_LINK, chat=chat.id, link=LINK_PREFIX + link_id(link)) is not None)
    return Standing(actor, tenant, caller, thread, chat, tie, oldest_kept(tx, tenant.retention, chat.id))


def _load(tx: Tx, actor: Actor, chat_id: str) -> tuple[TenantRow, MemberRow | None, ChatRow | None, bool]:
    row = tx.one(_STANDING, tenant=actor.tenant, kind=actor.kind, name=actor.name, chat=chat_id)
    if row is None:
        raise NotFound(
            f"There is no tenant named {actor.tenant!r}. Check the spelling and letter case, or configure it."
        )
    member = MemberRow(*row[_TENANT_END:_MEMBER_END]) if row[_TENANT_END] else None
    if actor.kind != "operator" and (member is None or actor.member_id not in (None, member.id)):
        raise no_such_member(actor.kind, actor.name)
    chat = ChatRow(*row[_MEMBER_END:-1]) if row[_MEMBER_END] else None
    return TenantRow(*row[:_TENANT_END]), member, chat, bool(row[-1])


def in_scope(table: Table, by: Standing, chat_id: str | None) -> list[ColumnElement[bool]]:
    """The rows of the caller's tenant, or of one of its chats."""
    if chat_id is None:
        return [table.c.tenant_id == by.tenant.id]
    # As an expression the tenant fits no index, so the database takes the chat's rather than walk the tenant's.
    return [table.c.chat_id == chat_id, table.c.tenant_id + "" == by.tenant.id]


def no_such_member(kind: str, name: str) -> NotFound:
    return NotFound(f"This tenant has no {kind} named {name!r}. Check the spelling and letter case, or add them.")


def load_chat(tx: Tx, chat_id: str, *, lock: bool = False) -> tuple[TenantRow, ChatRow] | None:
    """A chat for the worker's own use, with no caller."""
    row = tx.one(_LOCKED_CHAT_AND_TENANT if lock else _CHAT_AND_TENANT, chat=chat_id)
    return (TenantRow(*row[:_TENANT_END]), ChatRow(*row[_TENANT_END:])) if row else None
