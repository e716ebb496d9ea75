"""A regenerated or edited turn takes another's place, or a switch chooses another path."""

from copy import copy
from typing import Any, cast

from turnkeep.core import access, admission, files, limits, titles
from turnkeep.core.access_context import AccessContext
from turnkeep.core.catalog import Catalog
from turnkeep.core.commands import Edit, Regenerate, Switch
from turnkeep.core.records import TurnRow, plain
from turnkeep.core.refusals import Busy, Forbidden, no_such_turn, refuse
from turnkeep.core.state_machine import pinning, sending
from turnkeep.core.state_machine.draft import Draft, loaded
from turnkeep.core.transitions import ChoosePath, Lookups
from turnkeep.core.versions import PathChange


def add_version(
    draft: Draft, asked: Regenerate | Edit, context: AccessContext, found: Lookups, catalog: Catalog
) -> str:
    chat, original, turn_id = draft.chat, found.turn, asked.turn_id or asked.id
    if original is None:
        raise no_such_turn()
    context.require(access.CONTINUE)  # before the text can shape a refusal
    author_id = original.author_id or original.sender_id
    if isinstance(asked, Edit) and author_id != context.caller.id:
        raise Forbidden("Only whoever wrote a message can edit it. Send a new one, or fork.")
    if isinstance(asked, Edit) and asked.files is not None:
        named, known = asked.files, found.files
    else:
        known = {file.id: file for file in files.of_message(original)}
        named = tuple(known)
    if isinstance(asked, Edit) and not named:
        limits.message(asked.text)
    text = asked.text if isinstance(asked, Edit) else plain(original.message, "message")
    again = sending.sent_again(asked, original, text=text, files=named)
    if found.earlier_use:
        # Regenerating "the latest turn", when it is sent again, names the turn that it made.
        names_itself = isinstance(asked, Regenerate) and original.id == turn_id and original.replaces
        replaces = original.replaces if names_itself else original.id
        refuse(admission.unless_repeat(again, found.earlier_use, known, in_chat=chat.id, replaces=replaces))
        return turn_id
    refuse(
        files.unless_known(named, known),
        pinning.pin_refusal(draft, again, found.pins),
        *admission.objections(again, draft.thread(original.agent), catalog, context.caller),
    )
    if draft.current and original.number > draft.current.number:  # an interrupt would run before it
        raise Busy("That turn is in the queue, behind one that still runs. Stop it and send a new message, or wait.")
    sending.add_callers_turn(
        draft,
        again,
        context,
        catalog,
        opens=False,
        replaces=original.id,
        author_id=author_id,
        files=files.as_stored(named, known),
    )
    return turn_id


def begin_version(draft: Draft, change: PathChange) -> None:
    turn, original = loaded(draft.current), copy(change.turn)
    deeper_by = original.depth - turn.depth
    choose(draft, change, before=turn.number, deeper_by=deeper_by)
    for following in (turn, *draft.whole_queue()):
        following.depth += deeper_by
    draft.chat.depth += deeper_by
    if not original.version_of:
        draft.update(original, version_of=original.id)
    draft.update(turn, parent=original.parent, version_of=original.version_of)
    _retitle(draft, change.old_opening, change.new_opening or turn)


def switch_version(draft: Draft, switch: Switch, context: AccessContext, found: Lookups) -> str:
    """Switching to a turn that is chosen changes nothing."""
    if found.turn is None:
        raise no_such_turn()
    refuse(context.refusal(access.CONTINUE), draft.refusal_for_a_job())
    if change := found.switch:
        if draft.current:
            raise Busy("A turn is still running or waiting. Wait for it or stop it, and then switch.")
        switch_to(draft, change)
        draft.mark_read(context)
    return switch.turn


def switch_to(draft: Draft, change: PathChange) -> None:
    chat, head = draft.chat, change.turn
    chat.state, chat.agent, chat.preview = cast(Any, head.state), head.agent, None
    draft.note_activity(last_words(head), head.created_at)
    choose(draft, change, before=chat.turns + 1)
    draft.set_head(head)
    _retitle(draft, change.old_opening, change.new_opening)


def choose(draft: Draft, change: PathChange, *, before: int, deeper_by: int = 0) -> None:
    """The activity count marks the turns that are set aside. It was just raised, so no others have that mark."""
    draft.writes.append(ChoosePath(change.path, before, draft.chat.activity_count, deeper_by))
    draft.chat.failed = max(0, draft.chat.failed + change.more_failed)


def _retitle(draft: Draft, old: TurnRow | None, new: TurnRow | None) -> None:
    """Unless a person gave it, the title is of the first message, so it goes when that message does."""
    if draft.chat.title_source == "person" and draft.retention.title(draft.chat):
        return
    if old and new and isinstance(new.message, str) and (new.message, new.files) != (old.message, old.files):
        draft.set_title(titles.opening_words(files.message_words(new)), "opening", new.created_at)


def last_words(turn: TurnRow) -> str:
    return next((each for each in (turn.answer, turn.message) if isinstance(each, str) and each.strip()), "")
