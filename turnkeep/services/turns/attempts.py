"""What an attempt at a turn reads and writes. It claims an epoch, and every write of it checks that epoch."""

import json
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import BigInteger, bindparam, cast, exists, func, insert, null, select

from turnkeep.core import state_machine, transitions
from turnkeep.core.carrying import Pair
from turnkeep.core.catalog import Catalog
from turnkeep.core.endings import Ending, Failure
from turnkeep.core.files import message_words
from turnkeep.core.journal import Call, Decision, Step, Wait
from turnkeep.core.memory import Memory
from turnkeep.core.records import ChatRow, TenantRow, TurnRow, plain
from turnkeep.core.refusals import Corrupt, TurnkeepError
from turnkeep.core.stream import Event
from turnkeep.core.usage import Usage
from turnkeep.core.window import History, Summary
from turnkeep.core.wire import Snapshot, Work
from turnkeep.services.access import members
from turnkeep.services.access.context import load_access
from turnkeep.services.chats import changing, pins
from turnkeep.services.chats.changing import ChatChange
from turnkeep.services.files import attached
from turnkeep.services.privacy import subjects
from turnkeep.services.turns import history, lookup, requests, retries, stream, tool_log
from turnkeep.store import tables
from turnkeep.store.backstop import ACCESS_STAMP
from turnkeep.store.json_table import entries
from turnkeep.store.tables import chats
from turnkeep.store.topics import text_topic
from turnkeep.store.transaction import Tx, optimistic, runs_on_loop

MAX_ATTEMPTS = 12

_LOAD = changing.LOAD.add_columns(
    exists().where(tables.pins.c.chat_id == chats.c.id).label("has_pins"),
    history.TURN_WITH_MEMORY.label("turn_with_memory"),
    ACCESS_STAMP.label("access"),
)
_THIS_CHAT, _SAME_EPOCH = chats.c.id == bindparam("chat"), chats.c.epoch == bindparam("claimed")
_EPOCH = select(chats.c.epoch).where(_THIS_CHAT, _SAME_EPOCH)
_LOCK_EPOCH = _EPOCH.with_for_update(read=True)
_UNLOCKED_EPOCHS = (
    select(chats.c.id, chats.c.epoch)
    .where(chats.c.id.in_(bindparam("chats", expanding=True)))
    .with_for_update(read=True, skip_locked=True)
)
_claimed = entries("postgresql")
_still_claimed = (
    select(chats.c.id)
    .join(_claimed, (chats.c.id == _claimed.c.key) & (chats.c.epoch == cast(_claimed.c.value, BigInteger)))
    .with_for_update(read=True, of=chats, skip_locked=True)
    .subquery()
)
_ANY_IS_LOST = select(func.count()).select_from(_still_claimed).scalar_subquery() < bindparam("count")
# It adds nothing, unless an epoch has moved on or a chat is locked: then a NULL aborts the writes that come with it.
_GUARD_EPOCHS = insert(tables.chunks).from_select(["chat_id"], select(null()).where(_ANY_IS_LOST))


class Superseded(TurnkeepError):
    """The turn was stopped, erased or taken over by another attempt."""


class Claim(Struct, kw_only=True):
    tenant: TenantRow
    chat: ChatRow
    turn: TurnRow
    message: str
    subject: str | None
    pairs: list[Pair]
    pins: list[str]
    summary: Summary | None
    memory: Memory
    message_context: dict[str, Any]
    state_mark: object
    """What the backstop finds for the chat's state, until that changes."""
    events: list[Event] = []
    steps: dict[str, Step] = {}
    decisions: list[Decision] = []
    """Oldest first. Several may share a key."""

    @property
    def origin(self) -> tuple[str, str]:
        """The chat ID and turn ID from which idempotency keys are made. A retry has those of the turn it repeats."""
        return self.turn.retry_chat_id or self.chat.id, self.turn.retry_of or self.turn.id

    @property
    def is_first_attempt(self) -> bool:
        return self.chat.round == 0 and self.chat.attempts == 1

    @property
    def earlier(self) -> int:
        """How many turns before this one could be carried, were there no limit."""
        return self.turn.depth - 1 - self.chat.failed


