"""Importing a chat."""

from typing import Annotated, Any

from pydantic import Field

from turnkeep.core.importing.times import DateOrder
from turnkeep.core.views import ChatFacts
from turnkeep.http.api.inputs import Body, Me, one_of
from turnkeep.http.api.routes import Routes

routes = Routes("chats")


class ImportedChat(Body):
    long_lists = ("messages",)

    agent: str = Field(examples=["support"])
    messages: list[Any] | dict[str, Any] | str = Field(examples=[[{"role": "user", "content": "Hi"}]])
    """Role-and-content messages, Pydantic AI's, openai-agents' items or an export. Text is JSON or JSON Lines."""
    title: str | None = None
    data_subject: str | None = None
    import_id: str | None = None
    """The chat's ID where it came from. By default, the content tells a repeat."""
    timezone: str | None = None
    """For times that have no zone."""
    date_order: Annotated[DateOrder, one_of("date order", DateOrder)] | None = None
    """For dates such as 01/02/2024."""


@routes("POST", "/imports", 201)
async def import_chat(me: Me, body: ImportedChat) -> ChatFacts:
    """Make a chat of messages from elsewhere. No model runs, and a repeat gives the same chat."""
    return await (await me.import_chat(**dict(body))).facts()
