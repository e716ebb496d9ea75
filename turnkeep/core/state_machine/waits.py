"""A turn waits for its requests, and resumes when the last is settled."""

import uuid
from copy import copy
from typing import Any, Literal

from msgspec.structs import replace

from turnkeep.core import access, admission, decisions, limits
from turnkeep.core.access_context import AccessContext
from turnkeep.core.commands import Decide, SendEvent, SendTurn
from turnkeep.core.endings import Failure
from turnkeep.core.journal import Reply, WaitKind
from turnkeep.core.records import RequestRow, as_json
from turnkeep.core.refusals import Invalid, NotFound, TooLarge, no_such_request, refuse
from turnkeep.core.state_machine import endings, metering
from turnkeep.core.state_machine.draft import Draft, loaded
from turnkeep.core.transitions import Audit, Insert, Lookups, Suspend, TakeTurnId

WAIT_RAN_OUT = Failure("wait_limit", "Nobody gave the turn what it waited for within its wait limit.")
NOBODY_DECIDED = "Nobody decided it in time, so the tool was not run."


def suspend(draft: Draft, given: Suspend) -> None:
    requests = loaded(draft.requests)
    metering.meter(draft, given.usage)
    for wait, request_id in zip(given.waits, given.request_ids, strict=True):
        early_events = (each for each in requests if (each.key, each.kind, each.name) == (None, wait.kind, wait.name))
        if arrived := next(early_events, None):
            draft.update(arrived, key=wait.key)
        else:
            is_senders = wait.to == "sender" and not draft.chat.trigger  # nobody is watching a one-off job
            put_to, details = loaded(draft.current).sender_id if is_senders else None, as_json(wait.details)
            _add_request(
                draft, request_id, wait.key, wait.kind, wait.name, state="open", put_to=put_to, details=details
            )
    draft.chat.wait_until = draft.now + round(given.wait_limit * 1e6) if given.wait_limit else 0
    _set_current_state(draft, "waiting")
    draft.note_activity()
    _resume_if_settled(draft)


def open_requests(draft: Draft) -> list[RequestRow]:
    return [request for request in loaded(draft.requests) if request.state == "open"]


def end_wait(draft: Draft, context: AccessContext) -> None:
    """An agent can go on without an approval. It cannot without an answer, an event or budget."""
    overdue = [request for request in open_requests(draft) if request.kind != "workflow"]
    for request in overdue:
        facts = {"request": request.id, "kind": request.kind, "name": request.name}
        draft.writes.append(Audit(context, "request.expired", facts))
    if any(request.kind != "approval" for request in overdue):
        endings.end_current(draft, replace(loaded(draft.before.output), state="failed", failure=WAIT_RAN_OUT))
    else:
        for request in overdue:
            settle(draft, request, Reply(approved=False, text=NOBODY_DECIDED))


def decide_request(draft: Draft, decision: Decide, context: AccessContext, found: Lookups) -> str:
    request = found.request
    if request is None or (context.caller.is_guest and request.put_to != context.caller.id):
        raise no_such_request()
    is_dismissed = found.sender_removed and not decision.approve  # of any kind, since the turn then fails
    if not is_dismissed:
        decisions.check_fit(decision, request.kind)
    still_open = [each for each in loaded(draft.requests) if each.id == request.id and each.state == "open"]
    settled = None if still_open else decisions.already_decided(request)
    refuse(decisions.refusal(context, request.kind, request.put_to, sender_removed=found.sender_removed), settled)
    if found.sender_removed and not is_dismissed:
        raise decisions.sender_removed()
    return _take_decision(draft, still_open[0], decisions.reply_to(request, decision, context.caller.name), context)


def _take_decision(draft: Draft, request: RequestRow, reply: Reply, context: AccessContext) -> str:
    settle(draft, request, reply)
    facts = {"request": request.id, "kind": request.kind, "name": request.name, "approved": reply.approved}
    draft.writes.append(Audit(context, "request.decided", facts))
    return request.turn_id


