"""An ended turn as later turns are given it: bounded in size, and marked wherever it is not whole."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from turnkeep.core.endings import Finish
from turnkeep.core.limits import KIB
from turnkeep.core.parts import (
    FilePart,
    HiddenPart,
    ReasoningPart,
    StoredPart,
    TextPart,
    ToolCallPart,
    ToolResultPart,
    has_tools,
)
from turnkeep.core.stream import Event, finished_calls, text_of
from turnkeep.core.text import byte_size, cut

PART_BYTES = 32 * KIB
TURN_BYTES = 96 * KIB
"""For all the parts of one answer."""
SMALL_RESULT_BYTES = KIB
STOPPED_MARK = "[stopped before the answer was finished]"
CUT_MARKS: dict[Finish | None, str] = {
    "length": "[cut off at the model's length limit before the answer was finished]",
    "content_filter": "[cut off by a content filter before the answer was finished]",
}
NO_ANSWER_MARK = "[no answer]"
RESULT_MARK = "[this result is left out to save room]"


class Pair(Struct, frozen=True, omit_defaults=True):
    """An earlier turn as a model sees it. Neither half is ever blank."""

    number: int
    at: int
    message: str
    answer: str
    parts: tuple[StoredPart, ...] = ()
    """The answer with its tool calls and reasoning. Without any, `answer` is all there is."""
    files: tuple[FilePart, ...] = ()
    """Those of the message."""

    @property
    def size(self) -> int:
        return byte_size(self.message) + max(byte_size(self.answer), sum(map(_size, self.parts)))

    def with_small_results(self) -> "Pair":
        return replace(self, parts=tuple(map(_without_large_result, self.parts)))

    def without_tools(self) -> "Pair":
        return replace(self, parts=()) if has_tools(self.parts) else self


def _size(part: StoredPart) -> int:
    match part:
        case TextPart(text) | ReasoningPart(text) | ToolCallPart(arguments=text) | ToolResultPart(result=text):
            return byte_size(text)
        case HiddenPart():
            return len(msgspec.json.encode(part.opaque))
    return 0


def _with_result(part: ToolResultPart, result: str) -> ToolResultPart:
    """`value` is where an SDK keeps a result that is not plain text."""
    opaque = part.opaque and {name: value for name, value in part.opaque.items() if name != "value"}
    return replace(part, result=result, opaque=opaque)


def _without_large_result(part: StoredPart) -> StoredPart:
    is_large = isinstance(part, ToolResultPart) and byte_size(part.result) > SMALL_RESULT_BYTES
    return _with_result(part, RESULT_MARK) if isinstance(part, ToolResultPart) and is_large else part


def _with_cut_result(part: StoredPart) -> StoredPart:
    is_large = isinstance(part, ToolResultPart) and byte_size(part.result) > PART_BYTES
    return _with_result(part, cut(part.result, PART_BYTES)) if isinstance(part, ToolResultPart) and is_large else part


def carry(
    number: int,
    at: int,
    message: str,
    answer: str,
    *,
    stopped: bool,
    finish: Finish | None = None,
    parts: Sequence[StoredPart] = (),
    files: Sequence[FilePart] = (),
) -> Pair:
    mark = STOPPED_MARK if stopped else CUT_MARKS.get(finish)
    if not answer.strip():
        carried = mark or NO_ANSWER_MARK
    elif mark:
        carried = f"{cut(answer, PART_BYTES - len(mark) - 2)}\n\n{mark}"
    else:
        carried = cut(answer, PART_BYTES)
    kept = list(map(_with_cut_result, parts))
    if mark or byte_size(answer) > PART_BYTES:  # what the SDK wrote no longer stands as it is
        tools = [replace(each, opaque=None) for each in kept if isinstance(each, ToolCallPart | ToolResultPart)]
        kept = [*tools, TextPart(carried)] if tools else []
    size = sum(map(_size, kept))
    for oldest, part in enumerate(kept):
        if size <= TURN_BYTES:
            break
        kept[oldest] = _without_large_result(part)
        size -= _size(part) - _size(kept[oldest])
    fitting = tuple(kept) if size <= TURN_BYTES else ()
    return Pair(number, at, cut(message, PART_BYTES), carried, fitting, tuple(files))


def parts_so_far(events: Iterable[Event], files: Mapping[str, tuple[FilePart, ...]]) -> list[StoredPart]:
    """The answer of a turn that was stopped, from what its readers were given. It holds no unanswered call.

    `files` are those of its tools' results, by call ID.
    """
    events = [event for event in events if not event.nested]
    reasoning, text = text_of(events, "reasoning"), text_of(events)
    parts: list[StoredPart] = [ReasoningPart(reasoning)] if reasoning else []
    parts += [
        ToolCallPart(event.call_id, event.tool, event.arguments)
        if event.type == "tool_call"
        else ToolResultPart(event.call_id, event.tool, event.result, event.failed, files.get(event.call_id, ()))
        for event in finished_calls(events)
    ]
    return [*parts, TextPart(text)] if text else parts


def rounds(pair: Pair) -> list[tuple[str, list[ToolCallPart], list[ToolResultPart]]]:
    """The answer for an agent of another kind: each reply's text and calls, with their results. The last has none."""
    results = {part.call_id: part for part in pair.parts if isinstance(part, ToolResultPart)}
    said = [part for part in pair.parts if isinstance(part, TextPart | ToolCallPart | ToolResultPart)]
    found = []
    for are_results, group in groupby(said, lambda part: isinstance(part, ToolResultPart)):
        if not are_results:
            reply = list(group)
            calls = [part for part in reply if isinstance(part, ToolCallPart) and part.call_id in results]
            text = "".join(part.text for part in reply if isinstance(part, TextPart))
            found.append((text, calls, [results[call.call_id] for call in calls]))
    if not any(calls for _, calls, _ in found):
        return [(pair.answer, [], [])]
    found = [each for each in found if each[0].strip() or each[1]]
    return [*found, (NO_ANSWER_MARK, [], [])] if found[-1][1] else found
