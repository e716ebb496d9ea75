"""The newest chats of many holders, such as a person's teams, in one statement that reads a page of each at most."""

from typing import Any

from sqlalchemy import Column, ColumnElement, FromClause, Integer, Subquery, bindparam, case, func, select, true, tuple_

from turnkeep.store.paging import Query
from turnkeep.store.tables import chats

Place = tuple[int, str]
"""A time, and a chat's ID."""
START: Place = 2**62, ""
"""Every place follows this one."""

COUNT = bindparam("count", type_=Integer)
BEFORE = tuple_(bindparam("at", type_=chats.c.activity_at.type), bindparam("id", type_=chats.c.id.type))


def values(before: Place, count: int) -> dict[str, Any]:
    return {"at": before[0], "id": before[1], "count": count}


def newest(
    dialect: str, holders: Subquery, holder: Column[str], time: Column[int], *which: ColumnElement[bool]
) -> Query:
    """Selects `COUNT` distinct places that follow `BEFORE`. It needs an index on the holder, the time and `chat_id`."""
    chat_id = time.table.c.chat_id

    def of_each(each: FromClause, *columns: ColumnElement[Any]) -> Query:
        following = select(*columns).where(holder == each.c[0], *which, tuple_(time, chat_id) < BEFORE)
        return following.order_by(time.desc(), chat_id.desc()).correlate(each)

    # If enough holders have a row as new as some time, no older row can be among the first.
    again = holders.alias()
    head = func.coalesce(of_each(again, time).limit(1).scalar_subquery(), 0).label("head")
    heads = select(head).select_from(again).distinct().order_by(head.desc()).limit(COUNT).subquery()
    floor = select(case((func.count() == COUNT, func.min(heads.c.head)), else_=0).label("floor")).subquery()
    outer = floor.join(holders, true())

    def page_of_each(*columns: ColumnElement[Any]) -> Query:
        return of_each(holders, *columns).where(time >= floor.c.floor).correlate(floor).limit(COUNT)

    if dialect == "sqlite":  # it has no LATERAL
        at = select(time).where(holder == holders.c[0], chat_id == chats.c.id).correlate(holders, chats)
        found = select(at.scalar_subquery().label("at"), chats.c.id)
        found = found.select_from(outer.join(chats, chats.c.id.in_(page_of_each(chat_id))))
    else:
        rows = page_of_each(time.label("at"), chat_id.label("id")).lateral()
        found = select(rows).select_from(outer.join(rows, true()))
    return found.distinct().order_by(*(column.desc() for column in found.selected_columns)).limit(COUNT)
