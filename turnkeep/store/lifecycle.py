"""How a turn begins and ends. The caller holds the chat's lock, and saves the chat afterwards."""

from contextlib import suppress
from typing import Literal

import msgspec
from msgspec import Struct
from sqlalchemy import bindparam, func, select, update

from turnkeep.core import access, titles
from turnkeep.core.journal import spent_on
from turnkeep.core.refusals import Corrupt, Refused
from turnkeep.core.stream import reasoning_of, text_of
from turnkeep.core.usage import Usage
from turnkeep.core.window import PART_BYTES, carry
from turnkeep.store import pins, stream, turns
from turnkeep.store.records import ChatRow, TenantRow, TurnRow, as_json, turn_field, usage_of
from turnkeep.store.standing import stand
from turnkeep.store.tables import chats, list_rows, requests
from turnkeep.store.tables import turns as turns_table
from turnkeep.store.transaction import Tx, UpdateFrom
from turnkeep.store.wakeups import state_topic

_LIVE_FIELDS = ChatRow.__struct_fields__[ChatRow.__struct_fields__.index("version") :]
_SAVE = UpdateFrom(chats, _LIVE_FIELDS, chats.c.id == bindparam("chat"))
_LISTED = list_rows.c.chat_id == bindparam("chat"), list_rows.c.listed
_UNPUBLISH = update(list_rows).where(*_LISTED).values(pending=bindparam("version"))
_ENDING_FIELDS = ("state", "ended_at", "usage", "carried", "error", "answer", "reasoning")
_END = update(turns_table).where(*turns.NUMBERED).values({name: bindparam(f"new_{name}") for name in _ENDING_FIELDS})
_SET_STATE = update(turns_table).where(*turns.NUMBERED).values(state=bindparam("new_state"))
_SO_FAR = select(turns_table.c.created_at, turns_table.c.usage, func.length(turns_table.c.message)).where(
    *turns.NUMBERED
)
_NEXT_QUEUED = (
    select(turns_table)
    .where(turns.IN_CHAT, turns_table.c.number > bindparam("after"), turns_table.c.state == "queued")
    .order_by(turns_table.c.number)
    .limit(1)
)
_LAST_AGENT = (
    select(turns_table.c.agent)
    .where(turns.IN_CHAT, turns_table.c.number >= bindparam("begun"))
    .where((turns_table.c.number == bindparam("begun")) | (turns_table.c.state == "queued"))
    .order_by(turns_table.c.number.desc())
    .limit(1)
)
_CLOSE_REQUESTS = (
    update(requests)
    .where(requests.c.chat_id == bindparam("chat"), requests.c.number == bindparam("turn"), requests.c.state == "open")
    .values(state="closed")
)


class Ending(Struct, frozen=True):
    state: Literal["done", "failed", "cancelled"]
    answer: str = ""
    reasoning: str = ""
    error: str = ""
    usage: Usage = Usage()


def save(tx: Tx, chat: ChatRow, *, publish: bool = True) -> None:
    """Write the chat as its next version. With `publish`, its rows enter the lists' outbox."""
    chat.version += 1
    _SAVE.run(tx, chat, chat=chat.id)
    if publish and chat.owner_id and not chat.trigger:
        tx.run(_UNPUBLISH, chat=chat.id, version=chat.version)
    tx.topics.add(state_topic(chat.id))


def note_activity(tx: Tx, chat: ChatRow, said: str = "", said_at: int = 0) -> None:
    chat.activity_at, chat.activity_count = max(tx.now, chat.activity_at), chat.activity_count + 1
    if preview := titles.preview(said):
        chat.preview, chat.preview_at = tx.key(chat.id).seal_text(preview, "preview"), said_at


def set_title(tx: Tx, chat: ChatRow, title: str, source: Literal["opening", "model", "person"], at: int) -> None:
    chat.title, chat.title_source, chat.title_at = tx.key(chat.id).seal_text(title, "title"), source, at


def set_state(tx: Tx, chat: ChatRow, state: Literal["running", "waiting"]) -> None:
    """Move the current turn. The new epoch fences off any attempt that still runs."""
    chat.state, chat.epoch, chat.attempts = state, chat.epoch + 1, 0
    tx.run(_SET_STATE, chat=chat.id, turn=chat.current, new_state=state)


