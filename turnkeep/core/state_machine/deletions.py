"""A chat goes on without the turns that were deleted from it."""

from typing import Any, cast

from turnkeep.core import files, titles
from turnkeep.core.state_machine import versioning
from turnkeep.core.state_machine.draft import Draft
from turnkeep.core.transitions import TurnsDeleted


def carry_on_without(draft: Draft, given: TurnsDeleted) -> None:
    """The chat keeps its depth, so that a reader can tell that turns are gone."""
    chat, head = draft.chat, given.head
    chat.deletions, chat.last_turn_at = chat.deletions + 1, given.last_turn_at
    chat.epoch += 1  # an attempt that was given those turns starts over without them
    if given.switch:
        draft.note_activity()
        versioning.choose(draft, given.switch, before=chat.turns + 1)
        chat.depth = head.depth
    if chat.head != head.number and not draft.current:
        chat.state, chat.agent = cast(Any, head.state), head.agent
    chat.head, chat.latest_turn = head.number, head.id
    if chat.title_source != "person" and chat.title_at in given.sent_at:
        opening = given.opening
        is_whole = isinstance(opening.message, str) and not isinstance(opening.files, bytes)
        words = files.message_words(opening) if is_whole else ""
        draft.set_title(titles.opening_words(words), "opening", opening.created_at)
    if chat.preview_at in given.sent_at:
        chat.preview, chat.preview_at = (
            titles.preview(versioning.last_words(given.latest)) or None,
            given.latest.created_at,
        )
