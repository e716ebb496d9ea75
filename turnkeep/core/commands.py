"""Everything that changes a chat. Each command is accepted as a signal and as an update, under its `kind`.

These types are stored in Temporal's history: add fields only, with defaults.
"""

import hashlib
import re
from collections.abc import Callable
from decimal import Decimal
from functools import cache, partial
from typing import Any, Literal, TypeVar, get_args

from msgspec import Struct
from msgspec.structs import fields, replace

from turnkeep.core import limits, notices, titles
from turnkeep.core.ratings import Thumb
from turnkeep.core.refusals import BY_CODE, Invalid, RateLimited, Refused, TooLarge, Unavailable
from turnkeep.core.text import byte_size

IfBusy = Literal["refuse", "queue", "interrupt"]
Trigger = Literal["webhook", "routine"]
RequestKind = Literal["approval", "question", "budget"]
MarkKind = Literal["pin", "unpin", "archive", "unarchive", "read", "remove", "restore"]

LINK_PREFIX = "link:"
"""Begins the grantee of a share that is a link."""


class Actor(Struct, frozen=True, omit_defaults=True):
    """Who asks. Whoever seals a command vouches for this."""

    tenant: str
    kind: Literal["person", "service", "operator"]
    """`operator` is the holder of the root key and the database, acting for nobody."""
    name: str
    via: str = ""
    """The interface that was used, for the audit log."""
    member_id: str | None = None
    """Ties the actor to one member, rather than to whoever has the name now."""
    outside_user: str | None = None
    """For a chat binding: the user of its provider for whom it speaks."""
    outside_thread: str | None = None


class ChatCommand(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="kind"):
    id: str
    """Chosen by the sender. A command applies once, and its outcome is kept under this."""
    chat: str
    actor: Actor

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class ForkPoint(Struct, frozen=True):
    chat: str
    after: str | None = None
    """The last turn to copy. By default, the latest."""


class AddsTurn(ChatCommand, frozen=True, kw_only=True):
    context: dict[str, Any] | None = None
    """For the agent's dependencies and tools. No model or reader is given it."""
    traceparent: str | None = None
    """The W3C trace that the turn's spans join."""
    notify: str | None = None
    """The ID of a workflow, which gets the signal `turnkeep.turn` when the turn ends, waits or is refused."""


class SendTurn(AddsTurn, frozen=True, kw_only=True, tag="turn"):
    text: str
    opens: bool = False
    """The first turn of a new chat, a fork or a job. In an outside thread it continues the chat if there is one."""
    agent: str | None = None
    turn_id: str | None = None
    """By default, the command's ID."""
    data_subject: str | None = None
    after: str | None = None
    if_busy: IfBusy = "refuse"
    trigger: Trigger | None = None
    fork: ForkPoint | None = None
    reads_answer: bool = False
    """For a later turn: audit the send as the sender's reading of its answer."""
    files: tuple[str, ...] = ()
    """The IDs of the sender's uploads, or of files that the chat has. With any, the text may be empty."""


class Retry(AddsTurn, frozen=True, kw_only=True, tag="retry"):
    turn: str
    turn_id: str | None = None
    if_busy: IfBusy = "refuse"


class Regenerate(AddsTurn, frozen=True, kw_only=True, tag="regenerate"):
    turn: str
    turn_id: str | None = None
    if_busy: IfBusy = "refuse"


class Edit(AddsTurn, frozen=True, kw_only=True, tag="edit"):
    turn: str
    text: str
    turn_id: str | None = None
    if_busy: IfBusy = "refuse"
    files: tuple[str, ...] | None = None
    """As for a turn. By default, those of the message that it replaces."""


class Switch(ChatCommand, frozen=True, kw_only=True, tag="switch"):
    turn: str


class Stop(ChatCommand, frozen=True, kw_only=True, tag="stop"):
    turn: str | None = None
    """By default, the turn that runs or waits."""


class Share(ChatCommand, frozen=True, kw_only=True, tag="share"):
    person: str | None = None
    team: str | None = None
    link: str | None = None
    """The SHA-256 of a link's secret, in hex. It is also the link's ID."""


class Unshare(ChatCommand, frozen=True, kw_only=True, tag="unshare"):
    person: str | None = None
    team: str | None = None
    link: str | None = None


class Rename(ChatCommand, frozen=True, kw_only=True, tag="rename"):
    title: str


class Mark(ChatCommand, frozen=True, kw_only=True, tag="mark"):
    mark: MarkKind


class RemovePin(ChatCommand, frozen=True, kw_only=True, tag="remove_pin"):
    pin: int


class Rate(ChatCommand, frozen=True, kw_only=True, tag="rate"):
    turn: str
    rating: Thumb | None = None
    """Without one, the sender's rating is taken back."""
    comment: str | None = None


class Decide(ChatCommand, frozen=True, kw_only=True, tag="decide"):
    request: str
    approve: bool = True
    text: str = ""
    """The answer to a question, or a note on a denial."""
    tokens: int | None = None
    """For a budget request. By default, the agent's own limit is granted once more."""
    cost: Decimal | None = None
    expects: RequestKind | None = None
    """Refuse the decision unless the request is of this kind."""


class SendEvent(ChatCommand, frozen=True, kw_only=True, tag="event"):
    name: str
    payload: str = ""


NewTurn = SendTurn | Retry | Regenerate | Edit
"""The commands that add a turn."""
AnyCommand = NewTurn | Switch | Stop | Share | Unshare | Rename | Mark | RemovePin | Rate | Decide | SendEvent
KINDS = {str(command.__struct_config__.tag): command for command in get_args(AnyCommand)}
SomeCommand = TypeVar("SomeCommand", bound=ChatCommand)


