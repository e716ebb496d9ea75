"""A record's time, as programs and people write it. One that can be read in two ways is refused."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any, Literal, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dateutil import parser

from turnkeep.core import limits
from turnkeep.core.importing.documents import Fields, shown
from turnkeep.core.refusals import Invalid
from turnkeep.core.views import microseconds

DateOrder = Literal["dmy", "mdy"]

_FIELDS = ("createdat", "timestamp", "createtime", "created", "sentat", "datetime", "date", "time", "at", "ts")
_EARLIEST, _LATEST = 10**8, 10**11
"""In seconds, the years 1973 and 5138. No count is between them in two units, so its size tells its unit."""
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 3)


def _zone_named(name: str) -> tzinfo:
    name = limits.name("time zone", name)
    if name.upper() in ("UTC", "GMT", "Z"):
        return UTC
    with suppress(ValueError):
        return datetime.strptime(name.upper().removeprefix("UTC"), "%z").tzinfo or UTC
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise Invalid(f"There is no time zone {name!r}. Give one such as UTC, Europe/Berlin or +02:00.") from None


class TimeReader:
    def __init__(self, zone: str | None = None, date_order: str | None = None) -> None:
        self._zone = None if zone is None else _zone_named(zone)
        self._order = None if date_order is None else limits.choice("date order", date_order, get_args(DateOrder))

    def of(self, record: Fields) -> int | None:
        """Microseconds since 1970, or None if the record has no time."""
        day, time = record.get("date"), record.get("time")
        if isinstance(day, str) and isinstance(time, str) and ":" not in day:
            record = record | {"date": f"{day} {time}"}
        times = (self.read(record[name]) for name in _FIELDS if name in record)
        return next((at for at in times if at is not None), None)

    def read(self, value: Any) -> int | None:
        if isinstance(value, bool) or not isinstance(value, str | int | float | None):
            raise Invalid(f"A time must be text or a number, not {shown(value)}.")
        if value is None or not (typed := " ".join(str(value).split())):
            return None
        if re.fullmatch(r"\d{9,19}(\.\d+)?|\d(\.\d+)?[eE]\+?\d\d?", typed) and not self._is_compact(typed):
            return self._since_1970(float(typed))
        found = self._written(typed)
        if found.tzinfo is None and self._zone is None:
            raise Invalid(f"The time {shown(typed)} has no zone. Add one to it, or give a timezone, such as UTC.")
        if (at := microseconds(found if found.tzinfo else found.replace(tzinfo=self._zone))) < _EARLIEST * 10**6:
            raise Invalid(f"The time {shown(typed)} is before 1973, so it stands for none. Correct it or remove it.")
        return at

    @staticmethod
    def _is_compact(digits: str) -> bool:
        """As in 20240301143000, which as a count would be centuries away."""
        return len(digits) in (12, 14) and digits.isdecimal() and digits.startswith("20")

    @staticmethod
    def _since_1970(count: float) -> int:
        for per_second in (1, 10**3, 10**6, 10**9):
            if _EARLIEST <= count / per_second < _LATEST:
                return round(count * (10**6 / per_second))
        raise Invalid("A time that is a number must count seconds or milliseconds since 1970.")

    def _written(self, typed: str) -> datetime:
        with suppress(ValueError):
            return datetime.fromisoformat(typed)
        # JavaScript writes "GMT+0100 (Central European Time)", and dateutil would take that for an hour behind.
        plain = re.sub(r"(?i)\s*(?:GMT|UTC) ?(?=[+-]\d)", " ", re.sub(r" \([\w ]+\)$", "", typed[:100])).upper()
        if re.match(r"\d{4}(\D|\d{4})", plain):
            orders = [(False, True)]
        elif self._order or re.match(r"\d\d?\.\d\d?\.\d{4}", plain):  # nobody puts the month first with dots
            orders = [(self._order != "mdy", False)]
        else:
            orders = [(False, False), (True, False), (False, True)]
        try:
            readings = {
                (day_first, year_first): {
                    parser.parse(plain, default=default, dayfirst=day_first, yearfirst=year_first, tzinfos=self._offset)
                    for default in _DEFAULTS
                }
                for day_first, year_first in orders
            }
        except (ValueError, ArithmeticError):
            readings = {}
        if len(typed) > 100 or not readings or any(len(each) > 1 for each in readings.values()):
            raise Invalid(f"{shown(typed)} is not a whole date and time. Write it as in 2024-03-01T14:30:00Z.")
        found, *others = {reading for each in readings.values() for reading in each}
        if others:
            raise Invalid(
                f"The date {shown(typed)} can be read in more than one way. "
                "Put its year first, or give a date order: dmy or mdy."
            )
        numbers = self._order and re.match(r"(\d\d?)[/.-](\d\d?)[/.-]", plain)
        if numbers and int(numbers[1 if self._order == "dmy" else 2]) != found.day:
            raise Invalid(f"The date {shown(typed)} does not fit the date order {self._order}.")
        return found

    def _offset(self, name: str | None, seconds: int | None) -> tzinfo | None:
        if seconds is not None:
            return timezone(timedelta(seconds=seconds))
        if name and self._zone is None:
            raise Invalid(f"Letters such as {name} name several time zones. Write an offset, or give a timezone.")
        return None
