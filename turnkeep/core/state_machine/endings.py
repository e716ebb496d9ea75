"""A turn is done, fails or is stopped."""

from typing import Any

from msgspec.structs import replace

from turnkeep.core import access
from turnkeep.core.access_context import AccessContext
from turnkeep.core.commands import Stop
from turnkeep.core.endings import Ending
from turnkeep.core.memory import Memory
from turnkeep.core.records import TurnRow, as_json
from turnkeep.core.refusals import no_such_turn
from turnkeep.core.state_machine import metering
from turnkeep.core.state_machine.draft import Draft, loaded
from turnkeep.core.stored_parts import answer_columns
from turnkeep.core.transitions import Cancel, CloseRequests, Delete, DropContexts, Lookups


def stop_turn(draft: Draft, stop: Stop, context: AccessContext, found: Lookups) -> str:
    """Stopping a turn that has ended changes nothing, so a stop may race with the end."""
    turn = draft.current if stop.turn is None and draft.current else found.turn
    if turn is None:
        raise no_such_turn()
    relation = replace(context.relation, sent_turn=turn.sender_id == context.caller.id)
    replace(context, relation=relation).require(access.STOP)
    if draft.current and draft.current.id == turn.id:
        end_current(draft, loaded(draft.before.output))
    elif queued := draft.queued(turn.id):
        queued.message = turn.message
        end_queued(draft, queued, Ending("cancelled"))
        draft.note_activity()
    return turn.id


def cancel(draft: Draft, given: Cancel) -> None:
    for queued in [turn for turn in draft.whole_queue() if turn.id in given.turn_ids]:
        end_queued(draft, queued, Ending("cancelled"))
    if draft.current and draft.current.id in given.turn_ids:
        end_current(draft, loaded(draft.before.output))


def end_current(draft: Draft, ending: Ending) -> None:
    chat, turn = draft.chat, loaded(draft.current)
    if ending.state != "done" and (following := draft.queued(turn.handed_over_to)):
        _withdraw_hand_over(draft, turn, following, router_failed=ending.state == "failed")
    _write_ending(draft, turn, ending)
    if ending.state != "failed" and not turn.retry_of:  # otherwise a later retry goes on from the journal
        draft.writes.append(Delete("journal", turn.number))
    if chat.waits:
        draft.writes.append(CloseRequests(turn.number))
    draft.current, chat.deciders = None, None
    chat.state, chat.waits, chat.epoch, chat.agent = ending.state, "", chat.epoch + 1, turn.agent
    draft.note_activity("" if ending.state == "failed" else ending.answer, turn.created_at)


def _withdraw_hand_over(draft: Draft, turn: TurnRow, following: TurnRow, *, router_failed: bool) -> None:
    """If it can, a failure leaves no trace of the hand-over, so that the router's turn is the latest to retry."""
    chat = draft.chat
    if router_failed:
        draft.update(turn, handed_over_to=None)
    if router_failed and following.number == chat.turns == turn.number + 1:
        draft.queue.remove(following)
        draft.writes.append(Delete("turn", following.number))
        chat.turns, chat.last_turn_at = turn.number, turn.created_at
        draft.set_head(turn)
    else:
        end_queued(draft, following, Ending("cancelled"))


def end_queued(draft: Draft, turn: TurnRow, ending: Ending) -> None:
    draft.queue.remove(turn)
    _write_ending(draft, turn, ending)
    draft.writes.append(Delete("pin", turn.number))


def _write_ending(draft: Draft, turn: TurnRow, ending: Ending) -> None:
    finish = (ending.finish or "complete") if ending.state == "done" else None
    fields: dict[str, Any] = {"state": ending.state, "ended_at": draft.now, "finish": finish}
    if failure := ending.failure:
        fields |= {"error_code": failure.code, "error": failure.sentence, "error_detail": failure.detail}
    if ending.state == "failed":
        draft.chat.failed += 1
    else:
        message = turn.message if isinstance(turn.message, str) else None
        fields |= answer_columns(message, ending, finish) | {"message_context": None}
        if ending.memory and ending.memory != Memory():
            fields["memory"] = as_json(ending.memory)
        if ending.state == "done" and turn.retry_of:
            draft.writes.append(DropContexts(turn.retry_of))
    fields |= metering.usage_after(draft, turn, ending.usage) | {"agent_usage": None}
    draft.update(turn, **fields, reasoning=ending.reasoning or None)
