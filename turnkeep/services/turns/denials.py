"""Which tool calls were denied. Their results alone do not tell."""

from collections.abc import Sequence

from sqlalchemy import bindparam

from turnkeep.core import decisions
from turnkeep.services.access.context import content_of
from turnkeep.services.chats.reading import Reader
from turnkeep.store.content import kept, opened
from turnkeep.store.rows import REQUEST
from turnkeep.store.tables import requests
from turnkeep.store.transaction import Tx

_DECIDED = kept(requests, *REQUEST.columns).where(
    requests.c.number.in_(bindparam("numbers", expanding=True)),
    requests.c.kind == "approval",
    requests.c.state == "decided",
)


def of_turns(tx: Tx, reader: Reader, numbers: Sequence[int]) -> list[tuple[str, str]]:
    """Each as its turn's ID and its call's."""
    content = content_of(tx, reader.require(tx))
    found = [opened(content.key, requests, REQUEST.of(row)) for row in content.all(_DECIDED, numbers=list(numbers))]
    readable = [each for each in found if isinstance(each.reply, str) and isinstance(each.details, str)]
    decided = [(each, decisions.decision_of(each)) for each in readable]
    return [(each.turn_id, made.asked.details.call_id or each.id) for each, made in decided if not made.reply.approved]
