"""What reads return."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, Generic, Literal, TypeVar

from msgspec import Struct

from turnkeep.core.access import Deleters, Role
from turnkeep.core.commands import Trigger
from turnkeep.core.endings import ErrorCode, Finish
from turnkeep.core.journal import Decider, WaitKind
from turnkeep.core.parts import FilePart, Part, TextPart
from turnkeep.core.ratings import Rating
from turnkeep.core.stream import DelayCause, TurnState
from turnkeep.core.usage import BudgetReached, Usage

ChatState = Literal["running", "waiting_for_you", "waiting", "done", "failed", "cancelled"]
RequestState = Literal["open", "approved", "denied", "closed"]
"""An answer, a grant and an event count as `approved`. `closed` means that the turn ended first."""
Item = TypeVar("Item")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)


def moment(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _TICK


def microseconds(value: datetime | timedelta) -> int:
    return (value - _EPOCH if isinstance(value, datetime) else value) // _TICK


class Page(Struct, Generic[Item], frozen=True):
    rows: list[Item]
    cursor: str | None = None
    """Pass it to get the next page. None on the last."""


class TurnFacts(Struct, frozen=True, kw_only=True):
    id: str
    chat_id: str
    number: int
    """Its place in the order in which the chat's turns ran, in all versions."""
    agent: str
    sender: str
    state: TurnState
    created_at: datetime
    ended_at: datetime | None
    usage: Usage
    finish: Finish | None = None
    """None unless the turn is done."""
    error_code: ErrorCode | None = None
    """None unless the turn failed."""
    delayed_by: DelayCause | None = None
    """Set while a running turn waits for a worker."""
    retry_of: str | None = None
    """For a retry: the ID of the turn that first failed with this message."""
    summary_covers: int
    """How many earlier turns this turn was given as a summary."""
    handed_over_to: str | None
    """The ID of the turn to which the router handed over."""
    parent: int = 0
    """The `number` of the turn that it follows, or 0."""
    chosen: bool = True
    """False while another version of it, or of an earlier turn, is the chat."""
    versions: tuple[str, ...] = ()
    """The IDs of its versions, oldest first. Its own is among them."""


class TurnResult(TurnFacts, frozen=True, kw_only=True):
    message: str | None
    message_parts: list[TextPart | FilePart] = []
    answer: str | None = None
    """None until the turn ends, and for a failed turn."""
    reasoning: str | None = None
    parts: list[Part] = []
    """The answer in order, with its reasoning, tool calls, sources and files."""
    output: Any = None
    """A structured output as data. `answer` is its JSON."""
    output_type: str | None = None
    """The name of that output's class."""
    error: str | None = None
    """Why it failed, in a sentence that anyone may see."""
    error_detail: str | None = None
    """The exception's own text, for an operator or an admin."""
    corrupt: bool = False
    """The stored turn failed its integrity check, so none of its text is given."""


class Marks(Struct, frozen=True, kw_only=True):
    unread: bool
    pinned: bool
    archived: bool
    removed: bool


class ChatFacts(Struct, frozen=True, kw_only=True):
    id: str
    tenant: str
    agent: str
    owner: str | None
    state: ChatState
    turn_count: int
    """On the chosen path."""
    turns_gone: int
    """How many of those have expired, were deleted, or were copied from a chat that is now erased."""
    titled_at: datetime | None
    """The time from which the title ages. None once it has expired."""
    queued: int
    latest_turn: str
    waits: tuple[str, ...]
    created_at: datetime
    last_activity: datetime
    usage: Usage
    trigger: Trigger | None
    """Set for a one-off job."""
    forked_from: str | None
    can: tuple[str, ...]
    """The caller may: read, read_with_reason, continue, fork, stop, share, unshare, rename, mark, rate, delete."""
    marks: Marks | None = None
    """The caller's own, if they may mark the chat."""


class Pin(Struct, frozen=True):
    id: int
    text: str
    created_at: datetime


class ReadNotice(Struct, frozen=True):
    reader: str
    at: datetime
    reason: str | None


