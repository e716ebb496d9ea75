"""Whom a chat is shared with."""

from sqlalchemy import select

from turnkeep.core import access
from turnkeep.core.access import Caller, Relation
from turnkeep.core.commands import LINK_PREFIX, Actor
from turnkeep.core.views import Shared, moment
from turnkeep.services.access.context import load_access
from turnkeep.store.tables import members, shares
from turnkeep.store.transaction import Row, Tx


def is_shared(tx: Tx, chat_id: str, grantee_id: str) -> bool:
    return tx.one(select(shares).filter_by(chat_id=chat_id, grantee_id=grantee_id)) is not None


def shares_of(tx: Tx, actor: Actor, chat_id: str) -> list[Shared]:
    load_access(tx, actor, chat_id).require_in_chat(access.UNSHARE)
    member = members.c.kind, members.c.name, members.c.role, members.c.content
    query = select(shares, *member).outerjoin(members, members.c.id == shares.c.grantee_id)
    return [
        _view(row)
        for row in tx.all(query.where(shares.c.chat_id == chat_id).order_by(shares.c.created_at))
        if row.kind or row.grantee_id.startswith(LINK_PREFIX)
    ]


def _view(row: Row) -> Shared:
    name, may_continue = row.name or row.grantee_id.removeprefix(LINK_PREFIX), None
    if row.kind == "person":
        person = Caller(row.grantee_id, name, is_person=True, role=row.role, content=row.content)
        may_continue = access.refusal(access.CONTINUE, person, Relation(shared=True)) is None
    return Shared(row.kind or "link", name, moment(row.created_at), may_continue)
