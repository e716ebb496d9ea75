"""Reading pinned facts. A pin has the number of the turn that made it, and holds on the paths through that turn."""

from turnkeep.core.records import PinRow
from turnkeep.core.retention import Retention
from turnkeep.core.versions import Path
from turnkeep.core.views import Pin, moment
from turnkeep.services.turns import paths
from turnkeep.store.content import ChatContent, kept, text_or_none
from turnkeep.store.tables import pins
from turnkeep.store.transaction import Tx

_PINS = kept(pins).order_by(pins.c.number)
_CHOSEN = _PINS.where(paths.has_turn_on(None, pins.c.number))


def _opened(chat: ChatContent, path: Path | None) -> list[PinRow]:
    found = chat.all(_PINS.where(paths.has_turn_on(path, pins.c.number)) if path else _CHOSEN)
    rows = ((row, text_or_none(chat.key, pins.c.fact, row.fact, number=row.number)) for row in found)
    return [PinRow(row.chat_id, row.number, row.created_at, fact) for row, fact in rows if fact is not None]


def of_chat(chat: ChatContent, path: Path | None = None) -> list[Pin]:
    """Each fact once, as it was first pinned."""
    first: dict[str, Pin] = {}
    for pin in _opened(chat, path):
        first.setdefault(str(pin.fact), Pin(pin.number, str(pin.fact), moment(pin.created_at)))
    return list(first.values())


def of_any_age(tx: Tx, chat_id: str, path: Path | None = None) -> list[PinRow]:
    """With repeats, and with those past retention: a later hold would bring back one that a removal had missed."""
    return _opened(ChatContent(tx, chat_id, Retention()), path)
