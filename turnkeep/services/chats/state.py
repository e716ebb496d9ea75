"""Reading a chat's state: the value of its agent's `state=`."""

from typing import Any

import msgspec
from sqlalchemy import case

from turnkeep.services.access import audit
from turnkeep.services.access.context import content_of
from turnkeep.services.chats.reading import Reader
from turnkeep.services.turns import history, paths
from turnkeep.store.content import kept
from turnkeep.store.tables import turns
from turnkeep.store.transaction import Tx

_NEWEST = (
    kept(turns, case((turns.c.memory.is_not(None), turns.c.number)).label("number"))
    .where(paths.IS_CHOSEN, (turns.c.state == "done") | turns.c.memory.is_not(None))
    .order_by(turns.c.number.desc())
    .limit(1)
)


def read(tx: Tx, reader: Reader) -> Any:
    context = reader.require(tx)
    if not context.caller.is_at_least("reader"):
        return None
    audit.record_read(tx, context, "state", reader.reason)
    content = content_of(tx, context)
    newest = content.one(_NEWEST)
    states = history.memory_of(content, newest.number if newest else None).states
    return msgspec.json.decode(states[0].json) if states else None
