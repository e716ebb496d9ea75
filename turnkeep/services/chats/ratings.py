"""Ratings of turns: one for each caller and turn, which goes when the turn does."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, case, func, literal_column, select

from turnkeep.core import access, limits
from turnkeep.core.access import Caller
from turnkeep.core.commands import Actor
from turnkeep.core.ratings import CommentedTurn, Rating, RatingTotal
from turnkeep.core.records import TurnRow
from turnkeep.core.refusals import Invalid
from turnkeep.core.transitions import SetRating
from turnkeep.core.views import Page, microseconds, moment
from turnkeep.services.access.context import is_held, load_access
from turnkeep.store import content, paging
from turnkeep.store.content import ChatContent, kept
from turnkeep.store.paging import Query
from turnkeep.store.tables import chats, ratings
from turnkeep.store.transaction import Row, Tx

_DAY = 24 * 3600 * 10**6


def put(chat: ChatContent, write: SetRating) -> None:
    tx, turn = chat.tx, write.turn
    place: dict[str, Any] = {"chat_id": turn.chat_id, "number": turn.number, "rater_id": write.rater_id}
    if write.rating is None:
        tx.delete(ratings, **place)
        return
    facts = {"tenant_id": turn.tenant_id, "turn_id": turn.id, "turn_at": turn.created_at, "agent": turn.agent}
    given = {"rating": write.rating, "at": tx.now, "comment": write.comment}
    tx.put(ratings, [content.sealed_values(chat.key, ratings, place | facts | given)], replace=tuple(given))


def shown(chat: ChatContent, row: Row, caller: Caller) -> Rating:
    comment = content.text_or_none(chat.key, ratings.c.comment, row.comment, number=row.number, rater_id=row.rater_id)
    is_own = row.rater_id == caller.id
    return Rating(turn_id=row.turn_id, rating=row.rating, comment=comment, at=moment(row.at), yours=is_own)


def of_turns(chat: ChatContent, turns: Sequence[TurnRow], caller: Caller) -> list[Rating]:
    """For a caller who may read the chat: their own and, if they may see totals, everyone's."""
    query = kept(ratings).where(ratings.c.number.in_([turn.number for turn in turns]))
    if access.refusal(access.SEE_RATINGS, caller):
        query = query.where(ratings.c.rater_id == caller.id)
    return [shown(chat, row, caller) for row in chat.all(query.order_by(ratings.c.number, ratings.c.at))]


def _of_tenant(tx: Tx, actor: Actor, agent: str | None, *columns: ColumnElement[Any]) -> Query:
    context = load_access(tx, actor).require(access.SEE_RATINGS)
    is_kept = (ratings.c.turn_at >= context.retention.oldest) | is_held()
    query = select(*columns).select_from(ratings.join(chats, chats.c.id == ratings.c.chat_id))
    query = query.where(ratings.c.tenant_id == context.tenant.id, chats.c.status == "live", is_kept)
    if agent is None:
        return query
    wanted = limits.name("agent's name", agent).casefold()  # here, since SQLite folds only ASCII
    rated = tx.scalars(select(ratings.c.agent).where(ratings.c.tenant_id == context.tenant.id).distinct())
    return query.where(ratings.c.agent.in_([name for name in rated if name.casefold() == wanted]))


def totals(
    tx: Tx, actor: Actor, agent: str | None, since: datetime | None, until: datetime | None
) -> list[RatingTotal]:
    """Of whole days: a bound within a day would tell when someone rated, and so who."""
    if not all(bound is None or (isinstance(bound, datetime) and bound.tzinfo) for bound in (since, until)):
        raise Invalid("A time must be a date and time with its time zone. Give one, such as UTC.")
    day = (ratings.c.at // literal_column(str(_DAY), ratings.c.at.type)).label("day")
    up = func.count(case((ratings.c.rating == "up", 1))).label("up")
    counts = up, func.count().label("given"), func.count(ratings.c.comment).label("comments")
    query = _of_tenant(tx, actor, agent, day, ratings.c.agent, *counts)
    if since:
        query = query.where(ratings.c.at >= microseconds(since) // _DAY * _DAY)
    if until:
        query = query.where(ratings.c.at < -(-microseconds(until) // _DAY) * _DAY)
    return [
        RatingTotal(
            day=moment(row.day * _DAY).date(),
            agent=row.agent,
            up=row.up,
            down=row.given - row.up,
            comments=row.comments,
        )
        for row in tx.all(query.group_by(day, ratings.c.agent).order_by(day.desc(), ratings.c.agent))
    ]


def commented(tx: Tx, actor: Actor, agent: str | None, limit: int, cursor: str | None) -> Page[CommentedTurn]:
    def view(row: Row) -> CommentedTurn:
        return CommentedTurn(chat_id=row.chat_id, turn_id=row.turn_id, agent=row.agent, at=moment(row.at))

    query = _of_tenant(tx, actor, agent, ratings.c.chat_id, ratings.c.turn_id, ratings.c.agent, ratings.c.at)
    order = ratings.c.at, ratings.c.chat_id, ratings.c.number  # without the rater, since a cursor can be decoded
    return paging.page(tx, query.where(ratings.c.comment.is_not(None)), order, limit, cursor, view, descending=True)
