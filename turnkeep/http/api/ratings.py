"""Rating turns, and what operators see of that."""

from typing import Annotated

from pydantic import AwareDatetime

from turnkeep.core.ratings import CommentedTurn, RatingTotal, Thumb
from turnkeep.core.views import Page
from turnkeep.http.api.inputs import Body, Cursor, Limit, Me, TheChat, one_of
from turnkeep.http.api.routes import Routes

routes = Routes("ratings")


class NewRating(Body):
    rating: Annotated[Thumb, one_of("rating", Thumb)] | None
    """Null takes your rating back."""
    comment: str | None = None


@routes("PUT", "/chats/{chat_id}/turns/{turn_id:path}/rating")
async def rate_turn(chat: TheChat, turn_id: str, body: NewRating) -> None:
    """It replaces your earlier rating and comment. A read of the chat has it among its `ratings`."""
    await chat.turn(turn_id).rate(body.rating, comment=body.comment)


@routes("GET", "/ratings")
async def get_rating_totals(
    me: Me, agent: str | None = None, since: AwareDatetime | None = None, until: AwareDatetime | None = None
) -> list[RatingTotal]:
    """For operators: totals by agent and day, newest first."""
    return await me.rating_totals(agent=agent, since=since, until=until)


@routes("GET", "/ratings/comments")
async def list_commented_turns(
    me: Me, agent: str | None = None, limit: Limit = 50, cursor: Cursor = None
) -> Page[CommentedTurn]:
    """For operators: the turns that have a comment, newest first. Read the chat for the comment."""
    return await me.commented_turns(agent=agent, limit=limit, cursor=cursor)
