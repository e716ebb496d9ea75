"""The facts that messages pin."""

from turnkeep.core import access, limits
from turnkeep.core.access_context import AccessContext
from turnkeep.core.commands import RemovePin, SendTurn, pin_in
from turnkeep.core.records import PinRow
from turnkeep.core.refusals import NotFound, Refused, TooLarge
from turnkeep.core.state_machine.draft import Draft, loaded
from turnkeep.core.transitions import Delete


def _kept_pins(draft: Draft, pins: list[PinRow] | None = None) -> list[PinRow]:
    """By default, of those on the chosen path."""
    pins = loaded(draft.before.pins) if pins is None else pins
    return [pin for pin in pins if draft.retention.keeps(pin.created_at)]


def pin_refusal(draft: Draft, sent: SendTurn, pins: list[PinRow] | None = None) -> Refused | None:
    if (fact := fact_pinned_by(sent)) and len({fact, *(pin.fact for pin in _kept_pins(draft, pins))}) > limits.PINS:
        return TooLarge(f"A chat holds at most {limits.PINS} pins. Remove one first.")
    return None


def drop_repeats(draft: Draft, fact: str) -> None:
    """Keep two pins of a repeated fact: the oldest, for forks of earlier turns, and the new, which expires last."""
    may_be_stopped = {turn.number for turn in draft.whole_queue()}
    repeats = [pin.number for pin in loaded(draft.before.pins) if pin.fact == fact][1:]
    draft.writes += [Delete("pin", number) for number in repeats if number not in may_be_stopped]


def remove_pin(draft: Draft, command: RemovePin, context: AccessContext) -> None:
    if not (facts := [pin.fact for pin in _kept_pins(draft) if pin.number == command.pin]):
        raise NotFound("This chat has no such pin. List its pins for their IDs.")
    context.require(access.CONTINUE)
    draft.writes += [Delete("pin", pin.number) for pin in loaded(draft.before.pins) if pin.fact in facts]


def fact_pinned_by(sent: SendTurn) -> str | None:
    return None if sent.trigger else pin_in(sent.text)
