"""The chats that a person has removed, and those shared with them. The store orders these, not a list workflow."""

from collections.abc import Callable
from functools import cache

from sqlalchemy import exists, select, tuple_, union_all

from turnkeep.core import access, cursors, limits
from turnkeep.core.access_context import AccessContext
from turnkeep.core.commands import Actor
from turnkeep.core.views import ListRow, Page, moment
from turnkeep.services.access.context import load_access
from turnkeep.services.lists import listed, teams
from turnkeep.store import merging, paging
from turnkeep.store.merging import Place
from turnkeep.store.tables import chats, list_rows, shares
from turnkeep.store.transaction import Tx

_BY_ACTIVITY = chats.c.activity_at, chats.c.id
_REMOVED = (
    select(*_BY_ACTIVITY)
    .join(list_rows, list_rows.c.chat_id == chats.c.id)
    .where(list_rows.c.list_id == teams.PERSON, list_rows.c.removed, tuple_(*_BY_ACTIVITY) < merging.BEFORE)
    .order_by(*(column.desc() for column in _BY_ACTIVITY))
    .limit(merging.COUNT)
)


@cache
def _shared(dialect: str, *, of_agent: bool) -> paging.Query:
    grantees = union_all(teams.OF_PERSON, select(teams.PERSON)).subquery()
    its_row = list_rows.c.list_id == shares.c.grantee_id, list_rows.c.chat_id == shares.c.chat_id
    which = [exists().where(*its_row, teams.IS_ORDERED, teams.HAS_AGENT)] if of_agent else []
    return merging.newest(dialect, grantees, shares.c.grantee_id, shares.c.created_at, *which)


def removed(tx: Tx, actor: Actor, agent: str | None, limit: int, cursor: str | None) -> Page[ListRow]:
    """By last activity."""
    context = load_access(tx, actor).require(access.LIST)
    return _page(tx, context, _REMOVED, lambda _, chat: chat.removed, agent, limit, cursor)


def shared(tx: Tx, actor: Actor, agent: str | None, limit: int, cursor: str | None) -> Page[ListRow]:
    """By the time of their newest share, archived ones included."""
    context = load_access(tx, actor).require(access.LIST)
    if not context.caller.content:
        return Page([], None)

    def belongs(at: int, chat: listed.Visible) -> bool:
        return not chat.removed and chat.row.shared_at == moment(at)

    return _page(tx, context, _shared(tx.dialect, of_agent=agent is not None), belongs, agent, limit, cursor)


def _page(
    tx: Tx,
    context: AccessContext,
    query: paging.Query,
    belongs: Callable[[int, listed.Visible], bool],
    agent: str | None,
    limit: int,
    cursor: str | None,
) -> Page[ListRow]:
    """The query gives places. Reads on until the page is full of rows that the caller may see."""
    before: Place = cursors.decode(cursor, tuple[cursors.Whole, cursors.Name]) or merging.START
    folded, shown = agent and agent.casefold(), dict[Place, ListRow]()
    count = limits.page_size(limit) + 1  # one row more than a page tells whether another page follows
    while len(shown) <= limit:
        batch = tx.all(query, person=context.caller.id, agent=folded, **merging.values(before, count))
        found = listed.visible(tx, context, [chat_id for _, chat_id in batch])
        for at, chat_id in batch:
            before, chat = (at, chat_id), found.get(chat_id)
            if chat and belongs(at, chat) and folded in (None, chat.row.agent.casefold()):
                shown[before] = chat.row
        if len(batch) < count:
            break
        count = limits.PAGE_ROWS
    places = list(shown)[:limit]
    return Page([shown[place] for place in places], cursors.encode(places[-1]) if len(shown) > limit else None)
