"""What turns wait for: approvals, answers, budget and outside events."""

from typing import Annotated, Any

from fastapi import Query

from turnkeep.core.views import Page, Request
from turnkeep.http.api.inputs import Body, Cursor, Limit, Me, TheChat
from turnkeep.http.api.routes import Routes

routes = Routes("requests")

Ids = Annotated[list[str] | None, Query(alias="id", description="Only these requests, decided or not. Repeat it.")]
Mine = Annotated[bool, Query(description="Only those that are put to you, as the sender of their turn.")]


class Denial(Body):
    note: str = ""
    """For the model."""


class Answer(Body):
    text: str


class Grant(Body):
    """By default, the agent's own limit once more."""

    tokens: int | None = None
    cost: str | float | None = None
    """US dollars."""


class OutsideEvent(Body):
    name: str
    payload: str | dict[str, Any] = ""


@routes("GET", "/requests")
async def list_requests(
    me: Me,
    chat: str | None = None,
    ids: Ids = None,
    details: bool = True,
    mine: Mine = False,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Page[Request]:
    """The tenant's open requests, oldest first. Poll with `details=false`: seeing details is an audited read."""
    return await me.requests(chat=chat, ids=ids, details=details, mine=mine, limit=limit, cursor=cursor)


@routes("POST", "/requests/{request_id}/approve")
async def approve_request(me: Me, request_id: str) -> None:
    """Let a tool call run."""
    await me.approve(request_id)


@routes("POST", "/requests/{request_id}/deny")
async def deny_request(me: Me, request_id: str, body: Denial | None = None) -> None:
    """Turn down a tool call, or a request for more budget."""
    await me.deny(request_id, (body or Denial()).note)


@routes("POST", "/requests/{request_id}/answer")
async def answer_request(me: Me, request_id: str, body: Answer) -> None:
    """Answer an agent's question."""
    await me.answer(request_id, body.text)


@routes("POST", "/requests/{request_id}/grant")
async def grant_request(me: Me, request_id: str, body: Grant | None = None) -> None:
    """Add to a turn's budget."""
    await me.grant(request_id, **dict(body or Grant()))


@routes("POST", "/chats/{chat_id}/events")
async def send_event(chat: TheChat, body: OutsideEvent) -> None:
    """Send the chat's current turn a named outside event."""
    await chat.send_event(body.name, body.payload)
