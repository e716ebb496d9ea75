"""Parameters that several operations take. Their limits are the client's to check, and are only described here."""

from functools import partial
from typing import Annotated, Any, get_args
from urllib.parse import unquote_to_bytes

from fastapi import Depends, Header, Path, Query, Request
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

from turnkeep.client.chat import Chat
from turnkeep.client.session import Session
from turnkeep.core import limits
from turnkeep.http.auth import backend_of


class Body(BaseModel):
    # A misspelt `data_subject` must not pass in silence.
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)


def one_of(what: str, options: Any) -> BeforeValidator:
    """For a `Literal`: take it in any spelling that the client takes."""
    return BeforeValidator(partial(limits.choice, what, options=get_args(options)))


def percent_decoded(header: str | None) -> str | None:
    return header and unquote_to_bytes(header.encode("latin-1")).decode(errors="replace")


# Headers, because URLs end up in the logs of servers and proxies.
Reason = Annotated[
    str | None,
    Header(alias="Turnkeep-Reason", description="Why you read someone else's chat, as percent-encoded UTF-8."),
    AfterValidator(percent_decoded),
]
LinkSecret = Annotated[str | None, Header(alias="Turnkeep-Link", description="The secret of a link to this chat.")]
Limit = Annotated[int, Query(json_schema_extra={"minimum": 1, "maximum": limits.PAGE_ROWS})]
Cursor = Annotated[str | None, Query(description="The `cursor` of the page before.")]
ChatId = Annotated[str, Path()]


async def _session(request: Request) -> Session:
    return Session(backend_of(request), request.state.actor)


async def _chat(request: Request, chat_id: ChatId) -> Chat:
    return (await _session(request)).chat(chat_id)


async def _linked_chat(request: Request, chat_id: ChatId, link: LinkSecret = None) -> Chat:
    return (await _session(request)).chat(chat_id, link=link or None)


Me = Annotated[Session, Depends(_session)]
TheChat = Annotated[Chat, Depends(_chat)]
LinkedChat = Annotated[Chat, Depends(_linked_chat)]
