"""What waiting turns wait for: approvals, questions, budget and outside events."""

import uuid
from collections.abc import Sequence

import msgspec
from msgspec import Struct
from sqlalchemy import select, tuple_, update

from turnkeep.core import access, cursors, limits
from turnkeep.core.commands import Actor, Decide, SendEvent
from turnkeep.core.journal import Decision, Details, Reply, Wait, WaitKind
from turnkeep.core.refusals import AlreadyDecided, Invalid, NotFound, TooLarge, refuse
from turnkeep.core.views import Page, Request, moment
from turnkeep.store import audit, lifecycle, turns
from turnkeep.store.corruption import left_out_if_corrupt, resealed
from turnkeep.store.records import ChatRow, TurnRow
from turnkeep.store.standing import Standing, in_scope, is_held, stand
from turnkeep.store.tables import chats, requests
from turnkeep.store.tables import turns as turns_table
from turnkeep.store.transaction import Tx

_EARLY_EVENTS = 100
_HOW_TO_SETTLE: dict[WaitKind, str] = {
    "approval": "This request is for a tool's approval. Approve it or deny it.",
    "question": "This request is a question. Answer it, or stop the turn.",
    "budget": "This request is for more budget. Grant it or deny it.",
    "event": "This request waits for an outside event. Send its chat that event, or stop the turn.",
}


class _Request(Struct):
    id: str
    tenant_id: str
    chat_id: str
    number: int
    turn_id: str
    turn_at: int
    key: str | None
    kind: WaitKind
    name: str
    state: str
    created_at: int
    details: bytes | None = None
    reply: bytes | None = None

    def seal(self, tx: Tx, field: str, value: Details | Reply) -> bytes:
        return tx.key(self.chat_id).seal(msgspec.json.encode(value), f"request/{self.id}/{field}")

    def open(self, tx: Tx, field: str) -> bytes:
        return tx.key(self.chat_id).open(getattr(self, field) or b"", f"request/{self.id}/{field}")

    def is_denied(self, tx: Tx) -> bool:
        return not msgspec.json.decode(self.open(tx, "reply"), type=Reply).approved


def rule_for(kind: str) -> access.Rule:
    return access.DECIDE if kind in ("approval", "question") else access.GRANT


def _new(tx: Tx, turn: TurnRow, key: str | None, kind: WaitKind, name: str) -> _Request:
    where = turn.tenant_id, turn.chat_id, turn.number, turn.id, turn.created_at
    return _Request(str(uuid.uuid4()), *where, key, kind, name, "open", tx.now)


def of_turn(tx: Tx, chat_id: str, number: int) -> list[_Request]:
    query = select(requests).where(requests.c.chat_id == chat_id, requests.c.number == number)
    return [_Request(*row) for row in tx.all(query.order_by(requests.c.created_at))]


def decisions(tx: Tx, chat_id: str, number: int) -> list[Decision]:
    return [
        Decision(
            Wait(each.key, each.kind, each.name, Details() if each.details is None else _details(tx, each)),
            msgspec.json.decode(each.open(tx, "reply"), type=Reply),
        )
        for each in of_turn(tx, chat_id, number)
        if each.key and each.reply is not None
    ]


def _details(tx: Tx, request: _Request) -> Details:
    return msgspec.json.decode(request.open(tx, "details"), type=Details)


def copy(tx: Tx, decided: Sequence[_Request], turn: TurnRow) -> None:
    """Give decided requests to another turn: a retry, or the copy in a fork."""
    for old in decided:
        new = _new(tx, turn, old.key, old.kind, old.name)
        new.state, new.created_at = "decided", old.created_at
        for field in ("details", "reply"):
            if (sealed := getattr(old, field)) is not None:
                was, now = f"request/{old.id}/{field}", f"request/{new.id}/{field}"
                setattr(new, field, resealed(sealed, tx.key(old.chat_id), was, tx.key(new.chat_id), now))
        tx.insert(requests, new)


def wait(tx: Tx, chat: ChatRow, turn: TurnRow, waits: Sequence[Wait]) -> None:
    known = of_turn(tx, chat.id, turn.number)
    early = [request for request in known if request.key is None]
    for each in waits:
        if arrived := next((r for r in early if (r.kind, r.name) == (each.kind, each.name)), None):
            early.remove(arrived)
            tx.run(update(requests).where(requests.c.id == arrived.id).values(key=each.key))
        else:
            request = _new(tx, turn, each.key, each.kind, each.name)
            request.created_at = max([tx.now, *(other.created_at + 1 for other in known)])  # clocks may differ
            request.details = request.seal(tx, "details", each.details)
            tx.insert(requests, request)
    lifecycle.set_state(tx, chat, "waiting")
    lifecycle.note_activity(tx, chat)
    _resume_if_settled(tx, chat)


def _resume_if_settled(tx: Tx, chat: ChatRow) -> None:
    chat.waits = " ".join(sorted({r.kind for r in of_turn(tx, chat.id, chat.current) if r.state == "open"}))
    if not chat.waits:
        chat.round += 1
        lifecycle.set_state(tx, chat, "running")
    lifecycle.save(tx, chat)


def _settle(tx: Tx, chat: ChatRow, request: _Request, reply: Reply) -> None:
    decided = {"state": "decided", "reply": request.seal(tx, "reply", reply)}
    tx.run(update(requests).where(requests.c.id == request.id).values(decided))
    _resume_if_settled(tx, chat)


