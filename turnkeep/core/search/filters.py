"""A Bloom filter of the words in some turns. It says for sure where a query cannot match.

Filters are stored data: a change to the terms or the hash must come with a migration that empties the index.
"""

import hashlib
import struct
from collections.abc import Iterable
from functools import cache
from zlib import crc32

from turnkeep.core.search.words import Query, fold, is_spaced, words_in

_STARTS = 3, 4, 6, 8, 12
"""The lengths at which the start of a word is a term."""
_BITS_A_TERM = 10
_ROUNDED_TO = 16
"""Blocks. So a filter's size says little more than the lengths of its turns do."""
_BLOCK = struct.Struct("<Q")


@cache
def _masks() -> list[int]:
    """A term sets up to five bits, all in one block: that is one step in Python where it would be five."""
    digests = (hashlib.sha256(index.to_bytes(2)).digest() for index in range(4096))
    return [sum({1 << byte % 64 for byte in digest[:5]}) for digest in digests]


def _hashes(words: Iterable[str]) -> list[int]:
    """A word that matches another has only terms that the other has too."""
    spaced, terms = [], set[str]()
    for word in words:
        if is_spaced(word):
            spaced.append(word)
        else:
            terms.update(word, map(str.__add__, word, word[1:]))
    for length in _STARTS:
        terms.update(word[:length] for word in spaced if len(word) >= length)
    return [crc32(term.encode()) for term in terms]


def of_texts(texts: Iterable[str]) -> bytes:
    hashes, masks = _hashes({word for text in texts for word in words_in(fold(text))}), _masks()
    count = (len(hashes) * _BITS_A_TERM // (64 * _ROUNDED_TO) + 1) * _ROUNDED_TO - 1  # odd, so all bits pick the block
    blocks = [0] * count
    for hashed in hashes:
        blocks[hashed % count] |= masks[hashed >> 20]
    return struct.pack(f"<{count}Q", *blocks)


class Probe:
    def __init__(self, query: Query) -> None:
        self._terms = [(hashed, _masks()[hashed >> 20]) for hashed in _hashes(query.words)]

    def may_match(self, blocks: bytes) -> bool:
        count = len(blocks) // _BLOCK.size
        for hashed, mask in self._terms:
            [block] = _BLOCK.unpack_from(blocks, hashed % count * _BLOCK.size)
            if block & mask != mask:
                return False
        return True
