"""The chats of a person's teams. The store orders these, since a workflow for each team would cost a query each."""

from functools import cache

from sqlalchemy import BindParameter, ColumnElement, bindparam, literal_column, select

from turnkeep.core.listing import Place, Query
from turnkeep.store import merging, paging
from turnkeep.store.tables import list_rows, memberships
from turnkeep.store.transaction import Tx, runs_on_loop

PERSON: BindParameter[str] = bindparam("person")
OF_PERSON = select(memberships.c.team_id).where(memberships.c.person_id == PERSON)
IS_ORDERED: ColumnElement[bool] = literal_column("list_rows.listed AND list_rows.activity_at IS NOT NULL")
"""The condition of the indexes that order list rows, in their words: SQLite does not take `listed = 1` for it."""
HAS_AGENT = list_rows.c.agent == bindparam("agent")


@cache
def newest_chats(dialect: str, *, of_agent: bool = False) -> paging.Query:
    which = [IS_ORDERED, HAS_AGENT] if of_agent else [IS_ORDERED]
    return merging.newest(dialect, OF_PERSON.subquery(), list_rows.c.list_id, list_rows.c.activity_at, *which)


@runs_on_loop
def places(tx: Tx, person_id: str, query: Query) -> list[Place]:
    """A team has no marks, so none of these is pinned."""
    is_pinned, at, chat_id = query.before or (True, 0, "")
    found = tx.all(
        newest_chats(tx.dialect, of_agent=query.agent is not None),
        person=person_id,
        agent=query.agent and query.agent.casefold(),
        **merging.values(merging.START if is_pinned else (at, chat_id), query.limit),
    )
    return [(False, at, chat_id) for at, chat_id in found]
