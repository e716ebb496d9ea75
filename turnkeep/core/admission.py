"""Whether a turn may join a chat, once access is settled."""

from collections.abc import Iterator

from msgspec import Struct

from turnkeep.core import limits
from turnkeep.core.catalog import Catalog, Entry, input_for
from turnkeep.core.commands import Turn
from turnkeep.core.privacy import same_subject
from turnkeep.core.refusals import (
    Busy,
    NoConversationInput,
    NotATurn,
    NotLatest,
    OtherAgent,
    OtherSubject,
    Refused,
    TooLarge,
)


class Thread(Struct, frozen=True, kw_only=True):
    """What a new turn would follow: a chat, the copied part of a fork, or nothing."""

    agent: str | None = None
    subject: str | None = None
    is_job: bool = False
    latest_turn: str | None = None
    is_busy: bool = False
    queued: int = 0


def is_hand_over(turn: Turn, thread: Thread, entry: Entry, catalog: Catalog) -> bool:
    """The router names its own turn as the one to follow, and another agent to follow it."""
    present = catalog.find(thread.agent) if thread.agent else None
    return bool(present and present.router and entry is not present and turn.after == thread.latest_turn)


def objections(turn: Turn, thread: Thread, catalog: Catalog) -> Iterator[Refused]:
    name = turn.agent or thread.agent or ""
    entry = catalog.find(name)
    if entry is None:
        yield catalog.unknown(name)
        return
    if entry.conversation_input is None and not turn.trigger:
        yield NoConversationInput(f"{entry.name} cannot chat: {entry.why_not}. Start it as a one-off job.")
    else:
        try:
            input_for(entry, turn.text)
        except Refused as unfit:
            yield unfit
    if thread.is_job:
        yield not_a_turn()
    if thread.agent and not _may_take_over(entry, thread.agent, catalog):
        yield OtherAgent(f"This chat is with {thread.agent}, and {entry.name} cannot take it over. Start a new chat.")
    if turn.data_subject and not same_subject(turn.data_subject, thread.subject):
        yield other_subject()
    if turn.after not in (None, thread.latest_turn):
        yield NotLatest(f"The latest turn is {thread.latest_turn!r}, not {turn.after!r}. Read it first, or fork.")
    if thread.is_busy and turn.if_busy == "refuse" and not is_hand_over(turn, thread, entry, catalog):
        yield Busy("A turn is still running or waiting. Try again later, queue the message, or interrupt.")
    elif thread.queued >= limits.QUEUED_TURNS and turn.if_busy != "interrupt":
        yield TooLarge(f"{limits.QUEUED_TURNS} turns are queued already. Wait for some to run, or stop them.")


def _may_take_over(entry: Entry, present: str, catalog: Catalog) -> bool:
    previous = catalog.find(present)
    named = present.casefold() in (name.casefold() for name in entry.continue_from)
    return entry is previous or named or bool(previous and previous.router)


def not_a_turn() -> NotATurn:
    return NotATurn("This is a one-off job, not a chat. Start a chat instead.")


def other_subject() -> OtherSubject:
    return OtherSubject("A chat keeps the data subject of its first turn. Leave it out, or start a new chat.")
