"""An answer's parts in the columns of its turn.

Tool calls go with the tool log, which may be before their turn does. So an answer that has some is stored twice over:
whole in `tool_parts`, and without them in `parts`. Neither repeats the answer's text.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from turnkeep.core.carrying import PART_BYTES, TURN_BYTES, carry
from turnkeep.core.endings import Ending, Finish
from turnkeep.core.parts import ReasoningPart, StoredPart, TextPart, has_tools, without_tools
from turnkeep.core.records import TurnRow, plain


class _Packed(Struct, omit_defaults=True):
    parts: list[StoredPart]
    spans: list[tuple[int, int, int]] = []
    """Which parts have their text in the answer, and from where to where."""


_packed = msgspec.json.Decoder(_Packed)


def pack(parts: Sequence[StoredPart], answer: str) -> str:
    packed, end = _Packed(list(parts), []), 0
    for at, part in enumerate(parts):
        if isinstance(part, TextPart) and (start := answer.find(part.text, end, end + len(part.text) + 2)) >= 0:
            end = start + len(part.text)
            packed.parts[at] = replace(part, text="")
            packed.spans.append((at, start, end))
    return msgspec.json.encode(packed).decode()


def unpack(stored: str, answer: str) -> list[StoredPart]:
    packed = _packed.decode(stored)
    for at, start, end in packed.spans:
        packed.parts[at] = replace(packed.parts[at], text=answer[start:end])
    return packed.parts


def plain_parts(answer: str | None, reasoning: str | None) -> list[StoredPart]:
    """Those of a turn that stores none."""
    return [*([ReasoningPart(reasoning)] if reasoning else []), *([TextPart(answer)] if answer else [])]


def parts_of(turn: TurnRow, *, with_tools: bool) -> list[StoredPart]:
    """For a turn that is opened."""
    answer, reasoning = plain(turn.answer or "", "answer"), plain(turn.reasoning or "", "reasoning")
    stored = (with_tools and turn.tool_parts) or turn.parts
    return unpack(plain(stored, "answer"), answer) if stored else plain_parts(answer, reasoning)


def answer_columns(message: str | None, ending: Ending, finish: Finish | None) -> dict[str, Any]:
    """For a turn that is done or stopped. `message` is None if it did not open."""
    answer, parts = ending.answer, list(ending.parts)
    columns: dict[str, Any] = {"answer": answer, "output_type": ending.output_type}
    if has_tools(parts):
        columns["tool_parts"] = pack(parts, answer)
    if parts and (lasting := without_tools(parts)) != plain_parts(answer, ending.reasoning):
        columns["parts"] = pack(lasting, answer)
    has_large_parts = len(columns.get("tool_parts") or columns.get("parts") or "") > TURN_BYTES
    # A long turn is also stored cut, so that later turns need not open all of it.
    if message is not None and (has_large_parts or max(len(message.encode()), len(answer)) > PART_BYTES):
        pair = carry(0, 0, message, answer, stopped=ending.state == "cancelled", finish=finish, parts=parts)
        columns["carried"] = msgspec.json.encode((pair.message, pair.answer)).decode()
        columns["carried_parts"] = pack(pair.parts, pair.answer) if pair.parts else None
    return columns
