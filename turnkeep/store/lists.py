"""The store's part in a list page: which lists are the caller's, and what each row may show now."""

from collections.abc import Sequence

from msgspec import Struct
from sqlalchemy import BindParameter, and_, bindparam, exists, select

from turnkeep.core import access
from turnkeep.core.access import Tie
from turnkeep.core.commands import Actor
from turnkeep.core.listing import Change, Place
from turnkeep.core.views import ListRow, moment
from turnkeep.store import outbox
from turnkeep.store.reading import opened, state_for
from turnkeep.store.records import ChatRow
from turnkeep.store.standing import is_held, is_shared_with, stand
from turnkeep.store.tables import chats, list_rows, memberships
from turnkeep.store.transaction import Tx, brief

_PERSON: BindParameter[str] = bindparam("person")
_TEAMS = select(memberships.c.team_id).where(
    memberships.c.person_id == _PERSON, exists().where(list_rows.c.list_id == memberships.c.team_id)
)
_IDS: BindParameter[list[str]] = bindparam("ids", expanding=True)
# Naming the IDs again keeps PostgreSQL from reading the whole of a list that it takes to be short.
_OWN_ROW = and_(list_rows.c.list_id == _PERSON, list_rows.c.chat_id == chats.c.id, list_rows.c.chat_id.in_(_IDS))
_MARKS = list_rows.c.listed, list_rows.c.pinned, list_rows.c.archived, list_rows.c.removed, list_rows.c.read_count
_ROWS = (
    select(chats, is_shared_with(chats.c.id, _PERSON), is_held(), *_MARKS)
    .outerjoin(list_rows, _OWN_ROW)
    .where(chats.c.id.in_(_IDS))
)


class Lists(Struct, frozen=True):
    pending: dict[str, list[Change]]
    """The first unpublished rows of each list: the person's own first, then their teams'."""
    own_only: bool


@brief
def of_caller(tx: Tx, actor: Actor) -> Lists:
    caller = stand(tx, actor).require(access.LIST).caller
    teams = [team_id for (team_id,) in tx.all(_TEAMS, person=caller.id)] if caller.content else []
    return Lists({list_id: outbox.pending_of(tx, list_id) for list_id in (caller.id, *teams)}, not caller.content)


@brief
def rows(tx: Tx, actor: Actor, places: Sequence[tuple[Place, bool]]) -> list[tuple[Place, ListRow]]:
    """The rows that the caller may see now. Each place comes with whether a team's list gave it."""
    by = stand(tx, actor).require(access.LIST)
    found = {row[0]: row for row in tx.all(_ROWS, person=by.caller.id, ids=[place[2] for place, _ in places])}
    keys = tx.keys(found) if by.caller.content else {}
    shown = []
    for place, from_team in places:
        if (row := found.get(place[2])) is None:
            continue
        chat, (shared, held, on_own_list, pinned, archived, removed, read_count) = ChatRow(*row[:-7]), row[-7:]
        oldest = 0 if held or by.tenant.retention is None else tx.now - by.tenant.retention
        tie = Tie(owner=chat.owner_id == by.caller.id, shared=bool(shared))
        may_read = access.refusal(access.READ, by.caller, tie) is None
        is_there = chat.status == "live" and chat.last_turn_at >= oldest and (may_read or tie.owner)
        is_in_place = not (pinned or archived) if from_team else on_own_list  # a team's list knows no marks
        if removed or not (is_there and is_in_place):
            continue
        key = keys.get(chat.id) if may_read else None
        title = opened(key, chat.title, "title") if chat.title_at >= oldest else None
        listed = ListRow(
            id=chat.id,
            title=title,
            title_by_model=title is not None and chat.title_source == "model",
            preview=opened(key, chat.preview, "preview") if chat.preview_at >= oldest else None,
            agent=chat.agent,
            last_activity=moment(chat.activity_at),
            state=state_for(by.caller, chat.state, chat.waits),
            unread=chat.activity_count > (read_count or 0),
            pinned=bool(pinned),
            archived=bool(archived),
            shared_with_you=not tie.owner,
        )
        shown.append((place, listed))
    return shown
