"""Reading a chat. `authorize` writes the audit record first, and every read that follows checks access again."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace
from sqlalchemy import bindparam, func

from turnkeep.core import access, cursors, decisions, guests
from turnkeep.core.access import Caller
from turnkeep.core.access_context import AccessContext
from turnkeep.core.commands import Actor
from turnkeep.core.importing.transcript import imported_turn_id
from turnkeep.core.records import ChatRow, TurnRow, usage_of
from turnkeep.core.refusals import no_such_chat, no_such_turn
from turnkeep.core.stream import ENDED, Event, retold, without_rejected
from turnkeep.core.views import ChatFacts, ChatPage, ChatState, Page, Pin, ReadNotice, TurnFacts, TurnResult, moment
from turnkeep.services.access import audit
from turnkeep.services.access.context import ACCESS_QUERY, content_of, load_access, load_access_with
from turnkeep.services.chats import changing, empty_paths, pins, ratings
from turnkeep.services.chats.catalogs import AgentNames
from turnkeep.services.lists import marks
from turnkeep.services.turns import lookup, paths, stream
from turnkeep.services.turns.following import Permit
from turnkeep.store import paging, tables
from turnkeep.store.backstop import ACCESS_STAMP
from turnkeep.store.content import kept, text_or_none
from turnkeep.store.paging import Query
from turnkeep.store.rows import TURN, TURN_FACTS, Fields
from turnkeep.store.tables import chats, chunks, turns
from turnkeep.store.transaction import Row, Tx, optimistic, runs_on_loop

_NOTICES = 50
_EVENTS_WITH_THE_TURN = 4
"""A reader who keeps up gets its events in the statement that checks its access. Each repeats that wide row."""
_ABILITIES = {
    "read": access.READ,
    "continue": access.CONTINUE,
    "fork": access.FORK,
    "stop": access.STOP,
    "share": access.SHARE,
    "unshare": access.UNSHARE,
    "rename": access.RENAME,
    "mark": access.MARK,
    "rate": access.RATE,
    "delete": access.DELETE,
}

_FIRST_KEPT = kept(turns, turns.c.depth).where(paths.IS_CHOSEN).order_by(turns.c.number).limit(1)
_COUNT_KEPT = kept(turns, func.count().label("kept")).where(paths.IS_CHOSEN)
# A turn is found by its ID each time, because an interrupt moves queued turns to later numbers.
_AND_TURN = ACCESS_QUERY.outerjoin(turns, (turns.c.chat_id == chats.c.id) & (turns.c.id == bindparam("turn")))
_CONTENT_ONCE_ENDED = Fields(TurnRow, turns, content=turns.c.ended_at.is_not(None))
_WITH_FACTS = _AND_TURN.add_columns(*TURN_FACTS.columns)
_WITH_RESULT = _AND_TURN.add_columns(*_CONTENT_ONCE_ENDED.columns)
_WITH_EVENTS = _WITH_FACTS.add_columns(*stream.COLUMNS, ACCESS_STAMP.label("access")).outerjoin(
    chunks, stream.CHUNKS_AFTER_OFFSET & (chunks.c.position <= bindparam("through"))
)


class Reader(Struct, frozen=True):
    """Someone at a chat, with the reason or the link that they offer for reading it."""

    actor: Actor
    chat_id: str
    reason: str | None = None
    link: str | None = None

    def require(self, tx: Tx, rule: access.Rule = access.READ) -> AccessContext:
        return load_access(tx, self.actor, self.chat_id, link=self.link).require_in_chat(rule, self.reason)

    def require_turn(
        self, tx: Tx, query: Query, turn_id: str, rule: access.Rule = access.READ, /, **values: Any
    ) -> tuple[AccessContext, Sequence[Row]]:
        context, rows = load_access_with(tx, query, self.actor, self.chat_id, link=self.link, turn=turn_id, **values)
        if not context.is_live:
            raise no_such_chat()
        if rows[0].turns_id is None or not context.retention.keeps(rows[0].turns_created_at):
            raise no_such_turn()
        return context.require(rule, self.reason), rows


@optimistic
def authorize(tx: Tx, reader: Reader, what: str) -> None:
    context = reader.require(tx)
    if empty_paths.may_have_one(context.chat) and (change := changing.load(tx, reader.chat_id)):
        empty_paths.leave(tx, change)
    audit.record_read(tx, context, what, reader.reason)


@optimistic
def authorize_turn(tx: Tx, reader: Reader, what: str, turn_id: str) -> int:
    """Returns the turn's number."""
    context, [row] = reader.require_turn(tx, _WITH_FACTS, turn_id)
    audit.record_read(tx, context, what, reader.reason)
    return int(row.turns_number)


def state_for(caller: Caller, chat: ChatRow) -> ChatState:
    return "waiting_for_you" if decisions.waits_for(caller, chat) else chat.state


def _turns_kept(tx: Tx, context: AccessContext) -> int:
    """Turns expire in order. They are counted only where a deletion, or erasing a fork's source, can leave a gap."""
    chat, content = context.chat, content_of(tx, context)
    if chat.forked_from or chat.deletions:
        return int(content.all(_COUNT_KEPT)[0].kept)
    first = content.one(_FIRST_KEPT)
    return chat.depth + 1 - int(first.depth) if first else 0


