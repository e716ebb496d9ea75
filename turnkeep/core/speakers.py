"""Keeps what one speaker wrote from passing for another's. All other text stays as it is, line for line."""

import re

_INVISIBLE = "\u200b-\u200f\u2060\ufeff"
_TAG = re.compile(rf"(?i)<(?=[ \t/{_INVISIBLE}]{{0,8}}(?:user|assistant|system|conversation|pinned|summary)\b)")
_LABEL = re.compile(
    rf"(?i)(^|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029])"
    rf"(?=[ \t*_#\[{_INVISIBLE}]{{0,16}}(?:user|human|assistant|system)[ \t*_\]]{{0,4}}[:\uff1a])"
)


def defused(text: str) -> str:
    """Escape the transcript's own tags, and quote a line that opens like a speaker's. It is idempotent."""
    return _LABEL.sub(r"\1> ", _TAG.sub("&lt;", text))


def tagged(tag: str, text: str) -> str:
    return f"<{tag}>\n{defused(text)}\n</{tag}>"
