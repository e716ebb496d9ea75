"""Sending, following and stopping turns."""

import asyncio
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Header, Query, Request, Response
from msgspec import Struct
from pydantic import Field

from turnkeep.client.turn import Turn
from turnkeep.core.commands import IfBusy, Trigger
from turnkeep.core.refusals import Invalid
from turnkeep.core.views import TurnFacts, TurnResult
from turnkeep.http.api.document import documented
from turnkeep.http.api.events import EVENTS, event_stream
from turnkeep.http.api.inputs import Body, LinkedChat, Me, Reason, TheChat, one_of
from turnkeep.http.api.routes import Routes, as_json
from turnkeep.http.auth import caller

routes = Routes("turns")

# A turn's ID may hold a slash, so each of its paths ends in a word.
_TURN = "/chats/{chat_id}/turns/{turn_id:path}"

Key = Annotated[
    str | None,
    Header(alias="Idempotency-Key", description="Becomes the turn's ID. The same request again runs nothing."),
]
Busy = Annotated[IfBusy, one_of("choice for a busy chat", IfBusy)]


class Sending(Body):
    turn_id: str | None = None
    """The same as the header `Idempotency-Key`."""
    context: dict[str, Any] | None = None
    """For the agent's dependencies and tools. No model or reader is given it."""

    def options(self, key: str | None) -> dict[str, Any]:
        """The fields are named as the client's arguments are."""
        key = key and key.removeprefix('"').removesuffix('"')  # the header's standard form is quoted
        with suppress(UnicodeError):
            key = key and key.encode("latin-1").decode()  # Starlette reads every header as Latin-1
        if key is not None and self.turn_id not in (None, key):
            raise Invalid("The Idempotency-Key is the turn's ID, and `turn_id` differs from it. Give one of them.")
        return dict(self) | {"turn_id": self.turn_id if key is None else key}


class WithFiles(Sending):
    files: list[str] = Field([], examples=[[]])
    """The IDs of your uploads, or of files that the chat has. With any, the message may be left out."""


class FirstTurn(WithFiles):
    agent: str = Field(examples=["support"])
    message: str | dict[str, Any] = Field("", examples=["Where is order 42?"])
    """Text or, for a one-off job, an object."""
    data_subject: str | None = None
    trigger: Annotated[Trigger, one_of("trigger", Trigger)] | None = None
    """Makes it a one-off job."""


class NextTurn(WithFiles):
    message: str = Field("", examples=["And order 43?"])
    after: str | None = None
    """Send only if this is still the latest turn."""
    agent: str | None = None
    if_busy: Busy = "refuse"
    data_subject: str | None = None


class ForkedTurn(WithFiles):
    message: str = ""
    after: str | None = None
    """The last turn to copy. By default, the latest that has ended."""
    agent: str | None = None


class RetriedTurn(Sending):
    turn: str | None = None
    """Any failed turn. By default, the chat's latest turn."""
    if_busy: Busy = "refuse"


class RegeneratedTurn(Sending):
    turn: str | None = None
    """By default, the chat's latest turn."""
    if_busy: Busy = "refuse"


class EditedTurn(Sending):
    turn: str
    """A turn that you sent."""
    message: str = Field("", examples=["Where is order 44?"])
    files: list[str] | None = None
    """As for a new turn. By default, those of the message that it replaces."""
    if_busy: Busy = "refuse"


class ChosenTurn(Body):
    turn: str
    """One of a turn's `versions`."""


class Admitted(Struct):
    id: str
    chat_id: str


def _admitted(turn: Turn) -> Admitted:
    return Admitted(turn.id, turn.chat_id)


@routes("POST", "/chats", 201)
async def start_chat(me: Me, body: FirstTurn, key: Key = None) -> Admitted:
    """Answers once the first turn is admitted. Follow it with its stream or its result."""
    return _admitted(await me.start(**body.options(key)))


@routes("POST", "/chats/{chat_id}/turns", 201)
async def send_turn(chat: TheChat, body: NextTurn, key: Key = None) -> Admitted:
    """Answers once the turn is admitted."""
    return _admitted(await chat.send(**body.options(key)))


@routes("POST", "/chats/{chat_id}/forks", 201)
async def fork_chat(chat: TheChat, body: ForkedTurn, key: Key = None) -> Admitted:
    """Continue from an ended turn, as a new chat of your own."""
    return _admitted(await chat.fork(**body.options(key)))


@routes("POST", "/chats/{chat_id}/retry", 201)
async def retry_turn(chat: TheChat, body: RetriedTurn | None = None, key: Key = None) -> Admitted:
    """Try any failed turn again, as the next turn. It goes on from the steps that had finished."""
    return _admitted(await chat.retry(**(body or RetriedTurn()).options(key)))


@routes("POST", "/chats/{chat_id}/regenerate", 201)
async def regenerate_turn(chat: TheChat, body: RegeneratedTurn | None = None, key: Key = None) -> Admitted:
    """Answer a turn's message afresh, as a new version that takes its place. What followed it is set aside."""
    return _admitted(await chat.regenerate(**(body or RegeneratedTurn()).options(key)))


@routes("POST", "/chats/{chat_id}/edit", 201)
async def edit_turn(chat: TheChat, body: EditedTurn, key: Key = None) -> Admitted:
    """Send another message in place of your own, as a new version of that turn. What followed it is set aside."""
    return _admitted(await chat.edit(**body.options(key)))


@routes("POST", "/chats/{chat_id}/switch")
async def switch_version(chat: TheChat, body: ChosenTurn) -> None:
    """Make that version, and what last followed it, the chat again."""
    await chat.switch(body.turn)


@routes("POST", "/chats/{chat_id}/stop")
async def stop_chat(chat: TheChat) -> None:
    """Stop the turn that runs or waits. Its partial answer stays."""
    await chat.stop()


@routes("POST", f"{_TURN}/stop")
async def stop_turn(chat: TheChat, turn_id: str) -> None:
    """Stop this turn, also while it is queued. If it has ended, nothing changes."""
    await chat.turn(turn_id).stop()


@routes("GET", "/turns/{turn_id:path}")
async def get_turn_facts(me: Me, turn_id: str) -> TurnFacts:
    """Find a turn by its ID alone. It needs no content permission."""
    return await (await me.turn(turn_id)).facts()


@routes(
    "GET",
    f"{_TURN}/result",
    responses={200: documented(TurnResult, "It has ended."), 202: documented(TurnFacts, "Not yet: ask again.")},
)
async def get_turn_result(
    request: Request,
    chat: LinkedChat,
    turn_id: str,
    reason: Reason = None,
    wait: Annotated[int, Query(ge=1, le=300, description="The most seconds to wait.")] = 25,
) -> Response:
    """Wait until the turn is done, has failed or is stopped. Its answer is whole only if `finish` is `complete`."""
    turn = chat.turn(turn_id, reason=reason)
    try:
        response = as_json(await asyncio.wait_for(turn.result(), wait))
    except TimeoutError:
        response = as_json(await turn.facts(), 202)
    await caller(request)  # the token may have been revoked in the meantime
    return response


@routes("GET", f"{_TURN}/stream", responses={200: EVENTS})
async def stream_turn(
    request: Request,
    chat: LinkedChat,
    turn_id: str,
    reason: Reason = None,
    offset: int = 0,
    last_event: Annotated[int | None, Header(alias="Last-Event-ID", description="Wins over `offset`.")] = None,
) -> Response:
    """The answer as it is written. If access ends first, the last event is named `problem` and holds the refusal."""
    events = await chat.turn(turn_id, reason=reason).open_stream(offset if last_event is None else last_event)
    return event_stream(request, events)
