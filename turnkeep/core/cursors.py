"""Opaque page cursors: a sort key, as URL-safe text."""

import base64
from typing import Annotated, Any, TypeVar

import msgspec

from turnkeep.core.refusals import Invalid

Key = TypeVar("Key")
Whole = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
Name = Annotated[str, msgspec.Meta(pattern=r"^[^\x00-\x1f]*$")]
Id = Annotated[str, msgspec.Meta(pattern="^[0-9a-f-]{36}$")]


def encode(key: object) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(key)).decode().rstrip("=")


def decode(cursor: str | None, shape: type[Key] | Any) -> Key | None:
    if cursor is None or cursor == "":
        return None
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(str.strip(cursor)[:2000] + "=="), type=shape)
    except (ValueError, TypeError):
        raise Invalid("That is not a cursor of this list. Pass the one from the page before, or none.") from None
