"""The earlier turns and the new message as roles, in the form that belongs to no SDK."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from turnkeep.agents.inputs import as_text, with_transcript
from turnkeep.agents.run import Run
from turnkeep.core import prompts
from turnkeep.core.carrying import Pair
from turnkeep.core.parts import File, FilePart, ToolCallPart, ToolResultPart


class Message(NamedTuple):
    text: str
    files: list[File]
    answer: Pair | None
    """None for the new message."""


def messages_of(run: Run) -> list[Message]:
    """The notes join the first message, since strict models want roles to alternate."""
    if run.history.transcript:
        return [_message(run, as_text(with_transcript(run)), run.message_files, None)]
    earlier = [_message(run, pair.message, pair.files, pair) for pair in _with_own_ids(run.window.pairs)]
    first, *rest = *earlier, _message(run, as_text(run.input), run.message_files, None)
    notes = prompts.notes(run.window)
    return [first._replace(text=f"{notes}\n\n{first.text}") if notes else first, *rest]


def _message(run: Run, text: str, parts: Sequence[FilePart], answer: Pair | None) -> Message:
    found = list(map(run.files.get, parts))
    words = [text, *(each for each in found if isinstance(each, str))]
    return Message("\n\n".join(words), [each for each in found if isinstance(each, File)], answer)


def _with_own_ids(pairs: Sequence[Pair]) -> Iterator[Pair]:
    """A call's ID is unique only in its turn, and some providers want it so in the whole conversation."""
    seen: set[str] = set()
    for pair in pairs:
        taken = seen & (own := {part.call_id for part in pair.parts if isinstance(part, ToolCallPart)})
        seen |= own
        parts = (
            replace(part, call_id=f"{part.call_id}_{pair.number}")
            if isinstance(part, ToolCallPart | ToolResultPart) and part.call_id in taken
            else part
            for part in pair.parts
        )
        yield replace(pair, parts=tuple(parts)) if taken else pair


def written_by(kind: str, pair: Pair) -> bool:
    """Whether the turn's parts hold all that this SDK needs to take them back as it gave them."""
    return any(part.opaque and part.opaque.get("sdk") == kind for part in pair.parts)
