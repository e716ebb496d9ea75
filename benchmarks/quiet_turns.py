"""Turns that run quietly or wait for staff, made by the steps that a worker takes in the store and without Temporal.

A thousand real ones would take minutes. A server cannot tell the difference: these are on a task queue with no worker.
"""

import msgspec

from turnkeep import History
from turnkeep.core.catalog import Catalog
from turnkeep.core.commands import SendTurn
from turnkeep.core.journal import Details, Wait
from turnkeep.core.stream import Event
from turnkeep.core.usage import Usage
from turnkeep.services.chats import commands, reserving
from turnkeep.services.turns import attempts

AGENT, PAGE = "careful", "page"


async def quiet_turn(store, person, entries, *, waits):
    """The chat's ID and the turn's. Front ends know the chat as `PAGE`."""
    chat = await person.chat_named(AGENT, PAGE)
    fields = {"opens": True, "agent": AGENT, "turn_id": chat.turn_id("message", "first"), "text": "Refund order 42"}
    command = SendTurn(id="first", chat=chat.id, actor=person.actor, **fields)
    command = await store.write(reserving.reserve, command, "no-worker")
    outcome, snapshot = await store.write(commands.admit, command, msgspec.json.encode(command), Catalog(entries))
    outcome.raise_if_refused()
    claim = await store.write(attempts.claim, chat.id, snapshot.work, lambda _: History())
    progress = attempts.Progress([Event("text", "Let me see.", offset=1)])
    if waits:
        approval = Wait("call", "approval", "lookup", Details(arguments='{"order": 42}'), to="operators")
        await store.write(attempts.suspend, claim, progress, [approval], Usage())
    else:
        await store.write(attempts.save_progress, claim, progress)
    return chat.id, outcome.turn
