"""The stated limits, and the checks that hold input to them."""

import json
import unicodedata
import uuid
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

from turnkeep.core.refusals import Invalid, TooLarge
from turnkeep.core.text import byte_size, clean

KIB, MIB = 1024, 1024 * 1024

MESSAGE_BYTES = MIB
CONTEXT_BYTES = 64 * KIB
ANSWER_BYTES = 4 * MIB
TOOL_RESULT_BYTES = 4 * MIB
FILES, FILE_BYTES = 20, 50 * MIB
"""For one message."""
UNSENT_UPLOADS = 1000
"""For each member. A guest may have those of one message."""
GUEST_UPLOAD_BYTES = 250 * MIB
"""In a day, whether or not a message takes them."""
GUEST_COMMANDS = 100
"""A minute, on top of a guest's messages."""
PINS, PIN_BYTES = 50, 2 * KIB
QUEUED_TURNS = 100
EARLY_EVENTS = 100
IMPORT_TURNS, IMPORT_RECORDS, IMPORT_BYTES = 10_000, 100_000, 100 * MIB
NAME_CHARACTERS = 200
REASON_CHARACTERS = COMMENT_CHARACTERS = 2000
TITLE_CHARACTERS = 80
QUERY_CHARACTERS = 200
PAGE_ROWS = 200

Choice = TypeVar("Choice", bound=str)


def _bounded(what: str, value: str, characters: int) -> str:
    if not isinstance(value, str):
        raise Invalid(f"The {what} must be text, not {type(value).__name__}.")
    if len(value) > characters:
        raise TooLarge(f"The {what} is {len(value):,} characters long. The limit is {characters:,}: shorten it.")
    return clean(value)


def name(what: str, value: str) -> str:
    """An ID or a name without the spaces around it. Letter case counts: folding it could merge two people."""
    value = unicodedata.normalize("NFC", _bounded(what, value, NAME_CHARACTERS).strip())
    if not value:
        raise Invalid(f"The {what} is blank. Give one.")
    if not value.isprintable() and any(unicodedata.category(letter) == "Cc" for letter in value):
        raise Invalid(f"The {what} holds a control character. Remove it.")
    return value


def optional_name(what: str, value: str | None) -> str | None:
    return None if value is None else name(what, value)


def chat_id(value: str) -> str:
    """A chat's ID in its one spelling. Other text passes, and is simply no chat's ID."""
    value = name("chat ID", value)
    try:
        return str(uuid.UUID(value))
    except ValueError:
        return value


def content(what: str, value: str) -> str:
    if isinstance(value, str) and (len(value) > MESSAGE_BYTES or byte_size(clean(value)) > MESSAGE_BYTES):
        raise TooLarge(f"The {what} is over the limit of 1 MiB. Shorten it, or send it in parts.")
    return _bounded(what, value, MESSAGE_BYTES)


def message(value: str) -> str:
    value = content("message", value)
    if not value or value.isspace():
        raise Invalid("The message is empty. Write something.")
    return value


def file_id(value: str) -> str:
    try:
        return str(uuid.UUID(name("file's ID", value)))
    except ValueError:
        raise Invalid(
            "A file's ID is a UUID. Upload the file for one or, in Python, give its path as a Path."
        ) from None


def file_count(files: Sequence[object]) -> None:
    if not isinstance(files, list | tuple):
        raise Invalid("The files must be a list, also if there is only one.")
    if len(files) > FILES:
        raise TooLarge(f"A message has at most {FILES} files, and this one has {len(files)}. Send it in parts.")


def file_ids(values: Sequence[str]) -> tuple[str, ...]:
    file_count(values)
    return tuple(dict.fromkeys(map(file_id, values)))


def context(value: Mapping[str, Any]) -> dict[str, Any]:
    """As it will come out of storage."""
    try:
        stored = json.dumps(dict(value.items()), ensure_ascii=False, allow_nan=False).encode()
    except AttributeError:
        raise Invalid('A context is an object, such as {"locale": "de"}.') from None
    except (TypeError, ValueError, RecursionError) as error:
        cause = error if isinstance(error, TypeError) else "It has a NaN, a lone surrogate or a loop"
        raise Invalid(f"A context holds only what JSON can. {cause}.") from None
    if len(stored) > CONTEXT_BYTES:
        raise TooLarge("A context is at most 64 KiB of JSON. Send an ID, and look the rest up in `deps`.")
    return dict(json.loads(stored))


def reason(value: str | None) -> str | None:
    """A blank reason counts as none."""
    return None if value is None else _bounded("reason", value, REASON_CHARACTERS).strip() or None


def comment(value: str) -> str | None:
    return _bounded("comment", value, COMMENT_CHARACTERS).strip() or None


def query(value: str) -> str:
    return _bounded("query", value, QUERY_CHARACTERS)


def whole(what: str, value: int) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or abs(value) >= 2**63:
        raise Invalid(f"The {what} must be a whole number.")
    return value


def page_size(limit: int) -> int:
    if not isinstance(limit, int) or isinstance(limit, bool) or limit < 1:
        raise Invalid("The limit must be a whole number, 1 or more.")
    if limit > PAGE_ROWS:
        raise TooLarge(f"A page holds at most {PAGE_ROWS} rows. Ask for fewer and follow the cursor.")
    return limit


def choice(what: str, value: str, options: Collection[Choice]) -> Choice:
    for option in options:
        if option == str(value).strip().lower():
            return option
    raise Invalid(f"The {what} must be one of: {', '.join(options)}.")


def flag(what: str, value: bool) -> bool:
    """Only a real boolean: the text "false" would otherwise count as true."""
    if not isinstance(value, bool):
        raise Invalid(f"The setting {what} must be true or false.")
    return value
