"""What is said about a chat or a turn: a model's title, and ratings."""

from copy import copy

from turnkeep.core import access
from turnkeep.core.access_context import AccessContext
from turnkeep.core.commands import Rate
from turnkeep.core.refusals import Busy, no_such_turn
from turnkeep.core.state_machine import metering
from turnkeep.core.state_machine.draft import Draft
from turnkeep.core.transitions import Lookups, SetRating, TitleGenerated


def take_generated_title(draft: Draft, given: TitleGenerated) -> None:
    turn = draft.current if draft.current and draft.current.id == given.turn.id else copy(given.turn)
    draft.update(turn, usage=metering.add_usage(draft, turn, given.usage))
    if given.title and draft.chat.title_source == "opening" and not turn.set_aside:  # a rename stands
        draft.set_title(given.title, "model", turn.created_at)


def rate_turn(draft: Draft, rate: Rate, context: AccessContext, found: Lookups) -> str:
    if found.turn is None:
        raise no_such_turn()
    context.require(access.RATE)
    if found.turn.ended_at is None:
        raise Busy("That turn has not ended. Wait for its answer, and then rate it.")
    draft.writes.append(SetRating(found.turn, context.caller.id, rate.rating, rate.comment))
    return rate.turn
