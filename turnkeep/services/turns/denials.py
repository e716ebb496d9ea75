"""Which tool calls were denied. They have no events, and their results alone do not tell."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import bindparam

from turnkeep.core import decisions
from turnkeep.services.access.context import content_of
from turnkeep.services.chats.reading import Reader
from turnkeep.store.content import kept, opened
from turnkeep.store.rows import REQUEST
from turnkeep.store.tables import requests
from turnkeep.store.transaction import Tx

_OF_TURNS = (
    kept(requests, *REQUEST.columns)
    .where(requests.c.turn_id.in_(bindparam("turns", expanding=True)), requests.c.key.is_not(None))
    .order_by(requests.c.created_at)
)


class Denial(NamedTuple):
    turn_id: str
    call_id: str
    tool: str
    wait: int
    """Which of its turn's waits it was asked in, from 1."""
    arguments: str | None
    """Only for the sender who was asked."""


def of_turns(tx: Tx, reader: Reader, turn_ids: Sequence[str]) -> list[Denial]:
    context, denials = reader.require(tx), []
    content, waits = content_of(tx, context), dict[str, set[int]]()
    for row in map(REQUEST.of, content.all(_OF_TURNS, turns=list(turn_ids))):
        waits.setdefault(row.turn_id, set()).add(row.created_at)
        request = opened(content.key, requests, row)
        if request.kind == "approval" and isinstance(request.reply, str) and isinstance(request.details, str):
            decision = decisions.decision_of(request)
            if not decision.reply.approved:
                asked = decision.asked.details
                arguments = asked.arguments if request.put_to == context.caller.id else None
                denials.append(
                    Denial(row.turn_id, asked.call_id or row.id, row.name, len(waits[row.turn_id]), arguments)
                )
    return denials
