"""What goes into the chat's state machine and what comes out. `state_machine` has the rules."""

from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any, Literal

from msgspec import Struct

from turnkeep.core.access_context import AccessContext
from turnkeep.core.admission import EarlierUse
from turnkeep.core.catalog import Catalog
from turnkeep.core.commands import AnyCommand, MarkKind
from turnkeep.core.endings import Ending, Failure
from turnkeep.core.importing.transcript import ImportedTurn
from turnkeep.core.journal import Wait
from turnkeep.core.parts import FilePart
from turnkeep.core.ratings import Thumb
from turnkeep.core.records import AuditEvent, ChatRow, Content, MemberRow, PinRow, RequestRow, TurnRow
from turnkeep.core.refusals import RateLimited
from turnkeep.core.retention import Retention
from turnkeep.core.stream import DelayCause
from turnkeep.core.usage import Usage
from turnkeep.core.versions import Path, PathChange

LazyField = Literal["requests", "pins", "output", "queue"]
"""The fields of `LoadedChat` that are loaded only for the inputs that need them."""


class RestOfQueue(Struct, frozen=True):
    """The queued turns that are not loaded. Most inputs need no more of them than this."""

    count: int
    last_agent: str


class LoadedChat(Struct, kw_only=True):
    """The machine's state."""

    now: int
    chat: ChatRow
    retention: Retention = Retention()
    current: TurnRow | None = None
    """The turn that runs or waits."""
    queue: list[TurnRow] = []
    """In the order in which they will run, without their messages. It may hold only the first of them."""
    rest_of_queue: RestOfQueue | None = None
    requests: list[RequestRow] | None = None
    """Those of the current turn."""
    pins: list[PinRow] | None = None
    output: Ending | None = None
    """How the current turn ends if it is stopped now: with what readers were given, and what its steps cost."""


# Inputs


class Lookups(Struct, kw_only=True):
    """What the IDs and names in a command refer to. None where there is no such thing, or it has expired."""

    turn: TurnRow | None = None
    earlier_use: EarlierUse | None = None
    """Set if the new turn's ID is taken."""
    fork_source: AccessContext | None = None
    subject: Content | None = None
    """The name of the chat's data subject."""
    files: dict[str, FilePart] = {}
    request: RequestRow | None = None
    sender_removed: bool = False
    """Whoever sent the current turn is no longer a member."""
    lost_calls: bool = False
    """For a retry: the tool calls that it would go on from are no longer kept."""
    grantee: MemberRow | None = None
    over_limit: RateLimited | None = None
    """Set if a new turn would pass one of the tenant's limits."""
    is_shared: bool = False
    """The chat is shared with that person, team or link already."""
    is_removed_from_list: bool = False
    """That person has removed the chat from their list."""
    pins: list[PinRow] | None = None
    """For a new version that pins a fact: the pins of the turns that it would follow."""
    switch: PathChange | None = None
    """For a switch to a turn that is set aside."""


class Received(Struct):
    """A caller's command."""

    command: AnyCommand
    context: AccessContext
    catalog: Catalog
    found: Lookups


class BeginQueued(Struct):
    message: str | Failure
    """The message of the first queued turn, or why it may not run."""


class BeginVersion(Struct):
    change: PathChange


class LeaveEmptyPath(Struct):
    """No turn of the chosen path is left, so another is chosen."""

    change: PathChange


class BeginAttempt(Struct):
    pass


class Delay(Struct):
    """No worker can begin an attempt yet."""

    cause: DelayCause


class Summarized(Struct):
    covers: int
    """How many earlier turns the summary stands for."""


class Pause(Struct):
    """The attempt ends for a provider's back-off. The turn stays running."""

    usage: Usage


class Suspend(Struct):
    """The attempt ends, and the turn waits for people or events."""

    waits: Sequence[Wait]
    request_ids: Sequence[str]
    """A new ID for each wait."""
    usage: Usage
    wait_limit: float | None = None
    """Seconds in which the requests must be decided."""


