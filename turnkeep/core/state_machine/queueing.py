"""A turn takes its place in the chat, and in time becomes the current one."""

from copy import copy
from typing import Any

from turnkeep.core import files, titles
from turnkeep.core.access_context import AccessContext
from turnkeep.core.catalog import Catalog
from turnkeep.core.commands import SendTurn
from turnkeep.core.endings import Ending, Failure
from turnkeep.core.records import TurnRow, as_json
from turnkeep.core.state_machine import endings
from turnkeep.core.state_machine.draft import Draft
from turnkeep.core.transitions import AttachFiles, Insert, Move, MoveTurns, RestOfQueue, TakeTurnId

EXPIRED = Failure("expired", "The message expired before it could be answered.")


def add_turn(
    draft: Draft, sent: SendTurn, sender: AccessContext, catalog: Catalog, place: int | None = None, **fields: Any
) -> TurnRow:
    """`place` is its index in the queue, by default the end."""
    chat, caller = draft.chat, sender.caller
    agent = sent.agent or draft.last_queued_agent() or chat.agent
    fields = {"message_context": as_json(sent.context) if sent.context else None, **fields}
    fields = {"traceparent": sent.traceparent, "notify": sent.notify, **fields}
    entry = catalog.find(agent)
    turn = TurnRow(
        chat_id=chat.id,
        number=chat.turns + 1,
        id=sent.turn_id or sent.id,
        tenant_id=chat.tenant_id,
        agent=entry.name if entry else agent,
        shown_tools="\n".join(entry.show_tools if entry else ()) or None,
        sender_id=caller.id,
        sender=caller.name,
        sender_is_person=caller.is_person,
        state="queued" if draft.current else "running",
        created_at=max(draft.now, chat.last_turn_at),
        parent=chat.head,
        depth=chat.depth + 1,
        message=sent.text,
        **fields,
    )
    chat.turns, chat.last_turn_at = turn.number, turn.created_at
    draft.set_head(turn)
    if draft.retention.title(chat) is None:
        draft.set_title(titles.opening_words(files.message_words(turn)), "opening", turn.created_at)
    if draft.current and draft.rest_of_queue and place is None:
        draft.rest_of_queue = RestOfQueue(draft.rest_of_queue.count + 1, turn.agent)
    elif draft.current:
        place = len(draft.queue) if place is None else place
        _overtake(draft, draft.whole_queue()[place:], turn)
        draft.queue.insert(place, turn)
    else:
        _overtake(draft, draft.whole_queue(), turn)
        _make_current(draft, turn)
    draft.writes += [Insert(copy(turn)), TakeTurnId(caller.own_key(turn.id))]
    if sent.files:
        draft.writes.append(AttachFiles(copy(turn), sent.files))
    return turn


def _overtake(draft: Draft, overtaken: list[TurnRow], turn: TurnRow) -> None:
    """The new turn takes the place of the first of these queued turns, and each of them takes the next one's."""
    moves = []
    for queued in reversed(overtaken):
        moves.append(Move(queued.number, turn.number, turn.parent, turn.depth))
        queued.number, turn.number = turn.number, queued.number
        queued.parent, turn.parent = turn.parent, queued.parent
        queued.depth, turn.depth = turn.depth, queued.depth
    if overtaken:
        draft.writes.append(MoveTurns(moves))
        draft.chat.latest_turn = overtaken[-1].id


def begin_queued(draft: Draft, message: str | Failure) -> None:
    turn = draft.queue[0]
    if not draft.retention.keeps(turn.created_at):
        message = EXPIRED
    if isinstance(message, Failure):
        endings.end_queued(draft, turn, Ending("failed", failure=message))
    else:
        del draft.queue[0]
        turn.message = message
        draft.update(turn, state="running")
        _make_current(draft, turn)


def _make_current(draft: Draft, turn: TurnRow) -> None:
    draft.current = turn
    draft.chat.state, draft.chat.round, draft.chat.attempts = "running", 0, 0
    draft.note_activity(files.message_words(turn), turn.created_at)
