"""A message, a retry or a hand-over is checked, and becomes a turn."""

from typing import Any

from turnkeep.core import access, admission, files
from turnkeep.core.access_context import AccessContext
from turnkeep.core.catalog import Catalog
from turnkeep.core.commands import Edit, Regenerate, Retry, SendTurn, checked
from turnkeep.core.endings import Failure
from turnkeep.core.records import PinRow, TurnRow, plain
from turnkeep.core.refusals import Invalid, OtherAgent, Refused, no_such_chat, no_such_turn, refuse
from turnkeep.core.state_machine import endings, pinning, queueing, waits
from turnkeep.core.state_machine.draft import Draft, loaded
from turnkeep.core.transitions import Audit, HandOver, Insert, Lookups

LOST_CALLS = Failure(
    "expired",
    "The failed turn's tool calls are no longer kept: they went with the tool log or a deleted turn. A retry could not "
    "tell which had run. Regenerate it or send a new message, either of which may run them again.",
)


def send(draft: Draft, sent: SendTurn, context: AccessContext, found: Lookups, catalog: Catalog) -> str:
    chat, turn_id, is_first = draft.chat, sent.turn_id or sent.id, draft.chat.status == "reserved"
    if chat.turns < chat.fork_after:  # the copying was cut off
        raise no_such_chat()
    if sent.after not in (None, chat.latest_turn) and found.turn is None:
        raise no_such_turn()
    if found.earlier_use:
        barred = context.refusal(access.START if sent.opens else access.CONTINUE)
        refuse(barred, admission.unless_repeat(sent, found.earlier_use, found.files, in_chat=chat.id))
        if found.earlier_use.answered:
            turn_id = found.earlier_use.answered.turn_id
    elif question := waits.question_answered_by(draft, sent, context):
        turn_id = waits.answer_by_message(draft, question, sent, context, found)
    else:
        barred = _start_refusal(draft, context, found) if is_first else context.refusal(access.CONTINUE)
        refuse(
            barred,
            admission.turn_id_used(turn_id) if sent.opens and not (is_first or context.relation.in_thread) else None,
            None if barred else files.unless_known(sent.files, found.files),
            None if barred else pinning.pin_refusal(draft, sent),  # it would tell a stranger what is pinned
            *admission.objections(
                sent, draft.thread(chat.agent, found if sent.data_subject else None), catalog, context.caller
            ),
        )
        if is_first:
            chat.trigger, chat.created_at = sent.trigger, draft.now
            draft.go_live(context)
        add_callers_turn(draft, sent, context, catalog, opens=is_first, files=files.as_stored(sent.files, found.files))
    if sent.reads_answer:
        draft.writes.append(Audit(context, "conversation.view", {"what": "answer"}))
    return turn_id


def _start_refusal(draft: Draft, context: AccessContext, found: Lookups) -> Refused | None:
    if not draft.chat.forked_from:
        return context.refusal(access.START)
    source = found.fork_source
    return source.refusal(access.FORK) if source and source.is_live else no_such_chat()


def sent_again(asked: Retry | Regenerate | Edit, original: TurnRow, **message: Any) -> SendTurn:
    """The turn that such a command stands for."""
    return SendTurn(
        id=asked.turn_id or asked.id,
        chat=asked.chat,
        actor=asked.actor,
        agent=original.agent,
        if_busy=asked.if_busy,
        context=asked.context,
        notify=asked.notify,
        traceparent=asked.traceparent,
        **message,
    )


def retry_turn(draft: Draft, retry: Retry, context: AccessContext, found: Lookups, catalog: Catalog) -> str:
    chat, failed, turn_id = draft.chat, found.turn, retry.turn_id or retry.id
    if failed is None:
        raise no_such_turn()
    # A retry of "the latest turn" that is sent again names the turn that it made.
    if failed.state != "failed" and failed.id != retry.turn_id:
        raise Invalid(f"Only a failed turn can be retried, and this one is {failed.state}. Send a new message.")
    # Starting takes no content permission, so neither does retrying one's own start.
    is_own_start = failed.opens and failed.sender_id == context.caller.id and not chat.forked_from
    context.require(access.START if is_own_start else access.CONTINUE)  # before the text can shape a refusal
    named = tuple(file.id for file in files.of_message(failed))
    again = sent_again(retry, failed, text=plain(failed.message, "message"), files=named, trigger=chat.trigger)
    if found.earlier_use:
        refuse(admission.unless_repeat(again, found.earlier_use, {}, in_chat=chat.id))
        return turn_id
    if failed.set_aside:  # its finished steps answered another conversation
        raise Invalid("That turn is in a version that was set aside. Switch to it first, or regenerate it.")
    if found.lost_calls:
        raise Invalid(LOST_CALLS.sentence)
    refuse(
        pinning.pin_refusal(draft, again),
        *admission.objections(again, draft.thread(failed.agent), catalog, context.caller),
    )
    chain: dict[str, Any] = {
        "retry_of": failed.retry_of or failed.id,
        "retry_chat_id": failed.retry_chat_id or failed.origin or chat.id,
    }
    if retry.context is None and failed.sender_id == context.caller.id:  # it may hold its sender's credentials
        chain["message_context"] = failed.message_context and plain(failed.message_context, "context")
    add_callers_turn(draft, again, context, catalog, opens=is_own_start, files=failed.files, **chain)
    return turn_id


def hand_over(draft: Draft, given: HandOver) -> str:
    """Queue a turn for another agent, as sent by the sender of the router's turn. Only the first call counts."""
    turn, catalog, sender = loaded(draft.current), given.catalog, given.sender
    if turn.handed_over_to:
        return turn.handed_over_to
    router = catalog.find(turn.agent)
    if not (router and router.router) or catalog.find(given.agent.strip()) is router:
        raise OtherAgent("Only the agent that is registered as the router can hand over, and only to another agent.")
    address: dict[str, Any] = {"id": given.turn_id, "chat": draft.chat.id, "actor": sender.actor}
    following = checked(SendTurn(**address, text=given.message, agent=given.agent, if_busy="queue"))
    refuse(*admission.objections(following, draft.thread(turn.agent), catalog, sender.caller))
    passed_on = {"message_context": turn.message_context, "traceparent": turn.traceparent, "notify": turn.notify}
    # A queued version will set the router's turn aside, and must find the hand-over among what follows that.
    first_version = next((at for at, queued in enumerate(draft.whole_queue()) if queued.replaces), None)
    queueing.add_turn(draft, following, sender, catalog, first_version, opens=turn.opens, **passed_on)
    draft.update(turn, handed_over_to=given.turn_id)
    return given.turn_id


def add_callers_turn(draft: Draft, sent: SendTurn, context: AccessContext, catalog: Catalog, **fields: Any) -> None:
    """Unlike a hand-over it may interrupt or pin a fact, and its sender has read the chat."""
    if draft.current and sent.if_busy == "interrupt":
        endings.end_current(draft, loaded(draft.before.output))
    if fact := pinning.fact_pinned_by(sent):
        pinning.drop_repeats(draft, fact)
    turn = queueing.add_turn(draft, sent, context, catalog, **fields)
    if fact:
        draft.writes.append(Insert(PinRow(draft.chat.id, turn.number, turn.created_at, fact)))
    draft.mark_read(context)
