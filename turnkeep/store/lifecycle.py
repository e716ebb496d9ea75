"""How a turn begins and ends. The caller holds the chat's lock, and saves the chat afterwards."""

from contextlib import suppress
from typing import Literal

import msgspec
from sqlalchemy import bindparam, delete, select, update

from turnkeep.core import access, titles
from turnkeep.core.carrying import PART_BYTES, carry
from turnkeep.core.endings import Ending, Failure
from turnkeep.core.journal import spent_on
from turnkeep.core.refusals import Corrupt, Refused
from turnkeep.core.stream import reasoning_of, text_of
from turnkeep.core.usage import Usage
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
_END = UpdateFrom(
    turns_table,
    (
        "state",
        "ended_at",
        "usage",
        "agent_usage",
        "finish",
        "error_code",
        "handed_over_to",
        "carried",
        "error",
        "error_detail",
        "answer",
        "reasoning",
    ),
    *turns.NUMBERED,
)
_METER = UpdateFrom(turns_table, ("usage", "agent_usage"), *turns.NUMBERED)
_SET_STATE = update(turns_table).where(*turns.NUMBERED).values(state=bindparam("new_state"))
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


EXPIRED = Failure("expired", "The message expired before it could be answered.")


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


def end_current(tx: Tx, tenant: TenantRow, chat: ChatRow, ending: Ending, begin_next: bool = True) -> None:
    """End the turn that runs or waits, and begin the next that is queued."""
    number = chat.current
    turn = turns.numbered(tx, chat.id, number, whole=True)
    if ending.state != "done" and turn.handed_over_to:
        _withdraw_hand_over(tx, chat, turn, ending)
    write_ending(tx, chat, turn, ending)
    if ending.state != "failed" and not turn.retry_of:
        stream.drop_journal(tx, chat.id, number)
    if chat.waits:
        tx.run(_CLOSE_REQUESTS, chat=chat.id, turn=number)
    chat.state, chat.current, chat.waits, chat.epoch = ending.state, 0, "", chat.epoch + 1
    note_activity(tx, chat, ending.answer if ending.state != "failed" else "", turn.created_at)
    while begin_next and chat.queued and not chat.current:
        row = tx.one(_NEXT_QUEUED, chat=chat.id, after=number)
        chat.queued = chat.queued - 1 if row else 0
        if row:
            _begin_queued(tx, tenant, chat, TurnRow(*row))
            if not chat.current:
                settle_agent(tx, chat, number)


def _withdraw_hand_over(tx: Tx, chat: ChatRow, turn: TurnRow, ending: Ending) -> None:
    following = turns.find(tx, chat.id, turn.handed_over_to or "")
    if following is None or following.state != "queued":
        return
    if ending.state == "failed":
        turn.handed_over_to = None
    if ending.state == "failed" and following.number == chat.turns == turn.number + 1:
        tx.run(delete(turns_table).where(*turns.NUMBERED), chat=chat.id, turn=following.number)
        chat.turns, chat.queued, chat.latest_turn, chat.agent = turn.number, 0, turn.id, turn.agent
        chat.last_turn_at = turn.created_at
    else:
        stop_queued(tx, chat, following)


def stop_queued(tx: Tx, chat: ChatRow, turn: TurnRow) -> None:
    chat.queued -= 1
    write_ending(tx, chat, turns.numbered(tx, chat.id, turn.number, whole=True), Ending("cancelled"))
    pins.drop(tx, chat.id, turn.number)
    settle_agent(tx, chat, chat.current)
    note_activity(tx, chat)


def end_expired(tx: Tx, tenant: TenantRow, chat: ChatRow, oldest: int) -> bool:
    """Fail the current turn if it is past retention, and so on down the queue. Returns whether any was."""
    before = chat.current
    while oldest and chat.current and turns.numbered(tx, chat.id, chat.current).created_at < oldest:
        cut_short(tx, tenant, chat, EXPIRED)
    return chat.current != before


