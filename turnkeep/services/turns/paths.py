"""Finding paths through a chat's stored turns, and choosing one. `core/versions.py` explains how they are kept."""

from collections.abc import Collection, Sequence

from sqlalchemy import Column, ColumnElement, bindparam, case, delete, func, select, update

from turnkeep.core import versions
from turnkeep.core.records import ChatRow, TurnRow
from turnkeep.core.transitions import ChoosePath, Move
from turnkeep.core.versions import Path, PathChange
from turnkeep.store import content
from turnkeep.store.rows import TURN, TURN_FACTS
from turnkeep.store.tables import turns
from turnkeep.store.transaction import Tx

IS_CHOSEN = turns.c.set_aside == 0

_IN_CHAT = turns.c.chat_id == bindparam("chat")
_TURN = select(*TURN_FACTS.columns).where(_IN_CHAT, turns.c.number == bindparam("number"))
_TOGETHER = _IN_CHAT, turns.c.set_aside == bindparam("stamp")
_FIRST = select(*TURN_FACTS.columns).where(*_TOGETHER).order_by(turns.c.number).limit(1)
_LAST = select(*TURN.columns).where(*_TOGETHER).order_by(turns.c.number.desc()).limit(1)
_LEAVING = _IN_CHAT, IS_CHOSEN, turns.c.number > bindparam("after"), turns.c.number < bindparam("before")
_RETURNING = *_TOGETHER, turns.c.number <= bindparam("through")
_FAILED = select(func.count()).where(turns.c.state == "failed")
_SET_ASIDE = update(turns).where(*_LEAVING).values(set_aside=bindparam("stamp"))
_DEEPEN = (
    update(turns).where(_IN_CHAT, turns.c.number >= bindparam("first")).values(depth=turns.c.depth + bindparam("by"))
)
_BRING_BACK = update(turns).where(*_RETURNING).values(set_aside=0)


class StoredTree:
    def __init__(self, tx: Tx, chat_id: str) -> None:
        self._tx, self._chat_id = tx, chat_id

    def turn(self, number: int) -> TurnRow | None:
        return TURN_FACTS.maybe(self._tx.one(_TURN, chat=self._chat_id, number=number))

    def first_of(self, set_aside: int) -> TurnRow | None:
        return TURN_FACTS.maybe(self._tx.one(_FIRST, chat=self._chat_id, stamp=set_aside))


def through(tx: Tx, chat_id: str, number: int) -> Path:
    """The turn with that number, and its ancestors."""
    tree = StoredTree(tx, chat_id)
    turn = tree.turn(number)
    return versions.path_through(tree, turn) if turn else Path(number)


def is_on(path: Path | None) -> ColumnElement[bool]:
    """For a statement on `turns`. None is the chosen path."""
    if path is None:
        return IS_CHOSEN
    if not path.segments:
        return IS_CHOSEN & (turns.c.number <= path.leaves_after)
    ends = {0: path.leaves_after} | {segment.set_aside: segment.through for segment in path.segments}
    return turns.c.number <= case(ends, value=turns.c.set_aside, else_=0)


def has_turn_on(path: Path | None, number: Column[int]) -> ColumnElement[bool]:
    """For a statement on another table, whose column names a turn."""
    # Not EXISTS, which PostgreSQL may turn into a join that reads the whole path.
    its_turn = turns.c.chat_id == number.table.c.chat_id, turns.c.number == number
    return select(is_on(path)).where(*its_turn).scalar_subquery()


def for_version(tx: Tx, chat: ChatRow, original_id: str) -> PathChange:
    """For the current turn, which takes the original's place."""
    [row] = tx.all(select(*TURN_FACTS.columns).where(turns.c.chat_id == chat.id, turns.c.id == original_id))
    original = TURN_FACTS.of(row)
    return _change(tx, chat, versions.path_before(StoredTree(tx, chat.id), original), original, before=chat.current)


def for_switch(tx: Tx, chat: ChatRow, turn: TurnRow) -> PathChange:
    """To the path that the turn was on when it was set aside."""
    [row] = tx.all(_LAST, chat=chat.id, stamp=turn.set_aside)
    head = content.opened(tx.key(chat.id), turns, TURN.of(row))
    return _change(tx, chat, versions.path_through(StoredTree(tx, chat.id), head), head, before=chat.turns + 1)


def _change(tx: Tx, chat: ChatRow, path: Path, turn: TurnRow, *, before: int) -> PathChange:
    leaving = tx.scalar(_FAILED.where(*_LEAVING), chat=chat.id, after=path.leaves_after, before=before)
    returning = sum(tx.scalar(_FAILED.where(*_RETURNING), **segment) for segment in _segments(chat.id, path))
    change = PathChange(path=path, turn=turn, more_failed=returning - leaving)
    if path.leaves_after <= chat.fork_after:
        change.old_opening, change.new_opening = _opening(tx, chat, None), _opening(tx, chat, path)
    return change


def _opening(tx: Tx, chat: ChatRow, path: Path | None) -> TurnRow | None:
    """The path's first turn that was said in this chat."""
    said_here = select(*TURN.columns).where(_IN_CHAT, turns.c.number > chat.fork_after, is_on(path))
    turn = TURN.maybe(tx.one(said_here.order_by(turns.c.number).limit(1), chat=chat.id))
    return turn and content.opened(tx.key(chat.id), turns, turn)


def _segments(chat_id: str, path: Path) -> list[dict[str, str | int]]:
    return [{"chat": chat_id, "stamp": each.set_aside, "through": each.through} for each in path.segments]


def choose(tx: Tx, chat_id: str, choice: ChoosePath) -> None:
    tx.defer(_SET_ASIDE, chat=chat_id, after=choice.path.leaves_after, before=choice.before, stamp=choice.set_aside)
    tx.defer_each(_BRING_BACK, _segments(chat_id, choice.path))
    if choice.deeper_by:
        tx.defer(_DEEPEN, chat=chat_id, first=choice.before, by=choice.deeper_by)


def move(tx: Tx, chat_id: str, moves: Sequence[Move]) -> None:
    """Their rows are sealed with their numbers, so each is copied."""
    by_number = {each.number: each for each in moves}
    for table in content.lasting("turn"):
        moving = table.c.chat_id == chat_id, table.c.number.in_(by_number)
        if rows := tx.all(select(table).where(*moving)):
            tx.run(delete(table).where(*moving))
        for row in rows:
            its = by_number[row.number]
            place = {"parent": its.parent, "depth": its.depth} if table is turns else {}
            content.insert_copy(tx, table, row._asdict(), number=its.to, **place)


def close_gaps(tx: Tx, chat_id: str, numbers: Collection[int]) -> None:
    """Call it before deleting turns whose ancestors stay: their children then follow those ancestors."""
    gone = set(numbers)
    links = select(turns.c.number, turns.c.parent).where(_IN_CHAT, turns.c.number >= min(gone, default=0))
    heirs: dict[int, int] = {}
    for turn in tx.all(links.order_by(turns.c.number), chat=chat_id):
        parent = heirs.get(turn.parent, turn.parent)
        if turn.number in gone:
            heirs[turn.number] = parent
        elif parent != turn.parent:
            tx.update(turns, {"parent": parent}, chat_id=chat_id, number=turn.number)