def question_answered_by(draft: Draft, sent: SendTurn, context: AccessContext) -> RequestRow | None:
    """The oldest that is open to its sender, unless the message interrupts or is for another agent."""
    if not (draft.current and decisions.is_put_to(context.caller, draft.chat)) or sent.if_busy == "interrupt":
        return None
    is_for_other_agent = (sent.agent or draft.current.agent).casefold() != draft.current.agent.casefold()
    if is_for_other_agent or (sent.opens and not context.relation.in_thread):
        return None
    own = (each for each in open_requests(draft) if (each.kind, each.put_to) == ("question", context.caller.id))
    return next(own, None)


def answer_by_message(
    draft: Draft, question: RequestRow, sent: SendTurn, context: AccessContext, found: Lookups
) -> str:
    context.require(access.DECIDE_OWN)
    if sent.files:
        raise Invalid("This message answers the agent's question, and an answer is text. Send the files after it.")
    reply = decisions.reply_by_message(question, sent.text, context.caller.name)
    refuse(*admission.misplaced(sent, draft.thread(draft.chat.agent, found if sent.data_subject else None)))
    renewed = {"message_context": sent.context and as_json(sent.context), "notify": sent.notify}
    draft.update(loaded(draft.current), **{field: value for field, value in renewed.items() if value})
    draft.update(question, answered_as=sent.turn_id or sent.id)
    draft.writes.append(TakeTurnId(context.caller.own_key(sent.turn_id or sent.id)))
    draft.mark_read(context)
    return _take_decision(draft, question, reply, context)


def send_event(draft: Draft, event: SendEvent, context: AccessContext, found: Lookups) -> str:
    """An event that comes before its turn waits for it is kept for that turn, as a request with no key."""
    if draft.current is None:
        raise NotFound("No turn of this chat is running or waiting, so nothing can take the event.")
    context.require(access.GRANT)
    if found.sender_removed:
        raise decisions.sender_removed()
    requests, reply = loaded(draft.requests), Reply(text=event.payload, by=context.caller.name)
    if waiting := [each for each in requests if (each.state, each.kind, each.name) == ("open", "event", event.name)]:
        settle(draft, waiting[0], reply)
    elif sum(request.key is None for request in requests) >= limits.EARLY_EVENTS:
        held = f"This turn holds {limits.EARLY_EVENTS} events that it has not waited for."
        raise TooLarge(f"{held} Check the event's name.")
    else:
        request_id = str(uuid.uuid5(uuid.UUID(draft.chat.id), f"{draft.current.id}\n{event.id}"))
        _add_request(draft, request_id, None, "event", event.name, state="decided", reply=as_json(reply))
    draft.writes.append(Audit(context, "event.sent", {"name": event.name}))
    return draft.current.id


def _add_request(draft: Draft, request_id: str, key: str | None, kind: WaitKind, name: str, **fields: Any) -> None:
    turn, requests = loaded(draft.current), loaded(draft.requests)
    created_at = max([draft.now, *(each.created_at + 1 for each in requests)])  # in order, though clocks differ
    place = turn.tenant_id, turn.chat_id, turn.number, turn.id, turn.created_at
    requests.append(RequestRow(request_id, *place, key, kind, name, created_at=created_at, **fields))
    draft.writes.append(Insert(copy(requests[-1])))


def settle(draft: Draft, request: RequestRow, reply: Reply) -> None:
    draft.update(request, state="decided", reply=as_json(reply))
    _resume_if_settled(draft)


def _resume_if_settled(draft: Draft) -> None:
    draft.chat.deciders = decisions.deciders(open_requests(draft))
    draft.chat.waits = " ".join(sorted({each.kind for each in loaded(draft.requests) if each.state == "open"}))
    if draft.chat.waits in ("", "workflow"):  # a workflow has time limits of its own
        draft.chat.wait_until = 0
    if not draft.chat.waits:
        draft.chat.round += 1
        _set_current_state(draft, "running")


def _set_current_state(draft: Draft, state: Literal["running", "waiting"]) -> None:
    draft.update(loaded(draft.current), state=state)
    draft.chat.state, draft.chat.epoch, draft.chat.attempts = state, draft.chat.epoch + 1, 0