class Outcome(Struct, frozen=True, omit_defaults=True):
    """What came of a command: facts only."""

    id: str
    status: Literal["applied", "refused"]
    code: str | None = None
    message: str | None = None
    turn: str | None = None
    retry_after: int | None = None
    """For `rate_limited`: the seconds after which to send it again, under a new command ID."""

    @classmethod
    def of(cls, command_id: str, refusal: Refused) -> "Outcome":
        retry_after = refusal.retry_after if isinstance(refusal, RateLimited) else None
        return cls(command_id, "refused", refusal.code, str(refusal), retry_after=retry_after)

    def raise_if_refused(self) -> None:
        if self.retry_after:
            raise RateLimited(self.message, self.retry_after)
        if self.code:
            raise BY_CODE.get(self.code, Unavailable)(self.message)


def pin_in(message: str) -> str | None:
    """The fact that a message pins, if it pins one."""
    text = message.lstrip()
    return text[4:].strip() or None if text[:4].lower() == "pin:" else None


def link_id(secret: str) -> str:
    return hashlib.sha256(secret.strip().encode(errors="replace")).hexdigest()


def link_grantee(link: str) -> str:
    """How the link with this ID is named among a chat's shares."""
    if not re.fullmatch("[0-9a-f]{64}", link.lower()):
        raise Invalid("A link's ID is the SHA-256 of its secret, in hex. List the chat's shares for it.")
    return LINK_PREFIX + link.lower()


def checked_actor(actor: Actor) -> Actor:
    return replace(
        actor,
        tenant=limits.name("tenant's name", actor.tenant),
        name=limits.name(f"{actor.kind}'s name", actor.name),
        outside_user=limits.optional_name("outside user ID", actor.outside_user),
        outside_thread=limits.optional_name("thread ID", actor.outside_thread),
    )


_TRACEPARENT = re.compile("[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_CHECKS: dict[str, Callable[[Any], Any]] = {
    "id": partial(limits.name, "command ID"),
    "chat": limits.chat_id,
    "actor": checked_actor,
    "agent": partial(limits.name, "agent's name"),
    "data_subject": partial(limits.name, "data subject"),
    "if_busy": partial(limits.choice, "choice for a busy chat", options=get_args(IfBusy)),
    "trigger": partial(limits.choice, "trigger", options=get_args(Trigger)),
    "mark": partial(limits.choice, "mark", options=get_args(MarkKind)),
    "rating": partial(limits.choice, "rating", options=get_args(Thumb)),
    "comment": limits.comment,
    "fork": lambda fork: ForkPoint(limits.chat_id(fork.chat), limits.optional_name("turn ID", fork.after)),
    "title": titles.renamed,
    "text": partial(limits.content, "message"),
    "files": limits.file_ids,
    "notify": notices.workflow_to_notify,
    "context": limits.context,
    "traceparent": lambda given: given if _TRACEPARENT.fullmatch(given) else None,  # W3C says to ignore a bad one
    "payload": partial(limits.content, "payload"),
    "name": partial(limits.name, "event's name"),
    "pin": partial(limits.whole, "pin's ID"),
    "tokens": partial(limits.whole, "grant of tokens"),
    "request": partial(limits.name, "request ID"),
    **{field: partial(limits.name, "turn ID") for field in ("turn_id", "turn", "after")},
    **{field: partial(limits.name, field) for field in ("person", "team", "link")},
}


@cache
def _optional_fields(kind: type[ChatCommand]) -> set[str]:
    return {field.name for field in fields(kind) if field.default is None}


def checked(command: SomeCommand) -> SomeCommand:
    """The command in its clean form. Raises `Invalid` or `TooLarge` for the request itself."""
    given = ((field, getattr(command, field)) for field in command.__struct_fields__ if field in _CHECKS)
    optional = _optional_fields(type(command))
    given = ((field, value) for field, value in given if value is not None or field not in optional)
    command = replace(command, **{field: _CHECKS[field](value) for field, value in given})
    if isinstance(command, SendTurn):
        _check_turn(command)
    elif isinstance(command, Edit):
        # Whether it keeps any files is known only when it is admitted.
        _check_message(command.text, may_be_blank=command.files != ())
    elif isinstance(command, Share | Unshare) and [command.person, command.team, command.link].count(None) != 2:
        raise Invalid("Name one person, one team or one link.")
    elif isinstance(command, Rate) and command.comment and not command.rating:
        raise Invalid("A comment goes with a rating. Give up or down, or leave the comment out.")
    elif isinstance(command, Decide):
        amounts = [Decimal(amount) for amount in (command.tokens, command.cost) if amount is not None]
        if not all(amount.is_finite() and 0 < amount < 10**12 for amount in amounts):
            raise Invalid("A grant of tokens or cost must be a number above zero.")
    return command


def _check_message(text: str, *, may_be_blank: bool) -> None:
    if byte_size(pin_in(text if may_be_blank else limits.message(text)) or "") > limits.PIN_BYTES:
        raise TooLarge("A pinned fact is at most 2 KiB. Shorten it.")


def _check_turn(turn: SendTurn) -> None:
    _check_message(turn.text, may_be_blank=bool(turn.files))
    if turn.opens and not turn.agent and not turn.fork:
        raise Invalid("A first turn needs an agent. Name one.")
    if (turn.fork or turn.trigger) and not turn.opens:
        raise Invalid("A fork or a job opens a chat of its own. Set `opens`.")
    if turn.trigger and turn.fork:
        raise Invalid("A fork cannot be a one-off job. Leave out the trigger.")
    if turn.opens and turn.after:
        raise Invalid("A first turn follows no other. Leave out `after`.")
