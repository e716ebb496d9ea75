"""Parameters that several operations take. Their limits are the client's to check, and are only described here."""

from functools import partial
from typing import Annotated, Any, ClassVar, get_args
from urllib.parse import unquote_to_bytes

from fastapi import Depends, Header, Path, Query, Request
from msgspec.structs import replace
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

from turnkeep.client.chat import Chat
from turnkeep.client.session import Session
from turnkeep.core import limits
from turnkeep.core.refusals import TooLarge
from turnkeep.http.auth import backend_of

_ENTRIES = 1000


class Body(BaseModel):
    # A misspelt `data_subject` must not pass in silence.
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)
    long_lists: ClassVar[tuple[str, ...]] = ()
    """The fields whose items Pydantic does not look at."""

    @model_validator(mode="before")
    @classmethod
    def refuse_too_many(cls, body: Any) -> Any:
        """Pydantic would describe each unknown key and each bad item, and hold up the server meanwhile."""
        fields = body if isinstance(body, dict) else {}
        lists = (each for name, each in fields.items() if isinstance(each, list) and name not in cls.long_lists)
        if len(fields) > _ENTRIES or any(len(each) > _ENTRIES for each in lists):
            raise TooLarge(f"A body has at most {_ENTRIES} keys, and a list in it as many items. Send fewer.")
        return body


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


OutsideUser = Annotated[
    str | None,
    Header(alias="Turnkeep-Outside-User", description="For a chat binding: whom it speaks for, percent-encoded."),
    AfterValidator(percent_decoded),
]
OutsideThread = Annotated[
    str | None,
    Header(alias="Turnkeep-Outside-Thread", description="For a chat binding: in which thread, percent-encoded."),
    AfterValidator(percent_decoded),
]


async def _session(request: Request, user: OutsideUser = None, thread: OutsideThread = None) -> Session:
    return Session(backend_of(request), replace(request.state.actor, outside_user=user, outside_thread=thread))


Me = Annotated[Session, Depends(_session)]


async def _chat(me: Me, chat_id: ChatId) -> Chat:
    return me.chat(chat_id)


async def _linked_chat(me: Me, chat_id: ChatId, link: LinkSecret = None) -> Chat:
    return me.chat(chat_id, link=link or None)


TheChat = Annotated[Chat, Depends(_chat)]
LinkedChat = Annotated[Chat, Depends(_linked_chat)]
