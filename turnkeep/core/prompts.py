"""The words that turnkeep itself puts before a model."""

import re
from collections.abc import Sequence

from turnkeep.core.text import head
from turnkeep.core.window import Pair, Window

TITLE_INSTRUCTIONS = (
    "Write a title of at most six words for a conversation that opens with the message below. "
    "Use the language of the message. Reply with the title alone."
)
SUMMARY_INSTRUCTIONS = (
    "Summarize the conversation below for an assistant that will continue it. Keep names, numbers, decisions, "
    "preferences and open questions, including those of any earlier summary. Reply with the summary alone."
)

_LINE_START = re.compile("(\r\n|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029])")


def _quoted(text: str) -> str:
    """Every line of what was said starts with `> `, so none can pass for a speaker's label."""
    return "> " + _LINE_START.sub(r"\1> ", text)


def notes(window: Window) -> str:
    """What stands ahead of the earlier turns, in the user's voice: empty if there is nothing to say."""
    parts = []
    if window.pins:
        parts.append("Facts that I pinned earlier:\n" + "\n\n".join(map(_quoted, window.pins)))
    if window.summary:
        parts.append(f"Summary of {_turns(window.summary.covers)}:\n{_quoted(window.summary.text)}")
    if window.omitted:
        parts.append(f"[{_turns(window.omitted)} omitted]")
    return "\n\n".join(parts)


def _turns(count: int) -> str:
    return f"{count} earlier turn{'' if count == 1 else 's'}"


def _dialogue(pairs: Sequence[Pair]) -> list[str]:
    return [f"User:\n{_quoted(pair.message)}\n\nAssistant:\n{_quoted(pair.answer)}" for pair in pairs]


def transcript(window: Window, message: str) -> str:
    """The earlier turns ahead of the new message, as one text. A first message stands alone."""
    earlier = [part for part in (notes(window), *_dialogue(window.pairs)) if part]
    if not earlier:
        return message
    opening = "The conversation so far. Each speaker's words are quoted with '> '."
    return "\n\n".join([opening, *earlier, f"User (the new message, to answer now):\n{_quoted(message)}"])


def title_request(message: str) -> str:
    return head(message, 2000)


def summary_request(window: Window) -> str:
    earlier = [f"Earlier summary:\n{_quoted(window.summary.text)}"] if window.summary else []
    return "\n\n".join([*earlier, *_dialogue(window.to_summarize)])