def _facts(tx: Tx, context: AccessContext) -> ChatFacts:
    chat = context.chat
    can = [name for name, rule in _ABILITIES.items() if context.refusal(rule) is None]
    if chat.trigger:
        can = [name for name in can if name in ("read", "stop", "rate", "delete")]
    if "read" not in can and context.refusal(access.READ, "a reason") is None:
        can.append("read_with_reason")
    whole = ChatFacts(
        id=chat.id,
        tenant=context.tenant.name,
        agent=AgentNames(tx, context.caller).of_chat(chat),
        owner=chat.owner,
        state=state_for(context.caller, chat),
        turn_count=chat.depth,
        turns_gone=chat.depth - _turns_kept(tx, context),
        titled_at=moment(chat.title_at) if context.retention.title(chat) else None,
        queued=chat.queued,
        latest_turn=chat.latest_turn,
        waits=tuple(chat.waits.split()),
        created_at=moment(chat.created_at),
        last_activity=moment(chat.activity_at),
        usage=usage_of(chat.usage),
        trigger=chat.trigger,
        forked_from=chat.forked_from,
        can=tuple(can),
        marks=marks.of(tx, context.caller.id, chat) if "mark" in can else None,
    )
    return guests.chat_for(context.caller, chat, whole)


@runs_on_loop
def facts(tx: Tx, reader: Reader) -> ChatFacts:
    return _facts(tx, reader.require(tx, access.FACTS))


@runs_on_loop
def turn_facts(tx: Tx, reader: Reader, turn_id: str, rule: access.Rule = access.FACTS) -> TurnFacts:
    context, [row] = reader.require_turn(tx, _WITH_FACTS, turn_id, rule)
    return lookup.facts(content_of(tx, context), TURN_FACTS.of(row), context.caller)


def locate(tx: Tx, actor: Actor, turn_id: str) -> str:
    """The chat in which a turn was said."""
    if chat_id := lookup.chat_by_turn_id(tx, load_access(tx, actor), turn_id):
        return turn_facts(tx, Reader(actor, chat_id), turn_id).chat_id
    raise no_such_turn()


def page(tx: Tx, reader: Reader, limit: int, cursor: str | None, through: int | None = None) -> ChatPage:
    """The end of the chosen path, or of the path `through` a turn. A cursor keeps to its path after a switch."""
    context = reader.require(tx)
    chat, content = context.chat, content_of(tx, context)
    last = cursors.decode(cursor, cursors.Whole) or through
    path = paths.through(tx, chat.id, last) if last else None
    on_path = kept(turns, *TURN.columns).where(paths.is_on(path))
    newest = paging.page(content, on_path, [turns.c.number], limit, cursor, TURN.of, descending=True)
    title = text_or_none(content.key, chats.c.title, context.retention.title(chat))
    return ChatPage(
        **asdict(_facts(tx, context)),
        title=title,
        title_by_model=title is not None and chat.title_source == "model",
        data_subject=guests.subject_for(context.caller, text_or_none(content.key, chats.c.subject, chat.subject)),
        turns=lookup.results(content, newest.rows[::-1], context.caller),
        cursor=newest.cursor,
        pins=pins.of_chat(content, path if through else None),
        ratings=ratings.of_turns(content, newest.rows, context.caller),
        reads=[] if context.refusal(access.SEE_READS) else _notices(tx, context, _NOTICES, None).rows,
    )


def notices(tx: Tx, reader: Reader, limit: int, cursor: str | None) -> Page[ReadNotice]:
    return _notices(tx, reader.require(tx, access.SEE_READS), limit, cursor)


def _notices(tx: Tx, context: AccessContext, limit: int, cursor: str | None) -> Page[ReadNotice]:
    if not context.tenant.read_notices:
        return Page([])
    found = audit.newest(tx, context, [tables.audit.c.event == audit.PRIVATE_VIEW], limit, cursor, context.chat.id)
    return Page([ReadNotice(record.actor, record.at, record.reason) for record in found.rows], found.cursor)


def list_pins(tx: Tx, reader: Reader) -> list[Pin]:
    context = reader.require(tx, access.CONTINUE)
    audit.record_read(tx, context, "pins", None)
    return pins.of_chat(content_of(tx, context))


@runs_on_loop
def result(tx: Tx, reader: Reader, turn_id: str) -> TurnResult | None:
    """The turn, once it has ended."""
    context, [row] = reader.require_turn(tx, _WITH_RESULT, turn_id)
    turn = _CONTENT_ONCE_ENDED.of(row)
    return lookup.results(content_of(tx, context), [turn], context.caller)[0] if turn.state in ENDED else None


@runs_on_loop
def events(tx: Tx, reader: Reader, turn_id: str, offset: int) -> tuple[list[Event], Permit | None]:
    """The events after an offset. They are read no earlier than the turn's state, so none comes after `end`."""
    context, rows = reader.require_turn(
        tx, _WITH_EVENTS, turn_id, offset=offset, through=offset + _EVENTS_WITH_THE_TURN
    )
    turn = TURN_FACTS.of(rows[0])
    # A fork and an import hold the answer, not how it streamed.
    if turn.origin or turn.id == imported_turn_id(turn.chat_id, turn.number):
        ended = result(tx, reader, turn_id)
        found = retold(ended.parts, ended.answer)[offset:] if ended else []
    elif any(row.position == offset + _EVENTS_WITH_THE_TURN for row in rows):
        found = stream.events(tx, turn.chat_id, turn.number, offset)
    else:
        found = stream.events_in(tx, turn.chat_id, turn.number, offset, rows)
    if not context.retention.keeps_tools(turn.created_at):
        found = [replace(event, arguments="", result="") for event in found]
    end = Event("end", state=turn.state, finish=turn.finish, error_code=turn.error_code, offset=offset + len(found))
    shown = without_rejected(guests.events_for(context.caller, turn, found)) + ([end] if turn.state in ENDED else [])
    # An outside identity is looked up before the statement that gives the stamp, which so cannot vouch for it.
    return shown, None if reader.actor.outside_user else Permit(context, turn, rows[0].access)
