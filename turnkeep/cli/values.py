"""Values as people type them."""

import re
import sys
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from turnkeep.core.limits import MESSAGE_BYTES, choice
from turnkeep.core.refusals import Invalid, TooLarge

_UNITS = ("seconds", "minutes", "hours", "days", "weeks", "years")
_SHORT_UNITS = {"secs": "seconds", "mins": "minutes", "hr": "hours", "hrs": "hours", "yr": "years", "yrs": "years"}
_DAYS_AGO = {"today": 0, "yesterday": 1}
_DATE_SPELLINGS = ("%Y-%m-%d", "%Y/%m/%d", "%Y/%m/%d %H:%M", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def text(argument: str | None) -> str:
    """The argument, or standard input if it is `-` or left out."""
    if argument not in (None, "-"):
        return str(argument)
    if argument is None and sys.stdin.isatty():
        raise Invalid("The text is missing. Give it as an argument, pipe it in, or give `-` and type it.")
    # Enough for the largest message in UTF-16, which is what PowerShell pipes.
    data = sys.stdin.buffer.read(2 * MESSAGE_BYTES + 7)
    if len(data) == 2 * MESSAGE_BYTES + 7:
        raise TooLarge("Standard input is over the limit of 1 MiB. Shorten it, or send it in parts.")
    try:
        decoded = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise Invalid(f"Standard input is not UTF-8 (at byte {error.start}). Convert it, as with iconv.") from None
    return decoded.removesuffix("\n").removesuffix("\r")


def switch(value: str) -> bool:
    spelling = {"yes": "on", "true": "on", "no": "off", "false": "off"}.get(value.strip().lower(), value)
    return choice("setting", spelling, ("on", "off")) == "on"


def duration(value: str) -> timedelta:
    if found := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-z]+)\s*", value.lower()):
        amount, typed = float(found[1]), _SHORT_UNITS.get(found[2], found[2])
        with suppress(OverflowError, StopIteration):
            unit = next(unit for unit in _UNITS if unit.startswith(typed))
            return timedelta(days=365 * amount) if unit == "years" else timedelta(**{unit: amount})
    raise Invalid(f"{value!r} is not a period. Give a number and a unit, as in 90min, 12h, 30d, 6w or 1y.")


def period(value: str) -> timedelta | None:
    """How long something is kept. None is for ever."""
    if value.strip().lower() in ("none", "off", "forever"):
        return None
    if re.fullmatch(r"[\d.\s]+m\s*", value.lower()):
        raise Invalid(f"{value!r} could be minutes or months. Write min for minutes, and months as days: 180d.")
    return duration(value)


def moment(value: str | None) -> datetime | None:
    """A time. Without a zone it is local."""
    if value is None:
        return None
    typed = " ".join(value.lower().replace(", ", " ").split())
    if typed in _DAYS_AGO:
        return datetime.combine(date.today() - timedelta(_DAYS_AGO[typed]), time()).astimezone()
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(typed.upper().replace(" UTC", "Z")).astimezone()
    for spelling in _DATE_SPELLINGS:
        with suppress(ValueError, OverflowError):
            return datetime.strptime(typed, spelling).astimezone()
    with suppress(Invalid, OverflowError):
        return datetime.now().astimezone() - duration(typed.removesuffix("ago"))
    raise Invalid(
        f"{value!r} is not a time that can be read in one way. "
        "Put the year first (2027-01-31, 2027-01-31T14:00Z), or say how long ago (2h, 7d, yesterday)."
    )
