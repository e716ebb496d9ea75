"""Turns that are due to run but have no worker yet, and what a turn's activity needs to know without claiming it."""

from msgspec import Struct
from sqlalchemy import bindparam, select

from turnkeep.core import transitions
from turnkeep.core.records import ChatRow, TurnRow
from turnkeep.core.shares import Claimant
from turnkeep.core.stream import DelayCause, Event
from turnkeep.core.wire import Work
from turnkeep.services.chats import changing
from turnkeep.services.turns import stream
from turnkeep.store.rows import CHAT, TURN_FACTS
from turnkeep.store.tables import chats, turns
from turnkeep.store.topics import text_topic
from turnkeep.store.transaction import Tx, runs_on_loop

_THIS_TURN = (turns.c.chat_id == bindparam("chat")) & (turns.c.number == bindparam("number"))
_DUE = (
    select(*CHAT.columns, *TURN_FACTS.columns)
    .join_from(turns, chats, (chats.c.id == turns.c.chat_id) & (chats.c.current == turns.c.number))
    .where(_THIS_TURN, chats.c.round == bindparam("round"), chats.c.state == "running", chats.c.status == "live")
)
_ERROR_CODE = select(turns.c.error_code).where(_THIS_TURN)


class Due(Struct):
    chat: ChatRow
    turn: TurnRow


def claimant(chat: ChatRow, turn: TurnRow) -> Claimant:
    return Claimant(chat.tenant_id, turn.sender_id, is_job=chat.trigger is not None)


@runs_on_loop
def due(tx: Tx, chat_id: str, work: Work) -> Due | None:
    """None if this work is no longer open."""
    row = tx.one(_DUE, chat=chat_id, number=work.turn, round=work.round)
    return Due(CHAT.of(row), TURN_FACTS.of(row)) if row else None


def note(tx: Tx, chat_id: str, work: Work, cause: DelayCause) -> None:
    """Tell the turn's readers what it waits for."""
    change = changing.load(tx, chat_id)
    if not (change and change.snapshot.work == work and (turn := change.state.current)) or turn.delayed_by == cause:
        return
    change.apply(transitions.Delay(cause))
    change.commit()
    earlier = stream.events(tx, chat_id, turn.number)
    new = [Event("resumed")] if earlier and earlier[-1].type == "waiting" else []
    for offset, event in enumerate([*new, Event("delayed", cause=cause)], len(earlier) + 1):
        event.offset = offset
        stream.append(tx, [(turn, event)])
    tx.topics.add(text_topic(chat_id))


@runs_on_loop
def error_code(tx: Tx, chat_id: str, work: Work) -> str | None:
    code: str | None = tx.scalar(_ERROR_CODE, chat=chat_id, number=work.turn)
    return code
