"""A tenant's limits on new turns. A turn that was admitted is never cut short by one."""

from decimal import ROUND_CEILING, Decimal, InvalidOperation
from typing import Any, NamedTuple

from turnkeep.core import limits
from turnkeep.core.access import Caller
from turnkeep.core.records import TenantRow
from turnkeep.core.refusals import Invalid, RateLimited

MINUTE, DAY = 60 * 10**6, 24 * 3600 * 10**6
_MOST = 10**9
_RUNNING_RETRY_SECONDS = 5
"""Nobody knows when a turn will end."""


class Meter(NamedTuple):
    """How much has been used in the period that began at `since`."""

    since: int = 0
    amount: int = 0


def turns_per_minute(tenant: TenantRow, caller: Caller) -> int | None:
    fitting = (caller.is_person and tenant.turns_per_minute, caller.is_guest and tenant.guest_turns_per_minute)
    return min(filter(None, fitting), default=None)


def with_more(used: Meter, more: int, period: int, now: int) -> Meter:
    """A person's period begins with their first use after the last one ended."""
    return Meter(used.since, used.amount + more) if now < used.since + period else Meter(now, more)


def with_turn(sent: Meter, now: int) -> Meter:
    return with_more(sent, 1, MINUTE, now)


def start_of_day(now: int) -> int:
    return now - now % DAY


def commands_per_minute(tenant: TenantRow, caller: Caller) -> int | None:
    turns = turns_per_minute(tenant, caller) if caller.is_guest else None
    return turns and turns + limits.GUEST_COMMANDS


def rate_refusal(most: int, sent: Meter, now: int, what: str = "turns") -> RateLimited | None:
    if with_turn(sent, now).amount <= most:
        return None
    return RateLimited.after(
        (sent.since + MINUTE - now) / 1e6, f"You have reached the limit of {most} {what} a minute."
    )


def running_refusal(most: int, running: int) -> RateLimited | None:
    if running < most:
        return None
    return RateLimited.after(_RUNNING_RETRY_SECONDS, f"This tenant has reached its limit of {most} running turns.")


def spending_refusal(most: int, spent: Meter, now: int) -> RateLimited | None:
    if spent.since < start_of_day(now) or spent.amount < most:
        return None
    seconds = (start_of_day(now) + DAY - now) / 1e6
    return RateLimited.after(seconds, "This tenant has reached its limit of spending for the day (UTC).")


def upload_refusal(caller: Caller, unsent: int, oldest_at: int, now: int) -> RateLimited | None:
    """`unsent` counts the caller's uploads of the last day that no message has taken."""
    most = limits.FILES if caller.is_guest else limits.UNSENT_UPLOADS
    if unsent < most:
        return None
    cause = f"You have {most} uploads that no message has taken, which is the limit. Sending them makes room."
    return RateLimited.after((oldest_at + DAY - now) / 1e6, cause)


def bytes_refusal(uploaded: Meter, size: int, now: int) -> RateLimited | None:
    """For a guest's upload of this size."""
    if with_more(uploaded, size, DAY, now).amount <= limits.GUEST_UPLOAD_BYTES:
        return None
    cause = f"This file would pass your limit of {limits.GUEST_UPLOAD_BYTES // limits.MIB} MiB of uploads a day."
    return RateLimited.after((uploaded.since + DAY - now) / 1e6, cause)


def millionths(amount: Decimal) -> int:
    return int(amount.scaleb(6).to_integral_value(ROUND_CEILING))


def dollars(stored: int) -> Decimal:
    return Decimal(stored) / 10**6


def stored_count(setting: str, value: Any) -> int | None:
    if value is None or (type(value) is int and 1 <= value <= _MOST):
        return value
    raise Invalid(f"The {setting} must be a whole number from 1 to {_MOST:,}, or none for no limit.")


def stored_amount(setting: str, value: Any) -> int | None:
    try:
        if value is None or 0 < Decimal(str(value)) <= _MOST:
            return None if value is None else millionths(Decimal(str(value)))
    except InvalidOperation:
        pass
    raise Invalid(f"The {setting} must be an amount of US dollars above zero, such as 12.50, or none for no limit.")
