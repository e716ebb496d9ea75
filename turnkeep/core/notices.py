"""What other services are told of a turn, and the addresses at which they may be told. A notice holds facts alone."""

import uuid
from datetime import datetime
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from turnkeep.core import limits
from turnkeep.core.refusals import Invalid

SIGNAL = "turnkeep.turn"
WEBHOOKS = 10
"""For each tenant."""
_OWN_WORKFLOWS = "turnkeep-"
_URL_CHARACTERS = 2000

NoticeState = Literal["waiting", "done", "failed", "cancelled", "refused"]


class Notice(Struct, frozen=True, kw_only=True):
    """Other services parse this: add fields only, with defaults."""

    id: str
    """The same if the notice is delivered again."""
    tenant: str
    chat_id: str
    turn_id: str
    state: NoticeState
    at: datetime
    sequence: int = 0
    """Higher for a later notice of the same turn."""
    agent: str | None = None
    waits: tuple[str, ...] = ()
    finish: str | None = None
    error_code: str | None = None
    """Of the failure, or of the refusal."""
    handed_over_to: str | None = None


class Dispatch(Struct, frozen=True):
    """One thing to tell one other service. It is stored, and passes through Temporal."""

    id: str
    kind: Literal["signal", "webhook", "cancel"]
    target: str
    """The ID of a workflow or of a webhook."""
    notice: Notice | None = None


class AwaitedWorkflow(Struct, frozen=True):
    """A workflow of the user's that a turn's tool waits for."""

    chat_id: str
    turn_id: str
    workflow_id: str


class Webhook(Struct, frozen=True, kw_only=True):
    id: str
    url: str
    created_at: datetime


class NewWebhook(Webhook, frozen=True, kw_only=True):
    secret: str

    def __repr__(self) -> str:
        return f"NewWebhook(id={self.id!r})"


def new_id() -> str:
    return str(uuid.uuid4())


def workflow_to_notify(workflow_id: str) -> str:
    workflow_id = limits.name("ID of the workflow to notify", workflow_id)
    if workflow_id.startswith(_OWN_WORKFLOWS):
        raise Invalid(f"Workflows whose IDs begin with {_OWN_WORKFLOWS!r} are turnkeep's own. Notify one of yours.")
    return workflow_id


def webhook_url(url: str, *, may_be_internal: bool) -> str:
    problem = Invalid(f"A webhook's address is a URL of up to {_URL_CHARACTERS} characters, as in https://HOST/PATH.")
    try:
        url = url.strip()
        parts = urlsplit(url)
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except (ValueError, AttributeError, TypeError):
        raise problem from None
    if not is_whole or len(url) > _URL_CHARACTERS or not url.isprintable() or " " in url:
        raise problem
    if parts.scheme == "http" and not may_be_internal:
        raise Invalid("A webhook's address must be https. Only whoever runs turnkeep can register an internal one.")
    return url