def settle_agent(tx: Tx, chat: ChatRow, begun: int) -> None:
    """A queued turn that ends without running takes the chat over for nobody. `begun` is the last turn that ran."""
    chat.agent = tx.scalar(_LAST_AGENT, chat=chat.id, begun=begun)


def _begin_queued(tx: Tx, tenant: TenantRow, chat: ChatRow, turn: TurnRow) -> None:
    try:
        if not turn.opens:
            stand(tx, turn.sender_in(tenant), chat.id).require(access.CONTINUE)
        message = turns.message_of(tx.key(chat.id), turn)
    except (Refused, Corrupt) as why:
        failure = Failure(
            "corrupt" if isinstance(why, Corrupt) else "access_lost", f"The queued message did not run. {why}"
        )
        write_ending(tx, chat, turn, Ending("failed", failure=failure))
        pins.drop(tx, chat.id, turn.number)
    else:
        begin(tx, chat, turn, message)
        set_state(tx, chat, "running")


def _count(chat: ChatRow, turn: TurnRow, spent: Usage) -> None:
    before = usage_of(turn.agent_usage or "{}")
    if spent.requests < before.requests:
        return
    cost = None if spent.cost is None or before.cost is None else spent.cost - before.cost
    more = Usage(
        spent.requests - before.requests,
        spent.input_tokens - before.input_tokens,
        spent.output_tokens - before.output_tokens,
        cost,
    )
    turn.agent_usage = as_json(spent)
    turn.usage, chat.usage = as_json(usage_of(turn.usage) + more), as_json(usage_of(chat.usage) + more)


def meter(tx: Tx, chat: ChatRow, spent: Usage) -> None:
    """Bring the current turn's usage, and the chat's, up to all that its agent has spent."""
    turn = turns.numbered(tx, chat.id, chat.current)
    _count(chat, turn, spent)
    _METER.run(tx, turn, chat=chat.id, turn=turn.number)


def write_ending(tx: Tx, chat: ChatRow, turn: TurnRow, ending: Ending) -> None:
    key, failure = tx.key(chat.id), ending.failure
    texts = {"reasoning": ending.reasoning or None}
    turn.state, turn.ended_at = ending.state, tx.now
    turn.finish = ending.finish or "complete" if ending.state == "done" else None
    if failure:
        turn.error_code = failure.code
        texts |= {"error": failure.sentence, "error_detail": failure.detail}
    if ending.state == "failed":
        chat.failed += 1
    else:
        texts["answer"] = ending.answer
        if max(len(turn.message), len(ending.answer)) > PART_BYTES:
            with suppress(Corrupt):
                pair = carry(
                    turn.number,
                    turn.created_at,
                    turns.message_of(key, turn),
                    ending.answer,
                    stopped=ending.state == "cancelled",
                    finish=turn.finish,
                )
                texts["carried"] = msgspec.json.encode((pair.message, pair.answer)).decode()
    for field, text in texts.items():
        setattr(turn, field, None if text is None else key.seal_text(text, turn_field(turn.number, field)))
    _count(chat, turn, ending.usage)
    _END.run(tx, turn, chat=chat.id, turn=turn.number)


def cut_short(
    tx: Tx, tenant: TenantRow, chat: ChatRow, failure: Failure | None = None, *, begin_next: bool = True
) -> None:
    """Stop the current turn, or fail it, from outside its attempt. Its answer is what readers have been given."""
    events, usage = [], Usage()
    try:
        events = stream.events(tx, chat.id, chat.current)
    except Corrupt as corrupt:
        failure = failure or Failure("corrupt", str(corrupt))
    with suppress(Corrupt):
        usage = spent_on(stream.steps(tx, chat.id, chat.current).values())
    if events and events[-1].type in ("text", "reasoning"):
        usage += Usage(requests=1, cost=None)  # a request that is cut off is billed, but reports nothing
    answer = "" if failure else text_of(events)
    ending = Ending("failed" if failure else "cancelled", answer, reasoning_of(events), usage, failure=failure)
    end_current(tx, tenant, chat, ending, begin_next)
