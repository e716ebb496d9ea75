"""A chat does without a title, a pin, a summary or an earlier turn that no longer opens. Operators are told."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from turnkeep.codecs.envelope import Key
from turnkeep.core.refusals import Corrupt

logger = logging.getLogger("turnkeep")


def resealed(sealed: bytes, old: Key, old_context: str, new: Key, new_context: str) -> bytes:
    """A sealed value for another place. A corrupt one stays corrupt there."""
    try:
        return new.seal(old.open(sealed, old_context), new_context)
    except Corrupt:
        return b""


@contextmanager
def left_out_if_corrupt(chat_id: str) -> Iterator[None]:
    try:
        yield
    except Corrupt as corrupt:
        logger.warning("Part of chat %s is left out. %s", chat_id, str(corrupt))