class Progress(Struct):
    """What an attempt has done since its last write."""

    events: list[Event] = []
    steps: dict[str, Step] = {}
    calls: dict[str, Call] = {}

    def __bool__(self) -> bool:
        return bool(self.events or self.steps or self.calls)


@optimistic
def claim(tx: Tx, chat_id: str, work: Work, history_of: Callable[[str], History | None]) -> Claim | Snapshot:
    """The turn and all that it is given, or the chat's state if this work is no longer open."""
    change = changing.load(tx, chat_id, _LOAD)
    if change is None or (turn := change.state.current) is None or change.snapshot.work != work:
        return change.snapshot if change else Snapshot()
    wanted = history_of(turn.agent)
    failure = state_machine.why_not_attempt(
        change.state,
        has_agent=wanted is not None,
        sender_removed=work.round > 0 and members.is_removed(tx, turn.sender_id),
        max_attempts=MAX_ATTEMPTS,
    )
    if turn.retry_of and not failure and retries.has_lost_calls(change.content, turn):
        failure = state_machine.LOST_CALLS  # they have expired since it was admitted
    if wanted and not failure:
        try:
            return _begin_attempt(tx, change, turn, wanted)
        except Corrupt as corrupt:
            failure = Failure("corrupt", str(corrupt))
    if failure:
        change.apply(transitions.Fail(failure))
    return change.commit()


def _begin_attempt(tx: Tx, change: ChatChange, turn: TurnRow, wanted: History) -> Claim:
    message, subject = message_words(turn), subjects.name_of(tx, change.chat)
    summary = history.summary_before(change.content, turn.number) if wanted.compact == "summarize" else None
    pairs = history.pairs(change.content, wanted, after=summary.through if summary else 0, before=turn.number)
    pinned = pins.of_chat(change.content) if change.row.has_pins else []
    memory = history.memory_of(change.content, change.row.turn_with_memory)
    message_context = msgspec.json.decode(plain(turn.message_context or "{}", "context"))
    change.apply(transitions.BeginAttempt())
    if summary:
        change.apply(transitions.Summarized(summary.covers))
    change.commit()
    claimed = Claim(
        tenant=change.tenant,
        chat=change.chat,
        turn=turn,
        message=message,
        subject=subject,
        pairs=pairs,
        pins=[pin.text for pin in pinned if pin.id < turn.number],
        summary=summary,
        memory=memory,
        message_context=message_context,
        state_mark=(change.chat.version, change.row.access),
    )
    # These reads come after the new epoch is written, so that no earlier attempt can add to what they find.
    if turn.retry_of and claimed.is_first_attempt:
        retries.inherit(change.content, turn)
    if turn.retry_of or turn.delayed_by or not claimed.is_first_attempt:
        claimed.events = stream.events(tx, turn.chat_id, turn.number)
        claimed.steps = stream.steps(tx, turn.chat_id, turn.number)
        claimed.decisions = requests.decisions_of(tx, turn.chat_id, turn.number)
    return claimed


@runs_on_loop
def check(tx: Tx, claimed: Claim) -> None:
    if not tx.one(_EPOCH, chat=claimed.chat.id, claimed=claimed.chat.epoch):
        raise Superseded


def _write(tx: Tx, *written: tuple[Claim, Progress]) -> None:
    stream.append(tx, [(claimed.turn, event) for claimed, progress in written for event in progress.events])
    for claimed, progress in written:
        if progress.events:
            tx.topics.add(text_topic(claimed.chat.id))
        stream.write_steps(tx, claimed.turn, progress.steps)
        tool_log.write(tx, claimed.turn, progress.calls.values())


