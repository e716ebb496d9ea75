"""Whether a turn may join a chat, once access is settled."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from turnkeep.core import decisions, files, guests, limits
from turnkeep.core.access import Caller
from turnkeep.core.access_context import AccessContext
from turnkeep.core.catalog import Catalog, Entry, input_for
from turnkeep.core.commands import SendTurn
from turnkeep.core.parts import FilePart
from turnkeep.core.privacy import same_subject
from turnkeep.core.records import Content, RequestRow, TurnRow, plain
from turnkeep.core.refusals import (
    AlreadyExists,
    Busy,
    Invalid,
    NoConversationInput,
    NotATurn,
    NotLatest,
    OtherAgent,
    OtherSubject,
    Refused,
    TooLarge,
    no_such_turn,
)


class Thread(Struct, frozen=True, kw_only=True):
    """What a new turn would follow: a chat, the copied part of a fork, or nothing."""

    agent: str | None = None
    subject: str | None = None
    is_job: bool = False
    latest_turn: str | None = None
    is_busy: bool = False
    queued: int = 0


class EarlierUse(Struct, frozen=True):
    """The turn that already has the ID under which a message is sent."""

    home: AccessContext
    """The sender, at the chat of that turn."""
    turn: TurnRow | None
    """None if it has expired."""
    subject: Content | None = None
    fork_point: str | None = None
    """If that chat is a fork: the ID of the last turn that it copied."""
    answered: RequestRow | None = None
    """Set, and `turn` is not, if the message under that ID made no turn but answered this question."""


def unless_repeat(
    turn: SendTurn,
    earlier: EarlierUse,
    named: Mapping[str, FilePart],
    *,
    in_chat: str | None = None,
    replaces: str | None = None,
) -> Refused | None:
    """`AlreadyExists`, unless this is the very request that first used its turn ID. `named` has its files."""
    home, chat, stored = earlier.home, earlier.home.chat, earlier.turn
    if question := earlier.answered:
        is_own = in_chat in (None, chat.id) and question.put_to == home.caller.id and not (replaces or turn.files)
        is_same = is_own and (home.relation.in_thread or not turn.opens) and decisions.was_answer(question, turn.text)
        return None if is_same else turn_id_used(str(question.answered_as))
    if stored is None:
        raise no_such_turn()
    was_first, subject = stored.number == chat.fork_after + 1, earlier.subject and plain(earlier.subject, "subject")
    fixed_subject = was_first and not chat.forked_from
    same = (
        in_chat in (None, chat.id)
        and stored.replaces == replaces
        and stored.sender_id == home.caller.id
        and (turn.opens == was_first or home.relation.in_thread)
        and (turn.agent or stored.agent).casefold() == stored.agent.casefold()
        and (same_subject(turn.data_subject, subject or None) or (turn.data_subject is None and not fixed_subject))
        and (not was_first or (turn.trigger, turn.fork and turn.fork.chat) == (chat.trigger, chat.forked_from))
        and (turn.fork is None or turn.fork.after in (None, earlier.fork_point))
        and plain(stored.message, "message") == turn.text
        and files.are_same(turn.files, named, files.of_message(stored))
    )
    return None if same else turn_id_used(stored.id)


def turn_id_used(turn_id: str) -> AlreadyExists:
    return AlreadyExists(f"The turn ID {turn_id!r}, or its chat, was used for a different request. Choose a new ID.")


def is_hand_over(turn: SendTurn, thread: Thread, entry: Entry, catalog: Catalog) -> bool:
    """The router names its own turn as the one to follow, and another agent to follow it."""
    present = catalog.find(thread.agent) if thread.agent else None
    return bool(present and present.router and entry is not present and turn.after == thread.latest_turn)


def objections(turn: SendTurn, thread: Thread, catalog: Catalog, sender: Caller) -> Iterator[Refused | None]:
    name = turn.agent or thread.agent or ""
    yield catalog.refusal(name, sender)
    if (entry := catalog.find(name)) is None:
        return
    if not turn.trigger and (cannot_chat := unless_it_chats(entry)):
        yield cannot_chat
    else:
        try:
            input_for(entry, turn.text)
        except Refused as unfit:
            yield unfit
    if turn.files and not entry.takes_files:
        yield Invalid(f"{entry.name} takes no files. Put what it needs into the message, or choose another agent.")
    if thread.is_job and not turn.trigger:  # the retry of a job has its trigger
        yield not_a_turn()
    if thread.agent and not _may_take_over(entry, thread.agent, catalog):
        present = guests.ANOTHER_AGENT if sender.is_guest else thread.agent
        yield OtherAgent(f"This chat is with {present}, and {entry.name} cannot take it over. Start a new chat.")
    yield from misplaced(turn, thread)
    if thread.is_busy and turn.if_busy == "refuse" and not is_hand_over(turn, thread, entry, catalog):
        yield Busy("A turn is still running or waiting. Try again later, queue the message, or interrupt.")
    elif thread.queued >= limits.QUEUED_TURNS and turn.if_busy != "interrupt":
        yield TooLarge(f"{limits.QUEUED_TURNS} turns are queued already. Wait for some to run, or stop them.")


def unless_it_chats(entry: Entry) -> Refused | None:
    if entry.conversation_input is None:
        return NoConversationInput(f"{entry.name} cannot chat: {entry.why_not}. Start it as a one-off job.")
    return None


def misplaced(turn: SendTurn, thread: Thread) -> Iterator[Refused]:
    """The chat is not as the message's sender takes it to be."""
    if turn.data_subject and not same_subject(turn.data_subject, thread.subject):
        yield other_subject()
    if turn.after not in (None, thread.latest_turn):
        yield NotLatest(f"The latest turn is {thread.latest_turn!r}, not {turn.after!r}. Read it first, or fork.")


def _may_take_over(entry: Entry, present: str, catalog: Catalog) -> bool:
    previous = catalog.find(present)
    named = present.casefold() in (name.casefold() for name in entry.continue_from)
    return entry is previous or named or bool(previous and previous.router)


def not_a_turn() -> NotATurn:
    return NotATurn("This is a one-off job, not a chat. Start a chat instead.")


def other_subject() -> OtherSubject:
    return OtherSubject("A chat keeps the data subject of its first turn. Leave it out, or start a new chat.")
