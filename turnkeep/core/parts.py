"""What a message or an answer is made of. The form belongs to no SDK, so an agent of any kind can be given it.

Parts are stored data: add fields only, with defaults.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

TOOL_FAILED = "The tool failed."


class _Part(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    opaque: dict[str, Any] | None = None
    """What its SDK and provider need to take it back as they gave it, such as a signature. Readers never get it."""

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class TextPart(_Part, frozen=True, tag="text"):
    text: str


class ReasoningPart(_Part, frozen=True, tag="reasoning"):
    text: str
    """Empty if the provider gives it only encrypted."""


class FilePart(_Part, frozen=True, tag="file"):
    id: str
    name: str | None
    media_type: str
    size: int


class SourcePart(_Part, frozen=True, tag="source"):
    url: str | None = None
    title: str | None = None


class ToolCallPart(_Part, frozen=True, tag="tool_call"):
    call_id: str
    """Unique in its turn, and the same as in the turn's events."""
    name: str
    arguments: str


class ToolResultPart(_Part, frozen=True, tag="tool_result"):
    call_id: str
    name: str
    result: str
    failed: bool = False
    files: tuple[FilePart, ...] = ()


class HiddenPart(_Part, frozen=True, tag="hidden"):
    """What only the SDK that wrote it is given again, such as a rejected reply and the feedback on it."""


Part = TextPart | ReasoningPart | FilePart | SourcePart | ToolCallPart | ToolResultPart
StoredPart = Part | HiddenPart


class File(Struct, frozen=True):
    data: bytes
    media_type: str = "application/octet-stream"
    name: str | None = None

    def __repr__(self) -> str:
        return f"File({len(self.data)} bytes of {self.media_type})"


def for_reader(parts: Iterable[StoredPart], *, sees_errors: bool) -> list[Part]:
    """What a failed tool said may hold an exception's text, which is for operators and admins."""
    shown = [replace(part, opaque=None) for part in parts if not isinstance(part, HiddenPart)]
    return [
        replace(part, result=TOOL_FAILED)
        if isinstance(part, ToolResultPart) and part.failed and not sees_errors
        else part
        for part in shown
    ]


def has_tools(parts: Iterable[StoredPart]) -> bool:
    return any(isinstance(part, ToolCallPart | ToolResultPart | HiddenPart) for part in parts)


def without_tools(parts: Sequence[StoredPart]) -> list[StoredPart]:
    """What is left of an answer once its tool calls are past the tool log's retention."""
    if not has_tools(parts):
        return list(parts)
    return [replace(part, opaque=None) for part in parts if not has_tools([part])]


def files_in(parts: Iterable[StoredPart]) -> list[FilePart]:
    inside = (part.files if isinstance(part, ToolResultPart) else [part] for part in parts)
    return [file for each in inside for file in each if isinstance(file, FilePart)]
