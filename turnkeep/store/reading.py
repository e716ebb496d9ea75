"""Reading a chat. `authorize` writes the audit record first, and every read that follows checks access again."""

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import bindparam, func, select

from turnkeep.codecs.envelope import Key
from turnkeep.core import access, cursors, limits
from turnkeep.core.access import Caller
from turnkeep.core.commands import Actor
from turnkeep.core.refusals import no_such_turn
from turnkeep.core.stream import ENDED, Event, without_rejected
from turnkeep.core.views import ChatFacts, ChatPage, ChatState, Page, Pin, ReadNotice, TurnFacts, TurnResult, moment
from turnkeep.store import audit, pins, requests, stream, tables, turns
from turnkeep.store.corruption import left_out_if_corrupt
from turnkeep.store.records import TurnRow, usage_of
from turnkeep.store.standing import Standing, stand
from turnkeep.store.transaction import Tx, brief

_NOTICES = 50
_ABILITIES = {
    "read": access.READ,
    "continue": access.CONTINUE,
    "fork": access.FORK,
    "stop": access.STOP,
    "share": access.SHARE,
    "unshare": access.UNSHARE,
    "rename": access.RENAME,
    "mark": access.MARK,
}
_NEWEST = (
    select(tables.turns)
    .where(turns.IN_CHAT, tables.turns.c.number < bindparam("before"))
    .order_by(tables.turns.c.number.desc())
    .limit(bindparam("rows"))
)

_FIRST_KEPT = (
    select(tables.turns.c.number)
    .where(turns.IN_CHAT, tables.turns.c.created_at >= bindparam("oldest"))
    .order_by(tables.turns.c.number)
    .limit(1)
)
_COUNT_FROM = select(func.count()).where(turns.IN_CHAT, tables.turns.c.number >= bindparam("first"))


class Reader(Struct, frozen=True):
    """Someone at a chat, with what they offer for reading it."""

    actor: Actor
    chat_id: str
    reason: str | None = None
    link: str | None = None

    def stand(self, tx: Tx) -> Standing:
        return stand(tx, self.actor, self.chat_id, link=self.link)

    def admitted(self, tx: Tx, rule: access.Rule = access.READ) -> Standing:
        return self.stand(tx).require_in_chat(rule, self.reason)


@brief
def authorize(tx: Tx, reader: Reader, what: str) -> None:
    audit.record_read(tx, reader.admitted(tx), what, reader.reason)


@brief
def authorize_turn(tx: Tx, reader: Reader, what: str, turn_id: str) -> TurnRow:
    by = reader.stand(tx)
    turn = turns.named(tx, by, turn_id)
    audit.record_read(tx, by.require(access.READ, reader.reason), what, reader.reason)
    return turn


def state_for(caller: Caller, state: ChatState, waits: str) -> ChatState:
    rules = (requests.rule_for(kind) for kind in waits.split())
    return "waiting_for_you" if any(r is access.DECIDE and not access.refusal(r, caller) for r in rules) else state


def _turns_kept(tx: Tx, by: Standing) -> int:
    """Turns expire in order. Only a fork has to count them, since erasing a source can leave a gap."""
    chat = by.chat
    first: int = tx.scalar(_FIRST_KEPT, chat=chat.id, oldest=by.oldest) or chat.turns + 1
    return int(tx.scalar(_COUNT_FROM, chat=chat.id, first=first)) if chat.forked_from else chat.turns + 1 - first


def _facts(tx: Tx, by: Standing) -> ChatFacts:
    chat = by.chat
    can = [name for name, rule in _ABILITIES.items() if by.refusal(rule) is None]
    if chat.trigger:
        can = [name for name in can if name in ("read", "stop")]
    if "read" not in can and by.refusal(access.READ, "a reason") is None:
        can.append("read_with_reason")
    return ChatFacts(
        id=chat.id,
        tenant=by.tenant.name,
        agent=chat.agent,
        owner=chat.owner,
        state=state_for(by.caller, chat.state, chat.waits),
        turn_count=chat.turns,
        turns_gone=chat.turns - _turns_kept(tx, by),
        titled_at=moment(chat.title_at) if chat.title and chat.title_at >= by.oldest else None,
        queued=chat.queued,
        latest_turn=chat.latest_turn,
        waits=tuple(chat.waits.split()),
        created_at=moment(chat.created_at),
        last_activity=moment(chat.activity_at),
        usage=usage_of(chat.usage),
        trigger=chat.trigger,
        forked_from=chat.forked_from,
        can=tuple(can),
    )


