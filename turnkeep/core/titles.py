"""Titles and previews: one line each, never cut inside a grapheme."""

import regex

from turnkeep.core.limits import TITLE_CHARACTERS
from turnkeep.core.refusals import Invalid, TooLarge
from turnkeep.core.text import byte_size, clean

PREVIEW_CHARACTERS, PREVIEW_BYTES = 48, 100

_ELLIPSIS = "…"
_GAPS = regex.compile(r"[\s\x01-\x1f\x7f-\x9f]+")
_START = regex.compile(rf"(?:{_GAPS.pattern}+|.){{,{TITLE_CHARACTERS + 3}}}")  # a gap of any length counts once
_VISIBLE = regex.compile(r"[^\s\p{Format}\p{Default_Ignorable_Code_Point}\N{BRAILLE PATTERN BLANK}]")
_GRAPHEME = regex.compile(r"\X")
_REASONING = regex.compile(r"(?is)<(think|thinking|reasoning)>.*?(</\1>|$)|^.*?</think>")
_LEAD_IN = regex.compile(r"(?i)^[#*\s]*(title\s*[:\uff1a][*\s]*)?")
_REFUSAL = regex.compile(
    r"(?i)\s*(sorry, |i(['\u2019]m| am) (sorry|unable)|i (can['\u2019]t|cannot) (help|assist|do|provide))"
)
_QUOTED = regex.compile(r"""^(?:"(.*?)"|[“„«「](.*?)[”“»」]|['\u2018`](.*)['\u2019`])(?=$|\W)""")


def one_line(text: str) -> str:
    return _GAPS.sub(" ", text).strip()


def _shortened(text: str, characters: int, size: int) -> str:
    # Only the start is looked at, so a long message costs no more than a short one.
    line = one_line(start[0] if (start := _START.match(text)) else "")
    if len(line) <= characters and byte_size(line) <= size:
        return line
    if line.isascii():
        return line[: min(characters - 1, size - 3)].rstrip() + _ELLIPSIS
    kept = ""
    for grapheme in _GRAPHEME.findall(line[: characters + 1])[: -1 if len(line) > characters else None]:
        if len(kept + grapheme) >= characters or byte_size(kept + grapheme + _ELLIPSIS) > size:
            break
        kept += grapheme
    return kept.rstrip() + _ELLIPSIS


def opening_words(message: str) -> str:
    return _shortened(message, TITLE_CHARACTERS, 4 * TITLE_CHARACTERS) or _ELLIPSIS


def preview(text: str) -> str:
    return _shortened(text, PREVIEW_CHARACTERS, PREVIEW_BYTES)


def renamed(title: str) -> str:
    if not isinstance(title, str):
        raise Invalid("The title must be text.")
    if len(title) > 100 * TITLE_CHARACTERS or len(line := one_line(clean(title))) > TITLE_CHARACTERS:
        raise TooLarge(f"A title is at most {TITLE_CHARACTERS} characters long. Shorten it.")
    if not _VISIBLE.search(line):
        raise Invalid("The title is blank, or has only invisible characters. Give one that can be read.")
    return line


def without_reasoning(reply: str) -> str:
    return _REASONING.sub("", reply)


def is_refusal(reply: str) -> bool:
    return bool(_REFUSAL.match(reply))


def from_model(reply: str) -> str | None:
    """The title in a model's reply, or None if it holds none, as when the model answered the message instead."""
    lines = [line.strip() for line in without_reasoning(clean(reply[:20_000])).splitlines() if line.strip()]
    if len(lines) > 1 and lines[0].endswith(":"):
        del lines[0]
    title = _LEAD_IN.sub("", lines[0]) if lines else ""
    if quoted := _QUOTED.match(title):
        title = "".join(part or "" for part in quoted.groups())
    title = one_line(title).strip('*"“” ').removesuffix(".")
    is_title = title and len(title) <= TITLE_CHARACTERS and not is_refusal(title) and title[0] not in "{[`"
    return opening_words(title) if is_title else None
