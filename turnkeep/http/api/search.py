"""Searching one's chats. It is a POST because the query is content, and URLs end up in logs."""

from pydantic import Field

from turnkeep.core import limits
from turnkeep.core.views import Page, SearchRow
from turnkeep.http.api.inputs import Body, Me
from turnkeep.http.api.routes import Routes

routes = Routes("chats")


class Search(Body):
    query: str = Field(examples=["late parcel"])
    """Words, or their starts. All must be in one turn, or in the title."""
    limit: int = Field(20, json_schema_extra={"minimum": 1, "maximum": limits.PAGE_ROWS})
    cursor: str | None = None
    """The `cursor` of the page before."""


@routes("POST", "/search")
async def search_chats(me: Me, body: Search) -> Page[SearchRow]:
    """The chats on your list that match, archived and shared ones too, by last activity."""
    return await me.search(body.query, limit=body.limit, cursor=body.cursor)
