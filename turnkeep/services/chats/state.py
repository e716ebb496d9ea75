"""Reading a chat's state: the value of its agent's `state=`."""

from typing import Any

import msgspec
from sqlalchemy import case

from turnkeep.services.access import audit
from turnkeep.services.access.context import content_of
from turnkeep.services.chats import catalogs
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


def read(tx: Tx, reader: Reader, task_queue: str) -> Any:
    """A state may hold what only tools should know, so a guest gets it only from an agent that shows it."""
    context = reader.require(tx)
    audit.record_read(tx, context, "state", reader.reason)
    content = content_of(tx, context)
    newest = content.one(_NEWEST)
    states = history.memory_of(content, newest.number if newest else None).states
    if states and context.caller.is_guest:
        showing = {entry.name for entry in catalogs.entries(tx, reader.actor, task_queue) if entry.show_state}
        states = states if states[0].agent in showing else ()
    return msgspec.json.decode(states[0].json) if states else None
