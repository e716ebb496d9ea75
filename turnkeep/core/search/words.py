"""What a query matches: the start of a word, in any letter case and with any accents.

In a script that puts no spaces between words, it matches anywhere.
"""

import re
import unicodedata

import regex

from turnkeep.core import limits
from turnkeep.core.refusals import Invalid
from turnkeep.core.titles import one_line

_BEFORE, _AFTER = 40, 120
"""A snippet's characters, from where the match begins."""

_SCRIPTS = "Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan"
_WITHOUT_SPACES = "[" + "".join(rf"\p{{Script={script}}}" for script in _SCRIPTS) + "ー]"
_LETTER = r"[\p{L}\p{N}\p{M}]"
_SPACED_LETTER, _UNSPACED_LETTER = f"[{_LETTER}--{_WITHOUT_SPACES}]", f"[{_LETTER}&&{_WITHOUT_SPACES}]"
_WORD = regex.compile(f"(?V1){_SPACED_LETTER}+|{_UNSPACED_LETTER}+")
_ASCII_WORD = re.compile("[a-z0-9]+")
_SPACED = regex.compile(f"(?V1){_SPACED_LETTER}")
# Hebrew's and Arabic's vowel points count as accents. The marks of Indic scripts, Thai and kana tell letters apart.
_IGNORED = regex.compile(
    r"(?V1)[\u0300-\u036f\u0640\u064b-\u065f\u0670[\p{Mn}&&\p{Block=Hebrew}][\p{Default_Ignorable_Code_Point}--\u200b]]+"
)
_PLAIN = {"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "\N{LATIN SMALL LETTER DOTLESS I}": "i", "æ": "ae", "œ": "oe"}
_NOT_DECOMPOSED = re.compile(f"[{''.join(_PLAIN)}]")


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    bare = _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", _NOT_DECOMPOSED.sub(lambda letter: _PLAIN[letter[0]], bare))


def words_in(folded: str) -> list[str]:
    return _ASCII_WORD.findall(folded) if folded.isascii() else _WORD.findall(folded)


def is_spaced(word: str) -> bool:
    """Whether its script puts spaces between words."""
    return word.isascii() or _SPACED.match(word) is not None


def _find(word: str, folded: str) -> int:
    at = folded.find(word)
    while at > 0 and is_spaced(word) and _SPACED.match(folded, at - 1):
        at = folded.find(word, at + 1)
    return at


def _unfolded(text: str, at: int) -> int:
    """About where a place in the folded text is in the text."""
    if text.isascii():
        return at
    low, high = 0, len(text)
    while high - low > 1:
        middle = (low + high) // 2
        if (length := len(fold(text[low:middle]))) <= at:
            low, at = middle, at - length
        else:
            high = middle
    return low


class Query:
    def __init__(self, typed: str) -> None:
        self.words = list(dict.fromkeys(words_in(fold(limits.query(typed)))))
        if not self.words:
            raise Invalid("The query has no letter or digit. Give a word, or the start of one.")

    def __repr__(self) -> str:
        return "Query(...)"

    def snippet(self, *texts: str | None) -> str | None:
        """One line from around the first word, if the texts have all the words between them."""
        folded = [(text, fold(text)) for text in texts if text]
        places = []
        for word in self.words:
            for text, its_fold in folded:
                if (at := _find(word, its_fold)) >= 0:
                    places.append((text, at))
                    break
            else:
                return None
        text, at = places[0]
        return _around(text, _unfolded(text, at))


def _around(text: str, at: int) -> str:
    start, end = max(0, at - _BEFORE), at + _AFTER
    if start:  # at a space, if one is near
        start = text.find(" ", start, at) + 1 or start
    if end < len(text):
        end = max(text.rfind(" ", end - _BEFORE, end), 0) or end
    return ("…" if start else "") + one_line(text[start:end]) + ("…" if end < len(text) else "")
