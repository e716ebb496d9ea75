"""What only an owner does: share, unshare, list shares and rename."""

import re

from sqlalchemy import delete, select

from turnkeep.core import access, admission
from turnkeep.core.commands import Actor, Rename, Share, Unshare
from turnkeep.core.refusals import Invalid, NoContentPermission, NotFound, refuse
from turnkeep.core.views import Shared, moment
from turnkeep.store import audit, lifecycle, marks, members, tables
from turnkeep.store.records import MemberRow
from turnkeep.store.standing import LINK_PREFIX, Standing, stand
from turnkeep.store.tables import shares
from turnkeep.store.transaction import Tx


def _grantee(tx: Tx, by: Standing, command: Share | Unshare) -> tuple[str, MemberRow | None, dict[str, str]]:
    """Its ID, its row unless it is a link, and how the audit log names it."""
    if command.link:
        if not re.fullmatch("[0-9a-f]{64}", link := command.link.lower()):
            raise Invalid("A link's ID is the SHA-256 of its secret, in hex. List the chat's shares for it.")
        return LINK_PREFIX + link, None, {"link": link}
    member = members.get(tx, by.tenant, "person" if command.person else "team", command.person or command.team or "")
    return member.id, member, {member.kind: member.name}


def share(tx: Tx, by: Standing, command: Share) -> None:
    chat, (grantee_id, member, named) = by.chat, _grantee(tx, by, command)
    lacking = member and member.kind == "person" and not member.content
    refuse(
        by.refusal(access.SHARE),
        NoContentPermission(f"{command.person} lacks the content permission. Ask an admin for it.")
        if lacking
        else None,
        admission.not_a_turn() if chat.trigger else None,
    )
    if grantee_id != chat.owner_id and tx.insert_new(shares, chat_id=chat.id, grantee_id=grantee_id, created_at=tx.now):
        lifecycle.save(tx, chat, publish=False)
        if member:
            marks.apply(tx, member.id, chat, None)
        audit.record(tx, by, "conversation.shared", **named)


def unshare(tx: Tx, by: Standing, command: Unshare) -> None:
    chat, (grantee_id, member, named) = by.chat, _grantee(tx, by, command)
    by.require(access.UNSHARE)
    if tx.run(delete(shares).where(shares.c.chat_id == chat.id, shares.c.grantee_id == grantee_id)):
        lifecycle.save(tx, chat, publish=False)
        if member:
            marks.apply(tx, member.id, chat, None)
        audit.record(tx, by, "conversation.unshared", **named)
    elif command.link:  # a mistyped one must not pass for revoked
        raise NotFound("This chat has no such link, so nothing was revoked. List its shares for the links' IDs.")


def shares_of(tx: Tx, actor: Actor, chat_id: str) -> list[Shared]:
    by = stand(tx, actor, chat_id)
    named = tables.members.c.kind, tables.members.c.name
    query = select(shares.c.grantee_id, shares.c.created_at, *named).where(shares.c.chat_id == by.chat.id)
    by.require(access.UNSHARE)
    rows = tx.all(
        query.outerjoin(tables.members, tables.members.c.id == shares.c.grantee_id).order_by(shares.c.created_at)
    )
    return [
        Shared(kind or "link", name or grantee_id.removeprefix(LINK_PREFIX), moment(at))
        for grantee_id, at, kind, name in rows
        if kind or grantee_id.startswith(LINK_PREFIX)
    ]


def rename(tx: Tx, by: Standing, command: Rename) -> None:
    refuse(admission.not_a_turn() if by.chat.trigger else None, by.refusal(access.RENAME))
    lifecycle.set_title(tx, by.chat, command.title, "person", tx.now)
    lifecycle.save(tx, by.chat, publish=False)
