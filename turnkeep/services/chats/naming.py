"""Chats under names of a caller's own, such as the IDs that a front-end library makes up.

Nothing is stored: a name leads to a chat's ID by a hash with the member's own ID, which no other caller knows.
"""

import uuid
from typing import NamedTuple

from sqlalchemy import bindparam, select

from turnkeep.core import access, limits
from turnkeep.core.commands import Actor
from turnkeep.core.refusals import NotFound
from turnkeep.services.access.context import content_of, load_access
from turnkeep.services.chats.reading import Reader
from turnkeep.services.turns import lookup, requests
from turnkeep.store.tables import chats
from turnkeep.store.transaction import Tx

_EXISTS = select(chats.c.id).where(chats.c.id == bindparam("chat"))


class Named(NamedTuple):
    chat_id: str
    namespace: uuid.UUID
    """For this caller's own names in this chat."""
    is_live: bool


def find(tx: Tx, actor: Actor, agent: str, name: str) -> Named:
    """A chat's own ID leads to that chat, for a caller who may read it. To anyone else it is a name like any other."""
    context = load_access(tx, actor, chat_id := limits.chat_id(name))
    own = uuid.uuid5(uuid.NAMESPACE_OID, f"{context.tenant.id}\n{context.caller.id}")
    if not context.is_live or context.refusal(access.READ):
        context = load_access(tx, actor, chat_id := str(uuid.uuid5(own, f"chat\n{agent.casefold()}\n{name}")))
        if not context.takes_commands and tx.one(_EXISTS, chat=chat_id):
            raise NotFound("That chat was deleted or has expired. Start a new one, under a new ID.")
    return Named(chat_id, uuid.uuid5(own, f"turns\n{chat_id}"), context.is_live)


def turn_that_asked(tx: Tx, reader: Reader, turn_id: str) -> str | None:
    """The ID of the turn whose question a message with this turn ID answered."""
    question = requests.answered_as(content_of(tx, reader.require(tx)), turn_id)
    return question.turn_id if question else None


def is_used_up(tx: Tx, reader: Reader, turn_id: str) -> bool:
    """A turn's ID stays taken when the turn is deleted."""
    context = reader.require(tx)
    is_taken = lookup.chat_of(tx, context.tenant.id, context.caller.own_key(turn_id)) is not None
    return is_taken and lookup.find(content_of(tx, context), turn_id) is None
