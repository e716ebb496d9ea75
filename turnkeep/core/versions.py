"""A chat's turns as a tree, and the one path through it that is the chat.

A turn's `number` is its order and its `parent` its ancestry, so numbers rise along every path. The *chosen path* ends
at the chat's `head`. Its turns have `set_aside == 0`, so reading it takes an index and no walk, and bears gaps.

Turns that leave the path together get the same new `set_aside`. They were one line of ancestors, and they stay one,
because a turn comes back only with all before it. So the last of them is how the chat ended when they were last chosen.
"""

from typing import Protocol

from msgspec import Struct

from turnkeep.core.records import TurnRow


class Segment(Struct, frozen=True):
    """Of the turns that were set aside together, those up to a number."""

    set_aside: int
    through: int


class Path(Struct, frozen=True):
    """Any path, told by how it differs from the chosen one."""

    leaves_after: int
    """It has the chosen turns up to this number."""
    segments: tuple[Segment, ...] = ()
    """And these. The newest comes first."""


class Tree(Protocol):
    """One chat's stored turns, of any age: a hold may bring back what retention hides."""

    def turn(self, number: int) -> TurnRow | None: ...

    def first_of(self, set_aside: int) -> TurnRow | None: ...


class PathChange(Struct, kw_only=True):
    """What the state machine must know of a path to choose it."""

    path: Path
    turn: TurnRow
    """For a switch, the path's last turn, opened. For a new version, the turn whose place it takes."""
    more_failed: int
    """How many more failed turns it has than the chosen one."""
    old_opening: TurnRow | None = None
    new_opening: TurnRow | None = None
    """The turns that the title comes from, now and on that path. They are loaded only if they may differ."""


def path_through(tree: Tree, turn: TurnRow) -> Path:
    """The turn and its ancestors."""
    return _path(tree, turn, turn.number) if turn.set_aside else Path(turn.number)


def path_before(tree: Tree, turn: TurnRow) -> Path:
    """The turn's ancestors, which a new version of it follows."""
    return _path(tree, turn, turn.parent) if turn.set_aside else Path(turn.parent)


def _path(tree: Tree, turn: TurnRow | None, through: int) -> Path:
    segments = []
    while turn and turn.set_aside and (first := tree.first_of(turn.set_aside)):
        segments.append(Segment(turn.set_aside, through))
        through, turn = first.parent, tree.turn(first.parent)
    return Path(through, tuple(segments))
