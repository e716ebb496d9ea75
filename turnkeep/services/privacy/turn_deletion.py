"""Deleting turns from a chat that stays, and from its forks. Their keys stay too, so the rows go here and now."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import bindparam, delete, select

from turnkeep.core import deleting
from turnkeep.core.deleting import States
from turnkeep.core.memory import Memory
from turnkeep.core.records import TurnRow, as_json
from turnkeep.core.refusals import Corrupt
from turnkeep.core.retention import Retention
from turnkeep.core.transitions import Cancel, TurnsDeleted
from turnkeep.services.chats import changing
from turnkeep.services.chats.changing import ChatChange
from turnkeep.services.privacy import retention
from turnkeep.services.turns import history, lookup, paths, retries
from turnkeep.store import content, tables
from turnkeep.store.content import ChatContent
from turnkeep.store.rows import TURN_FACTS
from turnkeep.store.tables import chats, turns
from turnkeep.store.transaction import Tx

_IN_CHAT = turns.c.chat_id == bindparam("chat")
_TURNS = select(*TURN_FACTS.columns).where(_IN_CHAT).order_by(turns.c.number)
_WITH_MEMORY = select(turns.c.number).where(_IN_CHAT, turns.c.memory.is_not(None))
_COPIES = select(turns.c.chat_id).where(turns.c.origin == bindparam("origin"), turns.c.id == bindparam("turn"))


class Dropped(Struct):
    turn_ids: dict[str, list[str]] = {}
    """By chat."""
    log_entries: int = 0
    emptied: list[str] = []
    """The chats that have no turn left."""
    interrupted: list[str] = []
    """The chats in which a turn was stopped, whose workflows should look again."""


class _AnyAge:
    """One locked chat's turns as they stand now, with those past retention: a hold would bring them back."""

    def __init__(self, tx: Tx, chat_id: str) -> None:
        self._content = ChatContent(tx, chat_id, Retention())
        self.turns = [TURN_FACTS.of(row) for row in tx.all(_TURNS, chat=chat_id)]
        self.with_memory = set(tx.scalars(_WITH_MEMORY, chat=chat_id))
        self._message = cache(self._message_of)

    def opened(self, turn: TurnRow) -> TurnRow:
        with suppress(Corrupt):  # a fork whose key is damaged must not hold up an erasure
            return lookup.find(self._content, turn.id, with_content=True) or turn
        return turn

    def _message_of(self, turn_id: str) -> object:
        turn = lookup.find(self._content, turn_id, with_content=True)
        return turn and (turn.message, turn.files)

    def with_repeats(self, turn_ids: Collection[str]) -> list[TurnRow]:
        return deleting.with_repeats(self.turns, turn_ids, lambda turn: self._message(turn.id))

    def memory(self, number: int) -> Memory:
        with suppress(Corrupt):
            return history.memory_of(self._content, number if number in self.with_memory else None)
        return Memory()

    def _states_of(self, turn: TurnRow) -> States | None:
        return self.memory(turn.number).states if turn.state == "done" or turn.number in self.with_memory else None

    def states_to_restore(self, numbers: Collection[int]) -> dict[int, States]:
        return deleting.states_to_restore(self.turns, set(numbers), self._states_of)


def drop(tx: Tx, chat_id: str, turn_ids: Collection[str]) -> Dropped:
    """Each chat is locked before its forks are looked for, so that none can be copying from it."""
    dropped, waiting = Dropped(), {chat_id: set(turn_ids)}
    while waiting:
        chat_id, turn_ids = waiting.popitem()
        if gone := _drop_from(tx, chat_id, partial(_AnyAge.with_repeats, turn_ids=turn_ids), dropped):
            for fork_id, copies in _copies_of(tx, chat_id, gone).items():
                waiting.setdefault(fork_id, set()).update(copies)
    return dropped


def drop_copies(tx: Tx, fork_id: str, numbers: Collection[int], dropped: Dropped) -> None:
    """For an erasure of their source. The fork's own turns stay, also those that repeat a copy."""
    _drop_from(tx, fork_id, lambda stored: [turn for turn in stored.turns if turn.number in numbers], dropped)


