"""A chat that was switched to old turns can outlive them all. It then goes on with its newest version."""

from turnkeep.core.records import ChatRow
from turnkeep.core.transitions import LeaveEmptyPath
from turnkeep.services.chats.changing import ChatChange
from turnkeep.services.turns import paths
from turnkeep.store.content import kept
from turnkeep.store.rows import TURN_FACTS
from turnkeep.store.tables import turns
from turnkeep.store.transaction import Tx

_NEWEST = kept(turns, *TURN_FACTS.columns).order_by(turns.c.number.desc()).limit(1)
_NEWEST_CHOSEN = _NEWEST.where(paths.IS_CHOSEN)


def may_have_one(chat: ChatRow) -> bool:
    """Every new turn joins the chosen path, so only a switch leaves newer turns beside it."""
    return chat.status == "live" and not chat.current and chat.head < chat.turns


def leave(tx: Tx, change: ChatChange) -> None:
    if not may_have_one(change.chat) or change.content.one(_NEWEST_CHOSEN):
        return
    if newest := TURN_FACTS.maybe(change.content.one(_NEWEST)):
        change.apply(LeaveEmptyPath(paths.for_switch(tx, change.chat, newest)))
        change.commit()  # so that what is looked up next is found on the new path
