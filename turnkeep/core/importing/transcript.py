"""Gathers what the records of any format say into turns, and holds them to the limits."""

import base64
import re
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, Literal
from urllib.parse import unquote_to_bytes

from msgspec import Struct
from msgspec.structs import replace

from turnkeep.core import files, limits
from turnkeep.core.endings import Ending, Failure, Finish
from turnkeep.core.importing.documents import as_text, text, too_many_bytes
from turnkeep.core.limits import IMPORT_BYTES, IMPORT_TURNS, MIB
from turnkeep.core.parts import (
    File,
    FilePart,
    Part,
    ReasoningPart,
    SourcePart,
    TextPart,
    ToolCallPart,
    ToolResultPart,
)
from turnkeep.core.refusals import Invalid, TooLarge
from turnkeep.core.text import byte_size, clean

NO_MESSAGE_MARK = "[no message]"
"""For a greeting that answers nothing."""
CLOCK_SKEW = 300 * 10**6
"""How far the clocks that wrote a chat's times may have differed."""
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")

Piece = str | File
"""Of a message or a tool's result."""


class ImportedTurn(Struct):
    place: str
    at: int | None
    message: str
    message_files: list[FilePart] = []
    parts: list[Part] = []
    files: dict[str, File] = {}
    """Those of the message and the answer, by their parts' IDs."""
    ended_at: int | None = None
    state: Literal["done", "failed", "cancelled"] = "done"
    finish: Finish | None = None
    failure: Failure | None = None
    output_type: str | None = None
    pin: str | None = None

    @property
    def answer(self) -> str:
        return "\n\n".join(part.text for part in self.parts if isinstance(part, TextPart))

    @property
    def reasoning(self) -> str:
        return "\n\n".join(part.text for part in self.parts if isinstance(part, ReasoningPart) and part.text)

    def ending(self) -> Ending:
        return Ending(
            self.state,
            self.answer,
            self.reasoning,
            finish=self.finish,
            failure=self.failure,
            parts=self.parts,
            output_type=self.output_type,
        )

    def with_files(self, stored: Mapping[str, FilePart]) -> "ImportedTurn":
        """Its files' parts have placeholders for IDs until the files are stored."""

        def final(part: Part) -> Part:
            if isinstance(part, ToolResultPart):
                return replace(part, files=tuple(stored[file.id] for file in part.files))
            return stored[part.id] if isinstance(part, FilePart) else part

        return replace(
            self,
            message_files=[stored[file.id] for file in self.message_files],
            parts=list(map(final, self.parts)),
            files={stored[placeholder].id: file for placeholder, file in self.files.items()},
        )


def decoded_file(data: Any, media_type: Any, name: Any = None) -> File:
    """From base64 in either alphabet, or from a `data:` URL."""
    encoded, is_base64 = text(data, "a file's data"), True
    if encoded.startswith("data:"):
        header, _, encoded = encoded.removeprefix("data:").partition(",")
        media_type, is_base64 = header.partition(";")[0] or "text/plain", header.endswith(";base64")
    try:
        bare = re.sub(r"[\s=]+", "", encoded) if is_base64 else ""
        padded = bare + "=" * (-len(bare) % 4)
        content = base64.b64decode(padded, b"-_", validate=True) if is_base64 else unquote_to_bytes(encoded)
    except ValueError:
        raise Invalid("A file's data is not base64.") from None
    name = None if name in (None, "") else text(name, "a file's name")
    return File(content, text(media_type or "application/octet-stream", "a media type"), name)


def file_at(url: Any, name: Any = None) -> Piece:
    """An import fetches nothing, so a file that is only named stays as words."""
    where = text(url, "a file's address")
    return decoded_file(where, None, name) if where.startswith("data:") else f"[file, not imported: {where}]"