class ChatPage(ChatFacts, frozen=True, kw_only=True):
    title: str | None
    title_by_model: bool
    data_subject: str | None
    turns: list[TurnResult]
    """The newest page, oldest first."""
    cursor: str | None
    """Pass it to get the turns before these."""
    pins: list[Pin]
    reads: list[ReadNotice]
    """For the owner: the newest reads with a reason."""
    ratings: list[Rating] = []
    """Of these turns: the caller's own or, for an operator, everyone's."""


class ListRow(Struct, frozen=True, kw_only=True):
    id: str
    title: str | None
    title_by_model: bool
    preview: str | None
    agent: str
    last_activity: datetime
    state: ChatState
    unread: bool
    pinned: bool
    archived: bool
    shared_with_you: bool
    shared_at: datetime | None = None
    """For someone else's chat: when it was last shared with you, or with a team of yours."""


class SearchRow(Struct, frozen=True, kw_only=True):
    chat_id: str
    turn_id: str | None
    """The chat's newest turn that matches. None if only its title does."""
    title: str | None
    snippet: str
    """One line of plain text from around the match."""
    agent: str
    last_activity: datetime
    archived: bool
    shared_with_you: bool


class Shared(Struct, frozen=True):
    kind: Literal["person", "team", "link"]
    name: str
    """For a link, its ID."""
    created_at: datetime
    may_continue: bool | None = None
    """For a person: whether their role and permission let them send messages."""


class Link(Struct, frozen=True):
    id: str
    secret: str
    """Shown this once."""


class LogEntry(Struct, frozen=True, kw_only=True):
    turn_id: str
    at: datetime
    kind: Literal["tool", "title", "summary"]
    name: str
    arguments: str
    result: str | None
    """None while the call runs, or if it never ended."""
    failed: bool
    seconds: float | None


class Request(Struct, frozen=True, kw_only=True):
    id: str
    chat_id: str
    turn_id: str
    agent: str
    kind: WaitKind
    name: str
    """The tool to approve, or the event that is waited for."""
    created_at: datetime
    sender: str
    """Who sent the turn's message."""
    sender_removed: bool
    """Then the turn cannot go on, and the request can only be denied."""
    state: RequestState
    decided_by: str | None
    may_decide: bool
    to: Decider = "operators"
    """Whom it is put to."""
    answer: str | None = None
    """For a question that the caller was asked and has answered."""
    arguments: str | None = None
    question: str | None = None
    choices: tuple[str, ...] = ()
    call_id: str | None = None
    """For an approval: that of the call's events and parts."""
    asked_again_because: str | None = None
    """Set if this turn had a decision already, which covered something else."""
    budget: BudgetReached | None = None


class AuditRecord(Struct, frozen=True, kw_only=True):
    id: int
    at: datetime
    event: str
    actor: str
    actor_kind: str
    via: str
    chat_id: str | None
    details: dict[str, Any]
    reason: str | None


class Member(Struct, frozen=True, kw_only=True):
    name: str
    kind: Literal["person", "service"]
    role: Role
    content: bool
    teams: list[str] = []
    provider: str | None = None
    """For a chat binding: whose outside identities it speaks for."""


class TenantSettings(Struct, frozen=True, kw_only=True):
    name: str
    retention: timedelta | None
    log_retention: timedelta | None
    """None: the same as `retention`."""
    titles: Literal["opening", "model"]
    read_notices: bool
    reason_readers: Literal["operators", "everyone"]
    own_key: bool
    max_running_turns: int | None = None
    turns_per_minute: int | None = None
    """For each person."""
    guest_turns_per_minute: int | None = None
    daily_spending: Decimal | None = None
    """In US dollars."""
    deleters: Deleters = "guests"
    """Which owners may delete their chats and turns. Admins always may."""


class Token(Struct, frozen=True, kw_only=True):
    id: str
    kind: Literal["person", "service"]
    name: str
    """Whom its holder acts as."""
    label: str
    created_at: datetime
    expires_at: datetime | None


class NewToken(Token, frozen=True, kw_only=True):
    secret: str
    """Shown this once."""

    def __repr__(self) -> str:
        return f"NewToken({self.id!r} for {self.kind} {self.name!r})"