@optimistic
def save_together(tx: Tx, written: Sequence[tuple[Claim, Progress]]) -> set[str]:
    """Returns the chats that were written. One that is locked or superseded is left out, and holds up no other."""
    if not tx.in_transaction:
        claims = {claimed.chat.id: claimed.chat.epoch for claimed, _ in written}
        for chat_id in claims:  # those that have to be read come before the first write
            tx.key(chat_id)
        tx.defer(_GUARD_EPOCHS, entries=json.dumps(claims), count=len(written))
        _write(tx, *written)
        return set(claims)
    epochs = {row.id: row.epoch for row in tx.all(_UNLOCKED_EPOCHS, chats=[claimed.chat.id for claimed, _ in written])}
    valid = [(claimed, progress) for claimed, progress in written if epochs.get(claimed.chat.id) == claimed.chat.epoch]
    _write(tx, *valid)
    # A superseded attempt may share its chat with its successor: then both write for themselves too.
    stale = {claimed.chat.id for claimed, _ in written if epochs.get(claimed.chat.id) != claimed.chat.epoch}
    return epochs.keys() - stale


@runs_on_loop
def save_progress(tx: Tx, claimed: Claim, progress: Progress) -> None:
    """For a turn that was left out of its batch. It waits for the chat's lock."""
    if not tx.one(_LOCK_EPOCH, chat=claimed.chat.id, claimed=claimed.chat.epoch):
        raise Superseded
    _write(tx, (claimed, progress))


def _load_own(tx: Tx, claimed: Claim) -> ChatChange:
    change = changing.load(tx, claimed.chat.id)
    if change is None or change.chat.epoch != claimed.chat.epoch:
        raise Superseded
    return change


def _end_attempt(tx: Tx, claimed: Claim, progress: Progress, given: transitions.Input) -> Snapshot:
    change = _load_own(tx, claimed)
    change.apply(given)
    snapshot = change.commit()
    _write(tx, (claimed, progress))
    return snapshot


@optimistic
def finish(tx: Tx, claimed: Claim, progress: Progress, ending: Ending, streamed: Sequence[Event]) -> Snapshot:
    """`streamed` has all of the turn's events, so those in `progress` are never written as chunks."""
    change = _load_own(tx, claimed)
    change.streamed[claimed.turn.id] = streamed
    change.apply(transitions.End(ending))
    steps = {} if transitions.Delete("journal", claimed.turn.number) in change.writes else progress.steps
    snapshot = change.commit()
    _write(tx, (claimed, Progress([], steps, progress.calls)))
    attached.attach_made(change.content, claimed.turn, ending)
    return snapshot


@optimistic
def suspend(
    tx: Tx, claimed: Claim, progress: Progress, waits: Sequence[Wait], usage: Usage, wait_limit: float | None = None
) -> Snapshot:
    """As in `pause` and in an `Ending`, `usage` is all that the turn's agent has spent, in every attempt."""
    return _end_attempt(
        tx, claimed, progress, transitions.Suspend(waits, [str(uuid.uuid4()) for _ in waits], usage, wait_limit)
    )


@optimistic
def pause(tx: Tx, claimed: Claim, progress: Progress, usage: Usage) -> None:
    """End an attempt for a provider's back-off. The turn stays running, and the pause uses up no attempt."""
    _end_attempt(tx, claimed, progress, transitions.Pause(usage))


def save_summary(tx: Tx, claimed: Claim, summary: Summary) -> None:
    change = _load_own(tx, claimed)
    change.apply(transitions.Summarized(summary.covers))
    change.commit()
    history.put_summary(tx, claimed.chat.id, summary)


def hand_over(tx: Tx, claimed: Claim, agent: str, message: str, catalog: Catalog) -> str:
    """Returns the ID of the turn that the other agent will answer."""
    change, sender = _load_own(tx, claimed), load_access(tx, claimed.turn.sender_in(claimed.tenant))
    sender = members.with_teams(tx, sender, catalog)
    turn_id = change.apply(transitions.HandOver(agent, message, str(uuid.uuid4()), sender, catalog))
    change.commit()
    return str(turn_id)


def save_title(tx: Tx, turn: TurnRow, title: str | None, usage: Usage, call: Call) -> None:
    """Meter and log the request on its turn, which may have ended by now."""
    change = changing.load(tx, turn.chat_id)
    if change and change.chat.status == "live" and (stored := lookup.find(change.content, turn.id)):
        change.apply(transitions.TitleGenerated(stored, title, usage))
        change.commit()
        tool_log.write(tx, turn, [call])
