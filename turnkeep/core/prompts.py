"""The words that turnkeep itself puts before a model."""

from collections.abc import Sequence

from turnkeep.core.carrying import Pair
from turnkeep.core.parts import ToolResultPart
from turnkeep.core.speakers import defused, tagged
from turnkeep.core.text import head
from turnkeep.core.window import Window

TITLE_INSTRUCTIONS = (
    "Write a title of at most six words for a conversation that opens with the message below. "
    "Use the language of the message. Reply with the title alone."
)
SUMMARY_INSTRUCTIONS = (
    "Summarize the conversation below for an assistant that will continue it. Keep names, numbers, decisions, "
    "preferences and open questions, including those of any earlier summary. Reply with the summary alone."
)


def notes(window: Window) -> str:
    """What stands ahead of the earlier turns, in the user's voice: empty if there is nothing to say."""
    parts = []
    if window.pins:
        parts.append("Facts that I pinned earlier:\n" + "\n".join(tagged("pinned", pin) for pin in window.pins))
    if window.summary:
        parts.append(f"Summary of {_turns(window.summary.covers)}:\n{tagged('summary', window.summary.text)}")
    if window.omitted:
        parts.append(f"[{_turns(window.omitted)} omitted]")
    return "\n\n".join(parts)


def _turns(count: int) -> str:
    return f"{count} earlier turn{'' if count == 1 else 's'}"


def _dialogue(pairs: Sequence[Pair]) -> list[str]:
    return [f"{tagged('user', pair.message)}\n{tagged('assistant', pair.answer)}" for pair in pairs]


def transcript(window: Window, message: str) -> str:
    """The earlier turns ahead of the new message, as one text. A first message stands alone."""
    earlier = [part for part in (notes(window), *_dialogue(window.pairs)) if part]
    if not earlier:
        return message
    return "\n".join(["The conversation so far:", "<conversation>", *earlier, "</conversation>", "", defused(message)])


def title_request(message: str) -> str:
    return head(message, 2000)


def summary_request(window: Window, *, with_results: bool) -> str:
    earlier = [tagged("summary", window.summary.text)] if window.summary else []
    pairs = [_with_results(pair) if with_results else pair for pair in window.to_summarize]
    return "\n".join([*earlier, *_dialogue(pairs)])


def _with_results(pair: Pair) -> Pair:
    """A tool's result may hold what the answer does not repeat, such as a booking's code."""
    results = [f"[{p.name}: {p.result}]" for p in pair.parts if isinstance(p, ToolResultPart) and not p.failed]
    return Pair(pair.number, pair.at, pair.message, "\n".join([*results, pair.answer]))
