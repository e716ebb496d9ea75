"""Markdown as a block quote that keeps its formatting, but cannot leave the quote, run HTML or fetch an image.

Whatever could do so is escaped, except in code, where an escape would show.
"""

import re
from collections.abc import Collection, Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token

# A table's cell ends at a bar even inside backticks, so viewers with and without tables differ on what is code.
_PARSERS = MarkdownIt(), MarkdownIt().enable("table")
_LIVE = ("html_block", "html_inline", "image")
_CODE_BLOCKS = ("fence", "code_block")
_LINE_END = re.compile(r"\r\n|\r|\n")
_RISKY = re.compile(
    r"""
      \\[\\<!]                                    # escaped already
    | < (?=[A-Za-z/!?]) (?!https?://[^\s<>]+>)    # HTML
    | !\[                                         # an image
    | (?<=\]) \[ (?=(?:\\.|[^\\\[\]`])*`)         # a link's label, which takes the backtick if another turn defines it
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = {"<": "&lt;", "![": "!&#91;", "[": "&#91;"}
_MARK = "\ue000"


def _escaped(found: re.Match[str]) -> str:
    return _ESCAPES.get(found[0], found[0])


def _tokens(parser: MarkdownIt, text: str) -> Iterator[Token]:
    return (inner for token in parser.parse(text) for inner in (token, *(token.children or ())))


def _places_in(kinds: Collection[str], text: str) -> set[int]:
    """The offsets of the risky pieces inside such tokens. Tokens have none, so each piece is tagged with its own."""
    tagged = _RISKY.sub(lambda found: f"{_escaped(found)}{_MARK}{found.start()};", text.replace(_MARK, "\ufffd"))
    contents = ("".join(token.content for token in _tokens(each, tagged) if token.type in kinds) for each in _PARSERS)
    return set.intersection(*({int(at) for at in re.findall(rf"{_MARK}(\d+);", content)} for content in contents))


def _escaped_outside(kinds: Collection[str], text: str) -> str:
    spared = _places_in(kinds, text)
    return _RISKY.sub(lambda found: found[0] if found.start() in spared else _escaped(found), text)


def quoted(text: str) -> str:
    quote = "\n".join(f"> {line}" if line else ">" for line in _LINE_END.split(text))
    if not _RISKY.search(quote):
        return quote
    safe = _escaped_outside((*_CODE_BLOCKS, "code_inline"), quote)
    # A tag at the start of a line ends the paragraph, and with it a code span that began on the line before.
    if any(token.type in _LIVE for parser in _PARSERS for token in _tokens(parser, safe)):
        return _escaped_outside(_CODE_BLOCKS, quote)
    return safe
