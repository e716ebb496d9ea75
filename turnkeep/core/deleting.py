"""What goes with a deleted turn. The turns of one chat come in the order of their numbers."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from turnkeep.core.memory import State
from turnkeep.core.records import TurnRow

States = tuple[State, ...]


def with_repeats(
    turns: Sequence[TurnRow], turn_ids: Collection[str], message_of: Callable[[TurnRow], object]
) -> list[TurnRow]:
    """Those turns, and all that hold their message too: as a retry, a hand-over or a regenerated version.

    Earlier ones count as later ones do, or a message would stay behind in a version that nobody sees.
    """
    linked: dict[str, list[str]] = defaultdict(list)
    first_version: dict[str, str] = {}
    versions: dict[str, list[TurnRow]] = defaultdict(list)
    for turn in turns:
        for other in filter(None, (turn.retry_of, turn.handed_over_to)):
            linked[turn.id].append(other)
            linked[other].append(turn.id)
        first_version[turn.id] = turn.version_of or first_version.get(turn.replaces or "", turn.id)
        versions[first_version[turn.id]].append(turn)
    by_id, found, waiting = {turn.id: turn for turn in turns}, set(), list(turn_ids)
    while waiting:
        if (turn_id := waiting.pop()) in found:
            continue
        found.add(turn_id)
        waiting += linked[turn_id]
        if turn_id in by_id:
            others = (each for each in versions[first_version[turn_id]] if each.id not in found)
            waiting += [each.id for each in others if message_of(each) == message_of(by_id[turn_id])]
    return [turn for turn in turns if turn.id in found]


def states_to_restore(
    turns: Sequence[TurnRow], deleted: Collection[int], states_of: Callable[[TurnRow], States | None]
) -> dict[int, States]:
    """For each turn that follows a deleted one which changed the state: the state from before that change.

    Each turn stores the whole state, and nothing says which part came of which turn. `states_of` gives what a turn
    left, or None if it left nothing, so that the next one started from an earlier turn's.
    """
    by_number = {turn.number: turn for turn in turns}

    def before(turn: TurnRow) -> States:
        earlier = by_number.get(turn.parent)
        while earlier and states_of(earlier) is None:
            earlier = by_number.get(earlier.parent)
        return (earlier and states_of(earlier)) or ()

    restored: dict[int, States] = {}
    for turn in turns:
        if turn.parent in restored:
            restored[turn.number] = restored[turn.parent]
        elif turn.number in deleted and (left := states_of(turn)) and not set(left) <= set(found := before(turn)):
            restored[turn.number] = found
    return {number: states for number, states in restored.items() if number not in deleted}