def _no_such_request() -> NotFound:
    return NotFound("There is no such request here. List the open requests for their IDs.")


def chat_of(tx: Tx, actor: Actor, request_id: str) -> str:
    tenant_id, request_id = stand(tx, actor).tenant.id, limits.name("request ID", request_id).lower()
    if row := tx.one(select(requests.c.chat_id).where(requests.c.id == request_id, requests.c.tenant_id == tenant_id)):
        return str(row[0])
    raise _no_such_request()


def decide(tx: Tx, by: Standing, command: Decide) -> str:
    row = tx.one(select(requests).where(requests.c.id == command.request.lower(), requests.c.chat_id == by.chat.id))
    if row is None or (request := _Request(*row)).turn_at < by.oldest:
        raise _no_such_request()
    _check_fit(command, request.kind)
    settled = AlreadyDecided("This request is decided already, or its turn has ended.")
    refuse(by.refusal(rule_for(request.kind)), None if request.state == "open" else settled)
    text = _answer(tx, request, command.text) if request.kind == "question" else command.text
    _settle(tx, by.chat, request, Reply(command.approve, text, command.tokens, command.cost))
    audit.record(
        tx, by, "request.decided", request=request.id, kind=request.kind, name=request.name, approved=command.approve
    )
    return request.turn_id


def _check_fit(command: Decide, kind: WaitKind) -> None:
    """An answer of "No" that is sent to an approval must not approve it."""
    fits = (
        kind != "event"
        and command.expects in (None, kind)
        and (command.approve if kind == "question" else not (command.approve and command.text))
        and (kind == "budget" or (command.tokens, command.cost) == (None, None))
    )
    if not fits:
        raise Invalid(_HOW_TO_SETTLE[kind])


def _answer(tx: Tx, request: _Request, text: str) -> str:
    if not text.strip():
        raise Invalid("A question needs an answer. Give one.")
    choices = msgspec.json.decode(request.open(tx, "details"), type=Details).choices
    if not choices or text in choices:
        return text
    alike = [choice for choice in choices if choice.strip().casefold() == text.strip().casefold()]
    if len(alike) != 1:
        raise Invalid("The answer must be one of the question's choices. Give one exactly.")
    return alike[0]


def send_event(tx: Tx, by: Standing, command: SendEvent) -> str:
    """An event that comes before its turn waits for it is kept for that turn."""
    chat = by.chat
    if not chat.current:
        raise NotFound("No turn of this chat is running or waiting, so nothing can take the event.")
    by.require(access.GRANT)
    known, reply = of_turn(tx, chat.id, chat.current), Reply(text=command.payload)
    if request := next((r for r in known if (r.state, r.kind, r.name) == ("open", "event", command.name)), None):
        _settle(tx, chat, request, reply)
    elif sum(request.key is None for request in known) >= _EARLY_EVENTS:
        raise TooLarge(f"This turn holds {_EARLY_EVENTS} events that it has not waited for. Check the event's name.")
    else:
        request = _new(tx, turns.numbered(tx, chat.id, chat.current), None, "event", command.name)
        request.state, request.reply = "decided", request.seal(tx, "reply", reply)
        tx.insert(requests, request)
    audit.record(tx, by, "event.sent", name=command.name)
    return request.turn_id


def open_page(
    tx: Tx, actor: Actor, chat_id: str | None, limit: int, cursor: str | None, details: bool = True
) -> Page[Request]:
    """The tenant's open requests, oldest first. Each chat whose details are shown gets an audit record."""
    by = stand(tx, actor).require(access.BROWSE)
    its_turn = (turns_table.c.chat_id == requests.c.chat_id) & (turns_table.c.number == requests.c.number)
    query = (
        select(requests, turns_table.c.agent)
        .select_from(requests.join(chats, chats.c.id == requests.c.chat_id).join(turns_table, its_turn))
        .where(*in_scope(requests, by, limits.chat_id(chat_id) if chat_id else None))
        .where(requests.c.state == "open", chats.c.status == "live")
    )
    if by.tenant.retention:
        query = query.where((requests.c.turn_at >= tx.now - by.tenant.retention) | is_held())
    if after := cursors.decode(cursor, tuple[cursors.Whole, cursors.Id]):
        query = query.where(tuple_(requests.c.created_at, requests.c.id) > after)
    rows = tx.all(query.order_by(requests.c.created_at, requests.c.id).limit(limits.page_size(limit) + 1))
    found = [(_Request(*row[:-1]), row[-1]) for row in rows[:limit]]
    views = [_view(tx, by, request, agent, details) for request, agent in found]
    for shown in {view.chat_id for view in views if details and view.may_decide and rule_for(view.kind).content}:
        audit.record(tx, stand(tx, actor, shown), audit.VIEW, what="request")
    return Page(views, cursors.encode((found[-1][0].created_at, found[-1][0].id)) if len(rows) > limit else None)


def _view(tx: Tx, by: Standing, request: _Request, agent: str, with_details: bool) -> Request:
    may_decide, details = by.refusal(rule_for(request.kind)) is None, Details()
    if may_decide and with_details:
        with left_out_if_corrupt(request.chat_id):
            details = msgspec.json.decode(request.open(tx, "details"), type=Details)
    return Request(
        id=request.id,
        chat_id=request.chat_id,
        turn_id=request.turn_id,
        agent=agent,
        kind=request.kind,
        name=request.name,
        created_at=moment(request.created_at),
        may_decide=may_decide,
        **msgspec.structs.asdict(details),
    )
