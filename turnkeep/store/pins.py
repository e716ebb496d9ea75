"""Pinned facts. A pin has the number of the turn that made it."""

from sqlalchemy import bindparam, delete, select

from turnkeep.core import access, limits
from turnkeep.core.commands import RemovePin
from turnkeep.core.refusals import NotFound, Refused, TooLarge
from turnkeep.core.views import Pin, moment
from turnkeep.store.corruption import left_out_if_corrupt
from turnkeep.store.records import turn_field
from turnkeep.store.standing import Standing
from turnkeep.store.tables import pins
from turnkeep.store.transaction import Tx

_OF_CHAT = pins.c.chat_id == bindparam("chat")
_ALL = select(pins.c.number, pins.c.created_at, pins.c.fact).where(_OF_CHAT).order_by(pins.c.number)
_DROP = delete(pins).where(_OF_CHAT, pins.c.number == bindparam("turn"))


def of_chat(tx: Tx, chat_id: str, oldest: int) -> list[Pin]:
    """Each fact once, as it was first pinned."""
    first: dict[str, Pin] = {}
    for pin in with_repeats(tx, chat_id, oldest):
        first.setdefault(pin.text, pin)
    return list(first.values())


def with_repeats(tx: Tx, chat_id: str, oldest: int) -> list[Pin]:
    found = []
    for number, created_at, sealed in tx.all(_ALL, chat=chat_id):
        with left_out_if_corrupt(chat_id):
            if created_at >= oldest:
                found.append(
                    Pin(number, tx.key(chat_id).open_text(sealed, turn_field(number, "pin")), moment(created_at))
                )
    return found


def objection(tx: Tx, chat_id: str, oldest: int, fact: str) -> Refused | None:
    if len({pin.text for pin in of_chat(tx, chat_id, oldest)} | {fact}) > limits.PINS:
        return TooLarge(f"A chat holds at most {limits.PINS} pins. Remove one first.")
    return None


def add(tx: Tx, chat_id: str, number: int, fact: str, created_at: int) -> None:
    """Of a fact's repeats two stay: the first serves the turns between, and the last is the last to expire."""
    for number_between in _numbers_of(tx, chat_id, fact)[1:]:
        drop(tx, chat_id, number_between)
    sealed = tx.key(chat_id).seal_text(fact, turn_field(number, "pin"))
    tx.insert(pins, chat_id=chat_id, number=number, created_at=created_at, fact=sealed)


def _numbers_of(tx: Tx, chat_id: str, fact: str) -> list[int]:
    return [pin.id for pin in with_repeats(tx, chat_id, 0) if pin.text == fact]


def drop(tx: Tx, chat_id: str, number: int) -> None:
    tx.run(_DROP, chat=chat_id, turn=number)


def remove(tx: Tx, by: Standing, command: RemovePin) -> None:
    facts = {pin.id: pin.text for pin in of_chat(tx, by.chat.id, by.oldest)}
    if command.pin not in facts:
        raise NotFound("This chat has no such pin. List its pins for their IDs.")
    by.require(access.CONTINUE)
    for number in _numbers_of(tx, by.chat.id, facts[command.pin]):
        drop(tx, by.chat.id, number)
