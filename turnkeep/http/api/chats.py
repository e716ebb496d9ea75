"""Listing, reading and tidying chats."""

from typing import Annotated, Any, Literal

from fastapi import Path, Response
from msgspec import Struct

from turnkeep.core.commands import MarkKind
from turnkeep.core.views import ChatFacts, ChatPage, ListRow, LogEntry, Page, Pin
from turnkeep.http.api.inputs import Body, Cursor, Limit, LinkedChat, Me, Reason, TheChat, one_of
from turnkeep.http.api.routes import Routes

routes = Routes("chats")

Format = Literal["markdown", "json"]
_EXPORTS: dict[str, Any] = {
    "text/markdown": {"schema": {"type": "string"}},
    "application/json": {"schema": {"type": "object"}},
}


class State(Struct):
    state: Any


class NewTitle(Body):
    title: str


class NewMark(Body):
    mark: Annotated[MarkKind, one_of("mark", MarkKind)]


@routes("GET", "/chats")
async def list_chats(
    me: Me,
    archived: bool = False,
    removed: bool = False,
    shared: bool = False,
    agent: str | None = None,
    limit: Limit = 20,
    cursor: Cursor = None,
) -> Page[ListRow]:
    """Your own chats and those shared with you: pinned first, then by last activity.

    Or one of: those that you `archived`, those that you `removed`, and those `shared` with you, newest share first.
    """
    return await me.list(archived=archived, removed=removed, shared=shared, agent=agent, limit=limit, cursor=cursor)


@routes("GET", "/chats/{chat_id}")
async def read_chat(chat: LinkedChat, reason: Reason = None, limit: Limit = 50, cursor: Cursor = None) -> ChatPage:
    """The newest turns, oldest first. The cursor leads to the turns before them."""
    return await chat.read(reason=reason, limit=limit, cursor=cursor)


@routes("GET", "/chats/{chat_id}/facts")
async def get_chat_facts(chat: LinkedChat) -> ChatFacts:
    """State, times, counts and what you may do. It holds no content, so it leaves no audit record."""
    return await chat.facts()


@routes("GET", "/chats/{chat_id}/state")
async def read_state(chat: LinkedChat, reason: Reason = None) -> State:
    """The agent's `state=`, as the last turn that ended left it, or null."""
    return State(await chat.state(reason=reason))


@routes("GET", "/chats/{chat_id}/log")
async def read_log(
    chat: LinkedChat, turn: str | None = None, reason: Reason = None, limit: Limit = 50, cursor: Cursor = None
) -> Page[LogEntry]:
    """Tool calls with their arguments and results, oldest first."""
    return await chat.log(turn=turn, reason=reason, limit=limit, cursor=cursor)


@routes("GET", "/chats/{chat_id}/export", responses={200: {"description": "The chat.", "content": _EXPORTS}})
async def export_chat(
    chat: LinkedChat,
    format: Annotated[Format, one_of("format", Format)] = "markdown",
    through: str | None = None,
    reason: Reason = None,
) -> Response:
    """The chat, or the chat up to and with the turn `through`."""
    text = await chat.export(format, through=through, reason=reason)
    return Response(text, media_type="application/json" if format == "json" else "text/markdown")


@routes("GET", "/chats/{chat_id}/pins")
async def list_pins(chat: TheChat) -> list[Pin]:
    """The facts that were pinned with `pin:`."""
    return await chat.pins()


@routes("DELETE", "/chats/{chat_id}/pins/{pin_id}")
async def remove_pin(chat: TheChat, pin_id: Annotated[int, Path(ge=0, lt=2**31)]) -> None:
    """Later turns no longer get this fact."""
    await chat.remove_pin(pin_id)


@routes("PUT", "/chats/{chat_id}/title")
async def rename_chat(chat: TheChat, body: NewTitle) -> None:
    """For the owner."""
    await chat.rename(body.title)


@routes("POST", "/chats/{chat_id}/marks")
async def mark_chat(chat: TheChat, body: NewMark) -> None:
    """Change your own list. `remove` erases nothing, and `restore` puts the chat back as it was."""
    await chat.mark(body.mark)