def begin(tx: Tx, chat: ChatRow, turn: TurnRow, message: str) -> None:
    chat.state, chat.current, chat.round, chat.attempts = "running", turn.number, 0, 0
    note_activity(tx, chat, message, turn.created_at)


def end_current(tx: Tx, tenant: TenantRow, chat: ChatRow, ending: Ending) -> None:
    """End the turn that runs or waits, and begin the next that is queued."""
    number = chat.current
    created_at = write_ending(tx, chat, number, ending)
    stream.drop_journal(tx, chat.id, number)
    if chat.waits:
        tx.run(_CLOSE_REQUESTS, chat=chat.id, turn=number)
    chat.state, chat.current, chat.waits, chat.epoch = ending.state, 0, "", chat.epoch + 1
    note_activity(tx, chat, ending.answer, created_at)
    while chat.queued and not chat.current:
        row = tx.one(_NEXT_QUEUED, chat=chat.id, after=number)
        chat.queued = chat.queued - 1 if row else 0
        if row:
            _begin_queued(tx, tenant, chat, TurnRow(*row))
            if not chat.current:
                settle_agent(tx, chat, number)


def settle_agent(tx: Tx, chat: ChatRow, begun: int) -> None:
    """A queued turn that ends without running takes the chat over for nobody. `begun` is the last turn that ran."""
    chat.agent = tx.scalar(_LAST_AGENT, chat=chat.id, begun=begun)


def _begin_queued(tx: Tx, tenant: TenantRow, chat: ChatRow, turn: TurnRow) -> None:
    try:
        if not turn.opens:
            stand(tx, turn.sender_in(tenant), chat.id).require(access.CONTINUE)
        message = turns.message_of(tx.key(chat.id), turn)
    except (Refused, Corrupt) as why:
        write_ending(tx, chat, turn.number, Ending("failed", error=f"The queued message did not run. {why}"))
        pins.drop(tx, chat.id, turn.number)
    else:
        begin(tx, chat, turn, message)
        set_state(tx, chat, "running")


def write_ending(tx: Tx, chat: ChatRow, number: int, ending: Ending) -> int:
    """Returns when the turn was sent."""
    key = tx.key(chat.id)
    [(created_at, spent, message_size)] = tx.all(_SO_FAR, chat=chat.id, turn=number)
    texts = {"error": ending.error or None, "reasoning": ending.reasoning or None, "answer": None, "carried": None}
    if ending.state == "failed":
        chat.failed += 1
    else:
        texts["answer"] = ending.answer
        if max(message_size, len(ending.answer)) > PART_BYTES:
            with suppress(Corrupt):
                message = turns.message_of(key, turns.numbered(tx, chat.id, number, whole=True))
                pair = carry(number, created_at, message, ending.answer, stopped=ending.state == "cancelled")
                texts["carried"] = msgspec.json.encode((pair.message, pair.answer)).decode()
    sealed = {
        f"new_{field}": None if text is None else key.seal_text(text, turn_field(number, field))
        for field, text in texts.items()
    }
    usage = as_json(usage_of(spent) + ending.usage)
    tx.run(_END, chat=chat.id, turn=number, new_state=ending.state, new_ended_at=tx.now, new_usage=usage, **sealed)
    chat.usage = as_json(usage_of(chat.usage) + ending.usage)
    return int(created_at)


def cut_short(tx: Tx, tenant: TenantRow, chat: ChatRow, error: str = "") -> None:
    """Stop the current turn, or fail it, from outside its attempt. Its answer is what readers have been given."""
    events, usage = [], Usage()
    try:
        events = stream.events(tx, chat.id, chat.current)
    except Corrupt as corrupt:
        error = error or str(corrupt)
    with suppress(Corrupt):
        usage = spent_on(stream.steps(tx, chat.id, chat.current).values())
    if events and events[-1].type in ("text", "reasoning"):
        usage += Usage(requests=1, cost=None)  # a request that is cut off is billed, but reports nothing
    answer = "" if error else text_of(events)
    end_current(
        tx, tenant, chat, Ending("failed" if error else "cancelled", answer, reasoning_of(events), error, usage)
    )