@brief
def facts(tx: Tx, reader: Reader) -> ChatFacts:
    return _facts(tx, reader.admitted(tx, access.FACTS))


@brief
def turn_facts(tx: Tx, reader: Reader, turn_id: str) -> TurnFacts:
    return turns.facts(turns.named(tx, reader.admitted(tx, access.FACTS), turn_id))


def locate(tx: Tx, actor: Actor, turn_id: str) -> str:
    """The chat in which a turn was said."""
    if chat_id := turns.chat_of(tx, stand(tx, actor).tenant.id, turn_id):
        return turn_facts(tx, Reader(actor, chat_id), turn_id).chat_id
    raise no_such_turn()


def opened(key: Key | None, sealed: bytes | None, field: str) -> str | None:
    """A title, a preview or a subject's name. A corrupt one is left out, so that its chat still opens."""
    if key and sealed:
        with left_out_if_corrupt(key.id):
            return key.open_text(sealed, field)
    return None


def page(tx: Tx, reader: Reader, limit: int, cursor: str | None) -> ChatPage:
    return page_for(tx, reader.admitted(tx), limit, cursor)


def page_for(tx: Tx, by: Standing, limit: int, cursor: str | None) -> ChatPage:
    """For a caller whose access is settled."""
    chat, key = by.chat, tx.key(by.chat.id)
    before: int = cursors.decode(cursor, cursors.Whole) or chat.turns + 1
    rows = [TurnRow(*row) for row in tx.all(_NEWEST, chat=chat.id, before=before, rows=limits.page_size(limit) + 1)]
    rows = [turn for turn in rows if turn.created_at >= by.oldest]
    title = opened(key, chat.title, "title") if chat.title_at >= by.oldest else None
    return ChatPage(
        **asdict(_facts(tx, by)),
        title=title,
        title_by_model=title is not None and chat.title_source == "model",
        data_subject=opened(key, chat.subject, "subject"),
        turns=[turns.result(key, turn, by.caller) for turn in reversed(rows[:limit])],
        cursor=cursors.encode(rows[limit - 1].number) if len(rows) > limit else None,
        pins=pins.of_chat(tx, chat.id, by.oldest),
        reads=[] if by.refusal(access.SEE_READS) else _notices(tx, by, _NOTICES, None).rows,
    )


def notices(tx: Tx, reader: Reader, limit: int, cursor: str | None) -> Page[ReadNotice]:
    return _notices(tx, reader.admitted(tx, access.SEE_READS), limit, cursor)


def _notices(tx: Tx, by: Standing, limit: int, cursor: str | None) -> Page[ReadNotice]:
    if not by.tenant.read_notices:
        return Page([])
    found = audit.newest(tx, by, [tables.audit.c.event == audit.PRIVATE_VIEW], limit, cursor, by.chat.id)
    return Page([ReadNotice(record.actor, record.at, record.reason) for record in found.rows], found.cursor)


def list_pins(tx: Tx, reader: Reader) -> list[Pin]:
    by = reader.admitted(tx, access.CONTINUE)
    audit.record_read(tx, by, "pins", None)
    return pins.of_chat(tx, by.chat.id, by.oldest)


def _as_it_stands(tx: Tx, by: Standing, turn: TurnRow) -> TurnRow:
    """Found by its ID, since an interrupt moves queued turns to later numbers."""
    return turns.named(tx, by, turn.id)


@brief
def result(tx: Tx, reader: Reader, turn: TurnRow) -> TurnResult | None:
    """The turn, once it has ended."""
    by = reader.admitted(tx)
    if (turn := _as_it_stands(tx, by, turn)).state not in ENDED:
        return None
    return turns.result(tx.key(turn.chat_id), turns.numbered(tx, turn.chat_id, turn.number, whole=True), by.caller)


@brief
def events(tx: Tx, reader: Reader, turn: TurnRow, offset: int) -> list[Event]:
    """The events after an offset. The state is read first, so nothing comes after `end`."""
    turn = _as_it_stands(tx, reader.admitted(tx), turn)
    if turn.state == "queued":
        return []
    if turn.origin:  # a fork holds the answer, not how it streamed
        ended = result(tx, reader, turn)
        found = [Event("text", ended.answer, offset=1)] if ended and ended.answer and offset == 0 else []
    else:
        found = without_rejected(stream.events(tx, turn.chat_id, turn.number, offset))
    end = Event("end", state=turn.state, finish=turn.finish, error_code=turn.error_code, offset=offset + len(found))
    return [*found, end] if turn.state in ENDED else found
