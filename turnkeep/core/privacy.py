"""Who counts as one data subject, and what erasures, holds, exports and sweeps return."""

import re
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

_ADDRESS = re.compile(r"[^@\s]+@[^@\s]+\.[^@\s]+")


def folded_subject(name: str) -> str:
    """The spelling by which a data subject is found: an e-mail address in lower case, any other name as it is."""
    return name.lower() if _ADDRESS.fullmatch(name) else name


def same_subject(one: str | None, other: str | None) -> bool:
    return (one and folded_subject(one)) == (other and folded_subject(other))


class Receipt(Struct, frozen=True, kw_only=True):
    """It never counts chats, and for an owner it counts nothing: how many chats a person has is theirs to know."""

    id: str
    scope: Literal["subject", "chat", "owner", "turn"]
    erased_at: datetime
    """When the keys were destroyed."""
    erased: tuple[str, ...]
    """The kinds of data that went."""
    counts: dict[str, int]
    runs_gone_at: datetime | None
    """When Temporal had deleted the last run. Until then the runs are there, and do not open.

    A chat that loses a turn and stays keeps its runs, which go as they do under retention.
    """


class Held(Struct, frozen=True):
    ahead: bool
    """No chat is about this subject yet. The name may be mistyped."""


class Hold(Struct, frozen=True, kw_only=True):
    scope: Literal["tenant", "subject", "chat"]
    target: str | None
    """The tenant's name, the chat's ID or, for a caller with the content permission, the subject's name."""
    created_at: datetime


class Exported(Struct, frozen=True):
    """One record of a subject's export."""

    kind: Literal[
        "chat",
        "turn",
        "rating",
        "pin",
        "summary",
        "state",
        "request",
        "step",
        "log",
        "audit",
        "signal",
        "file",
        "file_piece",
    ]
    chat_id: str
    data: Any


class Swept(Struct):
    """What a sweep has done so far."""

    turns: int = 0
    titles: int = 0
    log_entries: int = 0
    tool_parts: int = 0
    """Turns whose tool calls went with the log."""
    chats: int = 0
    """Chats and reservations of which nothing is left, not even the key."""
    payloads: int = 0
    uploads: int = 0
    """Files that no message took within a day."""
    tool_files: int = 0
    """Files of tools' results, which go with the tool log."""
    journals: int = 0
    """Failed and retried turns whose finished steps went with the tool log."""
    revived: int = 0
    lists: int = 0
    erasures: int = 0
    rotations: int = 0
    postponed: int = 0
    """Left to the next sweep, as when Temporal or a worker did not answer."""
