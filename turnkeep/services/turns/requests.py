"""Reading what turns wait for: approvals, questions, budget and outside events."""

from collections.abc import Sequence

import msgspec
from sqlalchemy import ColumnElement, bindparam, exists, literal, select, true

from turnkeep.core import access, decisions, limits
from turnkeep.core.access_context import AccessContext
from turnkeep.core.commands import Actor
from turnkeep.core.journal import Decision, Details, Reply
from turnkeep.core.records import RequestRow
from turnkeep.core.refusals import Invalid, TooLarge, no_such_request
from turnkeep.core.views import Page, Request, moment
from turnkeep.services.access import audit
from turnkeep.services.access.context import OPERATOR, in_scope, is_held, is_shared_with, load_access
from turnkeep.store import paging
from turnkeep.store.content import ChatContent, kept, opened, text_or_none
from turnkeep.store.rows import REQUEST
from turnkeep.store.tables import chats, members, requests, turns
from turnkeep.store.transaction import Row, Tx

_WITH_ID = kept(requests, *REQUEST.columns).where(requests.c.id == bindparam("id"))
_ANSWERED_AS = (
    kept(requests, *REQUEST.columns)
    .where(requests.c.answered_as == bindparam("id"))
    .order_by(requests.c.number)
    .limit(1)
)
_SENDER_REMOVED = (turns.c.sender_id != OPERATOR.id) & ~exists().where(members.c.id == turns.c.sender_id)
_OF_TURN = (
    select(*REQUEST.columns)
    .where(requests.c.chat_id == bindparam("chat"), requests.c.number == bindparam("turn"))
    .order_by(requests.c.created_at)
)


def find(chat: ChatContent, request_id: str) -> RequestRow | None:
    """Its content comes opened."""
    request = REQUEST.maybe(chat.one(_WITH_ID, id=request_id.lower()))
    return request and opened(chat.key, requests, request)


def answered_as(chat: ChatContent, turn_id: str) -> RequestRow | None:
    """The question, opened, that a message with this turn ID answered."""
    request = REQUEST.maybe(chat.one(_ANSWERED_AS, id=turn_id))
    return request and opened(chat.key, requests, request)


def of_turn(tx: Tx, chat_id: str, number: int) -> list[RequestRow]:
    """Oldest first, and opened."""
    return [opened(tx.key(chat_id), requests, REQUEST.of(row)) for row in tx.all(_OF_TURN, chat=chat_id, turn=number)]


def decisions_of(tx: Tx, chat_id: str, number: int) -> list[Decision]:
    return [
        decisions.decision_of(each) for each in of_turn(tx, chat_id, number) if each.key and each.state == "decided"
    ]


def chat_of(tx: Tx, actor: Actor, request_id: str) -> str:
    context, request_id = load_access(tx, actor), limits.name("request ID", request_id).lower()
    own = {"put_to": context.caller.id} if context.caller.is_guest else {}
    if chat_id := tx.scalar(select(requests.c.chat_id).filter_by(id=request_id, tenant_id=context.tenant.id, **own)):
        return str(chat_id)
    raise no_such_request()


def open_page(
    tx: Tx,
    actor: Actor,
    chat_id: str | None,
    limit: int,
    cursor: str | None,
    details: bool = True,
    ids: Sequence[str] | None = None,
    mine: bool = False,
) -> Page[Request]:
    """The tenant's open requests, or these, oldest first. Each chat whose details are shown gets an audit record."""
    context = load_access(tx, actor).require(access.BROWSE)
    its_turn = (turns.c.chat_id == requests.c.chat_id) & (turns.c.number == requests.c.number)
    query = (
        select(requests, turns.c.agent, turns.c.sender, _SENDER_REMOVED.label("sender_removed"))
        .select_from(requests.join(chats, chats.c.id == requests.c.chat_id).join(turns, its_turn))
        .where(*in_scope(requests, context, limits.chat_id(chat_id) if chat_id else None))
        .where(requests.c.state == "open" if ids is None else requests.c.id.in_(_checked(ids)))
        .where(chats.c.status == "live", _is_listed(context, mine))
        .where((requests.c.turn_at >= context.retention.oldest) | is_held())
    )
    order = requests.c.created_at, requests.c.id
    found = paging.page(tx, query, order, limit, cursor, lambda row: _view(tx, context, row, details))
    shown = (view for view in found.rows if (view.arguments, view.question) != (None, None))
    for there in [load_access(tx, actor, each) for each in {view.chat_id for view in shown}]:
        audit.record(tx, there, audit.VIEW, what="request")
    return found


def _is_listed(context: AccessContext, mine: bool) -> ColumnElement[bool]:
    """Of those that are put to a sender, only operators and admins are told of other people's."""
    caller = context.caller
    is_own = requests.c.put_to == caller.id
    if caller.is_guest:
        return is_own & ((chats.c.owner_id == caller.id) | is_shared_with(literal(caller.id)))
    if mine:
        return is_own
    return true() if caller.is_at_least("operator") else is_own | requests.c.put_to.is_(None)


def _checked(ids: Sequence[str]) -> list[str]:
    if not isinstance(ids, list | tuple):
        raise Invalid("The requests' IDs must be a list.")
    if len(ids) > limits.PAGE_ROWS:
        raise TooLarge(f"At most {limits.PAGE_ROWS} requests can be asked for by ID. Ask in parts.")
    return [limits.name("request ID", each).lower() for each in ids]


def _view(tx: Tx, context: AccessContext, row: Row, with_details: bool) -> Request:
    is_own, details = row.put_to == context.caller.id, None
    if is_own:  # that takes access to its chat too
        context = load_access(tx, context.actor, row.chat_id)
    may_decide = decisions.refusal(context, row.kind, row.put_to, sender_removed=row.sender_removed) is None
    may_decide = may_decide and row.kind != "workflow"
    # Details are shown only so that it can be decided. A sender's own question stays, as part of their conversation.
    is_due = row.state == "open" or (is_own and row.kind == "question")
    if may_decide and with_details and is_due and (is_own or not row.put_to):
        details = text_or_none(tx.key(row.chat_id), requests.c.details, row.details, id=row.id)
    stored = row.reply and text_or_none(tx.key(row.chat_id), requests.c.reply, row.reply, id=row.id)
    reply = msgspec.json.decode(stored, type=Reply) if stored else None
    return Request(
        id=row.id,
        chat_id=row.chat_id,
        turn_id=row.turn_id,
        agent=row.agent,
        kind=row.kind,
        name=row.name,
        created_at=moment(row.created_at),
        sender=row.sender,
        sender_removed=bool(row.sender_removed),
        state=reply.verdict if reply else "open" if row.state == "open" else "closed",
        decided_by=reply.by if reply else None,
        may_decide=may_decide,
        to="sender" if row.put_to else "operators",
        answer=reply.text if reply and details else None,
        **msgspec.structs.asdict(msgspec.json.decode(details or "{}", type=Details)),
    )
