"""The store's part in a list page: what the caller's list has yet to hear, and what each row may show now."""

from collections.abc import Sequence

from msgspec import Struct
from sqlalchemy import BindParameter, and_, bindparam, func, or_, select

from turnkeep.core import access
from turnkeep.core.access import Relation
from turnkeep.core.access_context import AccessContext
from turnkeep.core.commands import Actor
from turnkeep.core.listing import Change, Place
from turnkeep.core.retention import Retention
from turnkeep.core.views import ListRow, moment
from turnkeep.services.access.context import is_held, load_access
from turnkeep.services.chats.catalogs import AgentNames
from turnkeep.services.chats.reading import state_for
from turnkeep.services.lists import outbox
from turnkeep.services.lists.teams import OF_PERSON, PERSON
from turnkeep.store.content import text_or_none
from turnkeep.store.rows import CHAT
from turnkeep.store.tables import chats, list_rows, shares
from turnkeep.store.transaction import Tx, runs_on_loop

_IDS: BindParameter[list[str]] = bindparam("ids", expanding=True)
# Naming the IDs again keeps PostgreSQL from reading the whole of a list that it takes to be short.
_OWN_ROW = and_(list_rows.c.list_id == PERSON, list_rows.c.chat_id == chats.c.id, list_rows.c.chat_id.in_(_IDS))
_MARKS = list_rows.c.listed, list_rows.c.pinned, list_rows.c.archived, list_rows.c.removed, list_rows.c.read_count
_SHARED_AT = (
    select(func.max(shares.c.created_at))
    .where(shares.c.chat_id == chats.c.id, or_(shares.c.grantee_id == PERSON, shares.c.grantee_id.in_(OF_PERSON)))
    .scalar_subquery()
)
_ROWS = (
    select(*CHAT.columns, _SHARED_AT.label("shared_at"), is_held().label("held"), *_MARKS)
    .select_from(chats.outerjoin(list_rows, _OWN_ROW))
    .where(chats.c.id.in_(_IDS))
)


class OwnList(Struct, frozen=True):
    id: str
    pending: list[Change]
    """The first of its unpublished rows."""
    own_only: bool


class Visible(Struct, frozen=True):
    row: ListRow
    removed: bool
    on_own_list: bool


@runs_on_loop
def of_caller(tx: Tx, actor: Actor) -> OwnList:
    caller = load_access(tx, actor).require(access.LIST).caller
    return OwnList(caller.id, outbox.pending_of(tx, caller.id), not caller.content)


@runs_on_loop
def rows(tx: Tx, actor: Actor, places: Sequence[tuple[Place, bool]]) -> list[tuple[Place, ListRow]]:
    """The rows that the caller may see now. Each place comes with whether a team's list gave it."""
    context = load_access(tx, actor).require(access.LIST)
    found, shown = visible(tx, context, [chat_id for (_, _, chat_id), _ in places]), []
    for place, from_team in places:
        if (chat := found.get(place[2])) and not chat.removed:
            is_marked = chat.row.pinned or chat.row.archived  # a team's list knows no marks
            if not is_marked if from_team else chat.on_own_list:
                shown.append((place, chat.row))
    return shown


def visible(tx: Tx, context: AccessContext, ids: Sequence[str]) -> dict[str, Visible]:
    """Those of these chats that the caller owns, or may read by a share."""
    caller, shown, names = context.caller, {}, AgentNames(tx, context.caller)
    found = {row.chats_id: row for row in tx.all(_ROWS, person=caller.id, ids=ids)}
    keys = tx.keys(found) if caller.content else {}
    for row in found.values():
        chat, retention = CHAT.of(row), Retention.of(context.tenant, tx.now, held=row.held)
        relation = Relation(owner=chat.owner_id == caller.id, shared=row.shared_at is not None)
        may_read = access.refusal(access.READ, caller, relation) is None
        if not (retention.is_live(chat) and (may_read or relation.owner)):
            continue
        key = keys.get(chat.id) if may_read else None
        title = text_or_none(key, chats.c.title, retention.title(chat))
        listed = ListRow(
            id=chat.id,
            title=title,
            title_by_model=title is not None and chat.title_source == "model",
            preview=text_or_none(key, chats.c.preview, retention.preview(chat)),
            agent=names.of_chat(chat),
            last_activity=moment(chat.activity_at),
            state=state_for(caller, chat),
            unread=chat.activity_count > (row.read_count or 0),
            pinned=bool(row.pinned),
            archived=bool(row.archived),
            shared_with_you=not relation.owner,
            shared_at=None if relation.owner else moment(row.shared_at),
        )
        shown[chat.id] = Visible(listed, bool(row.removed), bool(row.listed))
    return shown
