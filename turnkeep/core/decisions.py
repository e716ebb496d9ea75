"""Who may settle a waiting turn's request, and which decision fits which kind of request."""

from collections.abc import Sequence

import msgspec

from turnkeep.core import access
from turnkeep.core.access import Caller
from turnkeep.core.access_context import AccessContext
from turnkeep.core.commands import Decide
from turnkeep.core.journal import Decision, Details, Reply, Wait, WaitKind
from turnkeep.core.records import ChatRow, RequestRow, plain
from turnkeep.core.refusals import AlreadyDecided, Forbidden, Invalid, Refused

_OPERATORS = "operators"
_HOW_TO_SETTLE: dict[WaitKind, str] = {
    "approval": "This request is for a tool's approval. Approve it or deny it.",
    "question": "This request is a question. Answer it, or stop the turn.",
    "budget": "This request is for more budget. Grant it or deny it.",
    "event": "This request waits for an outside event. Send its chat that event, or stop the turn.",
    "workflow": "This request waits for a workflow to close. Wait for that, or stop the turn.",
}


def rule_for(kind: str) -> access.Rule:
    return access.DECIDE if kind in ("approval", "question") else access.GRANT


def refusal(context: AccessContext, kind: str, put_to: str | None, *, sender_removed: bool) -> Refused | None:
    """Why the caller may not decide a request. Operators take over one whose sender is removed, to dismiss it."""
    if put_to == context.caller.id:
        return context.refusal(access.DECIDE_OWN)
    senders = Forbidden("This request is put to whoever sent the turn's message, and only they can decide it.")
    return context.refusal(rule_for(kind)) or (senders if put_to and not sender_removed else None)


def deciders(still_open: Sequence[RequestRow]) -> str | None:
    """A chat's column of that name."""
    whom = {each.put_to or _OPERATORS for each in still_open if rule_for(each.kind) is access.DECIDE}
    return " ".join(sorted(whom)) if whom - {_OPERATORS} else None


def senders_asked(chat: ChatRow) -> set[str]:
    return set((chat.deciders or "").split()) - {_OPERATORS}


def is_put_to(caller: Caller, chat: ChatRow) -> bool:
    """The chat waits for an approval or an answer from them, as its turn's sender."""
    return caller.id in senders_asked(chat)


def waits_for(caller: Caller, chat: ChatRow) -> bool:
    if is_put_to(caller, chat):
        return caller.content
    is_for_operators = _OPERATORS in (chat.deciders or _OPERATORS).split()
    needs_decision = any(rule_for(kind) is access.DECIDE for kind in chat.waits.split())
    return is_for_operators and needs_decision and access.refusal(access.DECIDE, caller) is None


def check_fit(decision: Decide, kind: WaitKind) -> None:
    """An answer of "No" that is sent to an approval must not approve it."""
    fits = (
        kind not in ("event", "workflow")
        and decision.expects in (None, kind)
        and (decision.approve if kind == "question" else not (decision.approve and decision.text))
        and (kind == "budget" or (decision.tokens, decision.cost) == (None, None))
    )
    if not fits:
        raise Invalid(_HOW_TO_SETTLE[kind])


def reply_to(request: RequestRow, decision: Decide, by: str) -> Reply:
    text = _answer(request, decision.text) if request.kind == "question" and decision.approve else decision.text
    return Reply(decision.approve, text, decision.tokens, decision.cost, by)


def reply_by_message(question: RequestRow, text: str, by: str) -> Reply:
    return Reply(text=_answer(question, text), by=by)


def was_answer(question: RequestRow, text: str) -> bool:
    given = decision_of(question).reply.text
    return text == given or (given in details_of(question).choices and _folded(text) == _folded(given))


def _folded(choice: str) -> str:
    return choice.strip().casefold()


def already_decided(request: RequestRow) -> AlreadyDecided:
    if request.state != "decided":
        return AlreadyDecided("This request's turn has ended, so there is nothing to decide.")
    reply = decision_of(request).reply
    return AlreadyDecided(f"This request was {reply.verdict} already{f', by {reply.by}' if reply.by else ''}.")


def sender_removed() -> Forbidden:
    return Forbidden("Whoever sent this turn's message has been removed, so it cannot go on. Deny its request.")


def _answer(question: RequestRow, text: str) -> str:
    if not text.strip():
        raise Invalid("A question needs an answer. Give one.")
    choices = details_of(question).choices
    if not choices or text in choices:
        return text
    alike = [choice for choice in choices if _folded(choice) == _folded(text)]
    if len(alike) != 1:
        raise Invalid("The answer must be one of the question's choices. Give one exactly.")
    return alike[0]


def details_of(request: RequestRow) -> Details:
    """An event that came before it was waited for has none."""
    return msgspec.json.decode("{}" if request.details is None else plain(request.details, "request"), type=Details)


def decision_of(request: RequestRow) -> Decision:
    reply = msgspec.json.decode(plain(request.reply or b"", "reply"), type=Reply)
    return Decision(Wait(request.key or "", request.kind, request.name, details_of(request)), reply)


def holds_for_retry(request: RequestRow, *, same_sender: bool) -> bool:
    """A denial is final. What was granted was granted to one sender, and a retry has a budget of its own."""
    if request.state != "decided" or request.kind == "budget":
        return False
    return same_sender or not decision_of(request).reply.approved