def _copies_of(tx: Tx, chat_id: str, gone: Sequence[TurnRow]) -> dict[str, set[str]]:
    """A turn that is a copy itself has the same origin as copies in other forks of its source, which stay."""
    copies, descends = defaultdict(set), cache(partial(_descends_from, tx, chat_id))
    for turn in gone:
        for fork_id in filter(descends, tx.scalars(_COPIES, origin=turn.origin or chat_id, turn=turn.id)):
            copies[fork_id].add(turn.id)
    return copies


def _descends_from(tx: Tx, source_id: str, fork_id: str) -> bool:
    return source_id in _sources(tx, fork_id)


def _sources(tx: Tx, chat_id: str) -> Iterator[str]:
    while chat_id := tx.scalar(select(chats.c.forked_from).where(chats.c.id == chat_id)):
        yield chat_id


def _drop_from(tx: Tx, chat_id: str, pick: Callable[[_AnyAge], list[TurnRow]], dropped: Dropped) -> list[TurnRow]:
    change = changing.load(tx, chat_id)
    if change is None or change.chat.status not in ("live", "reserved"):
        return []
    if not (gone := pick(stored := _AnyAge(tx, chat_id))):
        return []
    dropped.turn_ids.setdefault(chat_id, []).extend(turn.id for turn in gone)
    numbers = [turn.number for turn in gone]
    if current := change.state.current:
        stopped = {turn.id for turn in gone if turn.ended_at is None}
        if current.number in stored.states_to_restore(numbers):  # its journal has the state too
            stopped.add(current.id)
        if stopped:
            change.apply(Cancel(stopped))
            change.commit()
            dropped.interrupted.append(chat_id)
            stored = _AnyAge(tx, chat_id)
    _restore_states(tx, chat_id, stored, numbers)
    paths.close_gaps(tx, chat_id, numbers)
    for table in content.lasting("turn", "log"):
        count = tx.run(delete(table).where(table.c.chat_id == chat_id, table.c.number.in_(numbers)))
        dropped.log_entries += count if table is tables.log else 0
    for table in content.lasting("oldest_turn"):
        tx.run(delete(table).where(table.c.chat_id == chat_id, table.c.through >= min(numbers)))
    if change.chat.status == "live" and not _carry_on_without(tx, change, stored, gone):
        dropped.emptied.append(chat_id)
    return gone


def _restore_states(tx: Tx, chat_id: str, stored: _AnyAge, numbers: Collection[int]) -> None:
    """Call it before deleting turns, for the later ones that hold what those put into the state."""
    restored = stored.states_to_restore(numbers)
    for turn in (each for each in stored.turns if each.number in restored and each.ended_at is not None):
        if turn.number in stored.with_memory:
            memory = as_json(replace(stored.memory(turn.number), states=restored[turn.number]))
            sealed = content.seal(tx.key(chat_id), turns.c.memory, memory, number=turn.number)
            tx.update(turns, {"memory": sealed}, chat_id=chat_id, number=turn.number)
        if turn.state == "failed" or turn.retry_of:  # a retry would take the state from these steps
            retries.drop_journal(tx, chat_id, turn.number)


def _carry_on_without(tx: Tx, change: ChatChange, stored: _AnyAge, gone: Sequence[TurnRow]) -> bool:
    """Says whether the chat has a turn left."""
    chat, numbers = change.chat, {turn.number for turn in gone}
    if not (left := [turn for turn in stored.turns if turn.number not in numbers]):
        return False
    switch = None
    if not (chosen := [turn for turn in left if not turn.set_aside]):
        switch = paths.for_switch(tx, chat, left[-1])
        on_path = _TURNS.where(paths.is_on(switch.path))
        chosen = [TURN_FACTS.of(row) for row in tx.all(on_path, chat=chat.id)]
    kept = [turn for turn in chosen if change.state.retention.keeps(turn.created_at)] or chosen
    opening = next((turn for turn in kept if turn.number > chat.fork_after), kept[0])
    latest = next((turn for turn in reversed(chosen) if turn.state != "queued"), chosen[-1])
    given = TurnsDeleted(
        sent_at={turn.created_at for turn in gone},
        head=chosen[-1],
        opening=stored.opened(opening),
        latest=stored.opened(latest),
        last_turn_at=max(turn.created_at for turn in left),
        switch=switch,
    )
    change.apply(given)
    change.commit()
    retention.follow_up(tx, [chat.id])
    return True