class WaitRanOut(Struct):
    context: AccessContext
    """For the audit log."""


class WorkflowClosed(Struct):
    workflow_id: str


class HandOver(Struct):
    agent: str
    message: str
    turn_id: str
    sender: AccessContext
    catalog: Catalog


class End(Struct):
    ending: Ending


class Fail(Struct):
    """End the current turn from outside its attempt."""

    failure: Failure


class Cancel(Struct):
    """Stop turns on nobody's command."""

    turn_ids: Collection[str]


class TurnsDeleted(Struct, kw_only=True):
    """Some ended turns are gone, and others are left."""

    sent_at: Collection[int]
    """Their times, by which a title or a preview that came of one is known."""
    head: TurnRow
    opening: TurnRow
    latest: TurnRow
    """The turns, opened, from which a title and a preview would come now."""
    last_turn_at: int
    switch: PathChange | None
    """Set if no turn of the chosen path is left."""


class TitleGenerated(Struct):
    turn: TurnRow
    title: str | None
    usage: Usage


class ImportTurn(Struct):
    """Add a turn that ended elsewhere to a reserved chat."""

    importer: AccessContext
    agent: str
    number: int
    """Those of turns that are past retention are left out."""
    turn: ImportedTurn


class FinishImport(Struct):
    importer: AccessContext
    title: str | None


Input = (
    Received
    | BeginQueued
    | BeginVersion
    | LeaveEmptyPath
    | BeginAttempt
    | Delay
    | Summarized
    | Pause
    | Suspend
    | WaitRanOut
    | WorkflowClosed
    | HandOver
    | End
    | Fail
    | Cancel
    | TurnsDeleted
    | TitleGenerated
    | ImportTurn
    | FinishImport
)


# Writes, beside that of the chat's own row


class Insert(Struct):
    row: TurnRow | RequestRow | PinRow


class TakeTurnId(Struct):
    key: str
    """From `Caller.own_key`."""


class Update(Struct):
    row: TurnRow | RequestRow
    changes: dict[str, Any]


class Delete(Struct):
    what: Literal["turn", "pin", "journal"]
    number: int


class DropContexts(Struct):
    """A retry is done, so the failed turns of its chain need their contexts no longer."""

    first_turn: str


class Move(Struct):
    number: int
    to: int
    parent: int
    depth: int


class MoveTurns(Struct):
    """Give queued turns later numbers, so that an interrupting one can run before them. The last comes first."""

    moves: list[Move]


class ChoosePath(Struct):
    """Make `path` the chat's chosen turns, in place of those whose numbers are below `before`."""

    path: Path
    before: int
    set_aside: int
    """The mark for the turns that leave the path. It is new each time, so it tells which left together."""
    deeper_by: int = 0
    """Added to the depth of the turns from that number on, which stay chosen."""


class AttachFiles(Struct):
    turn: TurnRow
    file_ids: Sequence[str]
    of_tools: bool = False


class CloseRequests(Struct):
    number: int


class SetShare(Struct):
    grantee_id: str
    is_shared: bool


class SetMark(Struct):
    list_id: str
    mark: MarkKind | None
    """None only brings the list's row in line with the chat's shares."""


class SetRating(Struct):
    turn: TurnRow
    rater_id: str
    rating: Thumb | None
    comment: str | None


class Audit(Struct):
    context: AccessContext
    event: AuditEvent
    facts: dict[str, Any]


class Spend(Struct):
    cost: Decimal


Write = (
    Insert
    | TakeTurnId
    | Update
    | Delete
    | DropContexts
    | MoveTurns
    | AttachFiles
    | ChoosePath
    | CloseRequests
    | SetShare
    | SetMark
    | SetRating
    | Audit
    | Spend
)


class Transition(Struct):
    state: LoadedChat
    writes: list[Write]
    turn_id: str | None
    """The turn that the input made, or was about."""