class Transcript:
    def __init__(self) -> None:
        self.turns: list[ImportedTurn] = []
        self.run: object = None
        """The run that the last record was of, in a format that says so."""
        self._place = ""
        self._at: int | None = None
        self._has_spoken = False
        self._size = 0
        self._uses = Counter[str]()
        self._open_calls: dict[str, list[tuple[ImportedTurn, ToolCallPart]]] = {}

    def begin_record(self, place: str, at: int | None) -> None:
        self._place, self._at, self._has_spoken = place, at, False

    def ask(self, pieces: Sequence[Piece]) -> ImportedTurn:
        """A user's message begins a turn."""
        if len(self.turns) == IMPORT_TURNS:
            raise TooLarge(f"An import has at most {IMPORT_TURNS:,} turns. Split the chat.")
        if sum(isinstance(piece, File) for piece in pieces) > limits.FILES:
            raise TooLarge(f"A message has at most {limits.FILES} files.")
        message = self._counted(limits.content("message", _words(pieces)))
        self.turns.append(turn := ImportedTurn(self._place, self._at, message))
        turn.message_files = self._kept(turn, pieces)
        if not (message.strip() or turn.message_files):
            turn.message = NO_MESSAGE_MARK
        self._uses.clear()
        return turn

    @property
    def latest(self) -> ImportedTurn:
        """The turn that is being answered."""
        turn = self.turns[-1] if self.turns else self.ask([])
        turn.ended_at = self._at or turn.ended_at
        return turn

    def say(self, piece: Piece) -> None:
        """The pieces of one record are one text, and the next record's is a new paragraph."""
        if isinstance(piece, File):
            self.latest.parts += self._kept(self.latest, [piece])
        elif piece:
            parts = self.latest.parts
            said = next((part for part in reversed(parts[-50:]) if not isinstance(part, SourcePart)), None)
            is_new_paragraph = isinstance(said, TextPart) and not self._has_spoken
            parts.append(TextPart("\n\n" * is_new_paragraph + self._counted(piece)))
            self._has_spoken = True

    def think(self, thought: Any) -> None:
        if thought:
            self.latest.parts.append(ReasoningPart(self._counted(text(thought, "reasoning"))))

    def cite(self, url: Any, title: Any) -> None:
        if url or title:
            url, title = (self._counted(text(each, "a source")) if each else None for each in (url, title))
            self.latest.parts.append(SourcePart(url, title))

    def call(self, call_id: Any, name: Any, arguments: Any) -> None:
        """IDs are made unique in their turn. They and names keep only the letters that every provider accepts."""
        turn, name = self.latest, limits.name("tool's name", text(name, "a tool's name"))
        given = text(call_id or name, "a call's ID")
        own = safe = _UNSAFE.sub("_", given[:40])
        while self._uses[own]:
            self._uses[safe] += 1
            own = f"{safe[:32]}_{self._uses[safe]}"
        self._uses[own] += 1
        turn.parts.append(
            part := ToolCallPart(own, _UNSAFE.sub("_", name[:64]), self._tool_text(as_text(arguments or {})))
        )
        calls = self._open_calls.setdefault(given, [])
        if calls and calls[-1][0] is not turn:  # an earlier turn's call that was never answered
            calls.clear()
        calls.append((turn, part))

    def result(self, call_id: Any, pieces: Sequence[Piece], *, failed: bool = False) -> None:
        """`call_id` is the tool's name where calls have no IDs."""
        if not (calls := self._open_calls.get(text(call_id, "the ID of a result's call"))):
            raise Invalid("This tool result answers no earlier call. Add the call, or remove the result.")
        turn, call = calls.pop(0)
        result, kept = self._tool_text(_words(pieces)), tuple(self._kept(turn, pieces))
        turn.parts.append(ToolResultPart(call.call_id, call.name, result, failed, kept))

    def _counted(self, words: str) -> str:
        self._count(byte_size(words := clean(words)))
        return words

    def _count(self, size: int) -> None:
        self._size += size + 50  # so that empty parts are bounded too
        if self._size > IMPORT_BYTES:
            raise too_many_bytes()

    def _tool_text(self, words: str) -> str:
        if byte_size(words := self._counted(words)) > limits.TOOL_RESULT_BYTES:
            raise TooLarge(f"A tool's arguments or result is at most {limits.TOOL_RESULT_BYTES // MIB} MiB.")
        return words

    def _kept(self, turn: ImportedTurn, pieces: Sequence[Piece]) -> list[FilePart]:
        parts = []
        for file in (piece for piece in pieces if isinstance(piece, File)):
            if len(file.data) > limits.FILE_BYTES:
                raise files.too_large()
            if not file.data:
                raise Invalid("A file is empty. Remove it.")
            self._count(len(file.data))
            name = files.file_name(file.name)
            media_type = files.media_type(file.media_type, name, file.data[:32])
            parts.append(FilePart(str(len(turn.files)), name, media_type, len(file.data)))
            turn.files[parts[-1].id] = File(file.data, media_type, name)
        return parts


def _words(pieces: Sequence[Piece]) -> str:
    return "\n\n".join(piece for piece in pieces if isinstance(piece, str) and piece)


def close(turn: ImportedTurn) -> None:
    """Join the pieces of its texts, and put its sources last."""
    sources = dict.fromkeys(part for part in turn.parts if isinstance(part, SourcePart))
    turn.parts = [*_joined([part for part in turn.parts if not isinstance(part, SourcePart)]), *sources]
    if max(byte_size(turn.answer), byte_size(turn.reasoning)) > limits.ANSWER_BYTES:
        raise TooLarge(f"The answer to this, or its reasoning, is over the limit of {limits.ANSWER_BYTES // MIB} MiB.")


def _joined(parts: Sequence[Part]) -> Iterator[Part]:
    for is_text, group in groupby(parts, lambda part: isinstance(part, TextPart)):
        if not is_text:
            yield from group
        elif (whole := "".join(part.text for part in group if isinstance(part, TextPart))).strip():
            yield TextPart(whole)


@lru_cache(1000)  # every read of a stream asks
def imported_turn_id(chat_id: str, number: int) -> str:
    return str(uuid.uuid5(uuid.UUID(chat_id), str(number)))
