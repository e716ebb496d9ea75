"""From a list, JSON or JSON Lines to records, each with the words that lead a person to it."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from turnkeep.core.limits import IMPORT_BYTES, IMPORT_RECORDS, MIB
from turnkeep.core.refusals import Invalid, TooLarge

Source = str | bytes | Sequence[Any] | Mapping[str, Any]
Fields = dict[str, Any]

_LISTS = ("messages", "items", "input", "data", "history")
_GAP = re.compile(r"[\s\ufeff\x1a\x1e]*")


class Record(NamedTuple):
    place: str
    value: Any


class Document(NamedTuple):
    records: list[Record]
    header: Fields
    """The object around the records, if there is one."""

    @property
    def is_export(self) -> bool:
        return isinstance(self.header.get("turns"), list)


@contextmanager
def naming(place: str) -> Iterator[None]:
    try:
        yield
    except (Invalid, TooLarge) as refusal:
        raise type(refusal)(f"{place}: {refusal} Nothing was imported.") from None


def too_many_bytes() -> TooLarge:
    return TooLarge(f"An import is at most {IMPORT_BYTES // MIB} MiB. Split the chat, or leave out its files.")


def fields(value: Any, what: str) -> Fields:
    """An object's fields, found however their names are written: `createdAt` and `Created At` are `createdat`."""
    if not isinstance(value, dict):
        raise Invalid(f"{what.capitalize()} must be an object, not {kind_of(value)}.")
    return {re.sub(r"[\s_-]", "", str(name)).lower(): each for name, each in value.items() if each is not None}


def text(value: Any, what: str) -> str:
    """A number counts, since a spreadsheet turns the message 42 into one."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise Invalid(f"{what.capitalize()} must be text, not {kind_of(value)}.")
    return str(value)


def listed(value: Any, what: str) -> list[Any]:
    if value and not isinstance(value, list):
        raise Invalid(f"{what.capitalize()} must be a list, not {kind_of(value)}.")
    return value or []


def as_text(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def kind_of(value: Any) -> str:
    kinds = {dict: "an object", list: "a list", str: "text", bool: "true or false", type(None): "missing or null"}
    return kinds.get(type(value), "a number")


def shown(value: Any) -> str:
    """A short value in a refusal, which goes to the importer alone and is not stored."""
    return repr(value[:60]) if isinstance(value, str) else kind_of(value)


def read_document(source: Source) -> Document:
    values = _parsed(source) if isinstance(source, str | bytes) else [(1, _plain(source))]
    headers = [(line, found) for line, value in values if (found := _header(value))]
    if headers and len(values) > 1:
        raise Invalid(f"Line {headers[0][0]} holds a whole chat, and more is beside it. Import each chat by itself.")
    header = headers[0][1] if headers else {}
    if header and "turns" in header:
        records = [Record(f"Turn {number}", turn) for number, turn in enumerate(header["turns"], 1)]
    elif len(values) == 1:
        [(_, value)] = values
        value = next((header[name] for name in _LISTS if isinstance(header.get(name), list)), value)
        records = [Record(f"Record {number}", each) for number, each in enumerate(_as_list(value), 1)]
    else:
        records = [Record(f"Line {line}", each) for line, value in values for each in _as_list(value)]
    _check_count(len(records))
    return Document(records, header)


def _as_list(value: Any) -> list[Any]:
    _check_count(len(value) if isinstance(value, list) else 1)
    return value if isinstance(value, list) else [value]


def _check_count(records: int) -> None:
    if records > IMPORT_RECORDS:
        raise TooLarge(f"An import has at most {IMPORT_RECORDS:,} records. Split the chat.")


def _header(value: Any) -> Fields | None:
    found = fields(value, "a chat") if isinstance(value, dict) else {}
    if not isinstance(found.get("turns", []), list):
        del found["turns"]  # some programs count them there
    has_records = any(isinstance(found.get(name), list) for name in ("turns", *_LISTS))
    return found if has_records and "role" not in found and "callid" not in found else None


def _plain(source: Any) -> Any:
    """An SDK's own message objects are dataclasses or Pydantic models, and are read as their JSON would be."""
    if not isinstance(source, Sequence | Mapping):
        raise Invalid(f"The messages must be a list, JSON or JSON Lines, not {type(source).__name__}.")
    _check_count(len(source))
    try:
        return to_jsonable_python(dict(source) if isinstance(source, Mapping) else list(source), bytes_mode="base64")
    except (ValueError, TypeError, RecursionError):
        raise Invalid("The messages hold a value that JSON cannot. Give plain data.") from None


def _parsed(source: str | bytes) -> list[tuple[int, Any]]:
    """Each JSON value, with the line on which it starts."""
    if len(source) > IMPORT_BYTES:
        raise too_many_bytes()
    try:
        whole = source if isinstance(source, str) else source.decode(json.detect_encoding(source))
    except UnicodeDecodeError as error:
        raise Invalid(f"The messages are not UTF-8 (at byte {error.start}). Convert them, as with iconv.") from None
    if "\n" not in whole:
        whole = whole.replace("\r", "\n")
    values, decoder, line, start, end = [], json.JSONDecoder(), 1, 0, 0
    while (gap := _GAP.match(whole, end)) and gap.end() < len(whole):
        line, start = line + whole.count("\n", start, gap.end()), gap.end()
        with naming(f"Line {line}"):
            try:
                value, end = decoder.raw_decode(whole, start)
            except json.JSONDecodeError as error:
                where = f"line {error.lineno}, column {error.colno}"
                raise Invalid(f"This is not JSON ({error.msg.removesuffix(' at')} at {where}).") from None
            except (ValueError, RecursionError):
                raise Invalid("This JSON is nested too deeply, or has a number that is too long.") from None
        values.append((line, value))
        _check_count(len(values))
    return values
