"""A chat does without a title, a pin, a summary or an earlier turn that no longer opens. Operators are told."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from turnkeep.core.refusals import Corrupt

logger = logging.getLogger("turnkeep")


@contextmanager
def left_out_if_corrupt(chat_id: str) -> Iterator[None]:
    try:
        yield
    except Corrupt as corrupt:
        logger.warning("Part of chat %s is left out. %s", chat_id, str(corrupt))
