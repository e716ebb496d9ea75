"""The chats that a person has removed, and those shared with them. The store orders these, not a list workflow."""

from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import Column, select

from turnkeep.core import access, cursors, limits
from turnkeep.core.access_context import AccessContext
from turnkeep.core.commands import Actor
from turnkeep.core.views import ListRow, Page, moment
from turnkeep.services.access.context import load_access
from turnkeep.services.lists import listed
from turnkeep.store import paging
from turnkeep.store.tables import chats, list_rows, shares
from turnkeep.store.transaction import Tx


def removed(tx: Tx, actor: Actor, agent: str | None, limit: int, cursor: str | None) -> Page[ListRow]:
    """By last activity."""
    context, order = load_access(tx, actor).require(access.LIST), (chats.c.activity_at, chats.c.id)
    query = select(*order).join(list_rows, list_rows.c.chat_id == chats.c.id)
    query = query.where(list_rows.c.list_id == context.caller.id, list_rows.c.removed)
    return _page(tx, context, [query], order, lambda _, chat: chat.removed, agent, limit, cursor)


def shared(tx: Tx, actor: Actor, agent: str | None, limit: int, cursor: str | None) -> Page[ListRow]:
    """By the time of their newest share, archived ones included."""
    context, order = load_access(tx, actor).require(access.LIST), (shares.c.created_at, shares.c.chat_id)
    grantees = [context.caller.id, *listed.teams_of(tx, context.caller)] if context.caller.content else []
    queries = [select(*order).where(shares.c.grantee_id == each) for each in grantees]

    def belongs(at: int, chat: listed.Visible) -> bool:
        return not chat.removed and chat.row.shared_at == moment(at)

    return _page(tx, context, queries, order, belongs, agent, limit, cursor)


def _page(
    tx: Tx,
    context: AccessContext,
    queries: Sequence[paging.Query],
    order: Sequence[Column[Any]],
    belongs: Callable[[int, listed.Visible], bool],
    agent: str | None,
    limit: int,
    cursor: str | None,
) -> Page[ListRow]:
    """The queries give a time and a chat's ID. Reads on until the page is full of rows that the caller may see."""
    shown: dict[tuple[int, str], ListRow] = {}
    count = min(limit + 1, limits.PAGE_ROWS)  # one row more than a page tells whether another page follows
    while len(shown) <= limit:
        batch = paging.page(tx, queries, order, count, cursor, lambda row: (row[0], row[1]), descending=True)
        found = listed.visible(tx, context, [chat_id for _, chat_id in batch.rows])
        for at, chat_id in batch.rows:
            chat = found.get(chat_id)
            if chat and belongs(at, chat) and (agent is None or chat.row.agent.casefold() == agent.casefold()):
                shown[at, chat_id] = chat.row
        if batch.cursor is None:
            break
        cursor, count = batch.cursor, limits.PAGE_ROWS
    places = list(shown)[:limit]
    return Page([shown[place] for place in places], cursors.encode(places[-1]) if len(shown) > limit else None)
