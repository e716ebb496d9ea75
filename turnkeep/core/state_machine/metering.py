"""What a turn and its chat have spent."""

from turnkeep.core.records import TurnRow, as_json, usage_of
from turnkeep.core.state_machine.draft import Draft, loaded
from turnkeep.core.transitions import Spend
from turnkeep.core.usage import Usage


def meter(draft: Draft, spent: Usage) -> None:
    turn = loaded(draft.current)
    draft.update(turn, **usage_after(draft, turn, spent))


def usage_after(draft: Draft, turn: TurnRow, spent: Usage) -> dict[str, str]:
    """`spent` is the agent's total for the turn. The turn and the chat get what they have not counted yet."""
    counted = usage_of(turn.agent_usage or "{}")
    if spent.requests < counted.requests:  # a stop knows only the journal, which may lack a request that broke
        return {}
    more = Usage(
        spent.requests - counted.requests,
        spent.input_tokens - counted.input_tokens,
        spent.output_tokens - counted.output_tokens,
        None if spent.cost is None or counted.cost is None else spent.cost - counted.cost,
    )
    return {"agent_usage": as_json(spent), "usage": add_usage(draft, turn, more)}


def add_usage(draft: Draft, turn: TurnRow, more: Usage) -> str:
    """Adds it to the chat's usage, and returns the turn's."""
    draft.chat.usage = as_json(usage_of(draft.chat.usage) + more)
    if more.cost:
        draft.writes.append(Spend(more.cost))
    return as_json(usage_of(turn.usage) + more)
