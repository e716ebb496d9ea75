"""Values as people type them."""

import codecs
import json
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import partial
from io import BufferedIOBase
from itertools import chain
from pathlib import Path
from typing import Any, cast

from turnkeep.core.limits import MESSAGE_BYTES, choice
from turnkeep.core.refusals import Invalid, TooLarge

_UNITS = ("seconds", "minutes", "hours", "days", "weeks", "years")
_SHORT_UNITS = {"secs": "seconds", "mins": "minutes", "hr": "hours", "hrs": "hours", "yr": "years", "yrs": "years"}
_DAYS_AGO = {"today": 0, "yesterday": 1}
_DATE_SPELLINGS = ("%Y-%m-%d", "%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
# By how the input starts: with a byte order mark, or with two Latin letters of two bytes each.
_UTF_16 = {"utf-16": rb"\xff\xfe|\xfe\xff", "utf-16-le": rb"([^\0]\0){2}", "utf-16-be": rb"(\0[^\0]){2}"}


def _encoding(start: bytes) -> str:
    return next((name for name, pattern in _UTF_16.items() if re.match(pattern, start)), "utf-8-sig")


def _not_unicode(where: str) -> Invalid:
    return Invalid(f"Standard input is not UTF-8 ({where}). Convert it, as with iconv.")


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
        decoded = data.decode(_encoding(data))
    except UnicodeDecodeError as error:
        raise _not_unicode(f"at byte {error.start}") from None
    return decoded.removesuffix("\n").removesuffix("\r")


def context(argument: str | None) -> Any:
    """JSON, or `@` and a file with it, which keeps a token out of the shell's history."""
    try:
        if argument and argument.startswith("@"):
            return json.loads(Path(argument[1:]).expanduser().read_bytes())
        return None if argument is None else json.loads(argument)
    except OSError as error:
        raise Invalid(f"The context's file cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise Invalid(f"The context is not JSON: {error}.") from None


def lines() -> Iterator[str]:
    """The lines of standard input as they arrive, decoded as `text` decodes."""
    chunks = iter(partial(cast(BufferedIOBase, sys.stdin.buffer).read1, 65536), b"")
    first, rest, given = next(chunks, b""), "", 0
    try:
        for piece in codecs.iterdecode(chain([first], chunks), _encoding(first)):
            *whole, rest = (rest + piece).split("\n")
            yield from (line.removesuffix("\r") for line in whole)
            given += len(whole)
            if len(rest) > MESSAGE_BYTES + 1:
                raise TooLarge(f"Line {given + 1} is over the limit of 1 MiB. Shorten it, or send it in parts.")
    except UnicodeDecodeError:
        raise _not_unicode(f"from line {given + 1} on, nothing was sent") from None
    yield rest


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


def _day(typed: str) -> date | None:
    if typed in _DAYS_AGO:
        return date.today() - timedelta(_DAYS_AGO[typed])
    with suppress(ValueError):
        return date.fromisoformat(typed.upper())
    for spelling in _DATE_SPELLINGS:
        with suppress(ValueError):
            return datetime.strptime(typed, spelling).date()
    return None


def moment(value: str | None, *, end_of_day: bool = False) -> datetime | None:
    """A time. Without a zone it is local. A day alone means the midnight at its start, or at its end."""
    if value is None:
        return None
    typed = " ".join(value.lower().replace(", ", " ").split())
    with suppress(ValueError, OverflowError):
        if day := _day(typed):
            return datetime.combine(day + timedelta(days=end_of_day), time()).astimezone()
        return datetime.fromisoformat(typed.upper().replace(" UTC", "Z")).astimezone()
    with suppress(ValueError, OverflowError):
        return datetime.strptime(typed, "%Y/%m/%d %H:%M").astimezone()
    with suppress(Invalid, OverflowError):
        return datetime.now().astimezone() - duration(typed.removesuffix("ago"))
    raise Invalid(
        f"{value!r} is not a time that can be read in one way. "
        "Put the year first (2027-01-31, 2027-01-31T14:00Z), or say how long ago (2h, 7d, yesterday)."
    )
