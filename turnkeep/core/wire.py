"""The names and values that pass through Temporal. They are stored data: never rename, and add only with defaults."""

from typing import Literal

from msgspec import Struct

from turnkeep.core.commands import Outcome
from turnkeep.core.stream import TurnState

CONVERSATION, CHAT_LIST = "Conversation", "ChatList"
CHAT_PREFIX, LIST_PREFIX = "turnkeep-chat-", "turnkeep-list-"

ADMIT, RUN_TURN = "admit", "run_turn"
FACTS_QUERY, OUTCOME_QUERY, WAKE = "facts", "outcome", "wake"
ROWS_SIGNAL, PAGE_QUERY = "rows", "page"

SWEEP, ERASURE = "Sweep", "Erasure"
SWEEP_PREFIX, ERASURE_PREFIX = "turnkeep-sweep-", "turnkeep-erasure-"
RUN_SWEEP, FINISH_ERASURE = "sweep", "finish_erasure"

DISPATCH, WORKFLOW_WATCH = "Dispatch", "WorkflowWatch"
DISPATCH_PREFIX, WATCH_PREFIX = "turnkeep-dispatch-", "turnkeep-watch-"
DELIVER, CHECK_WORKFLOW = "deliver", "check_workflow"
LEDGER, LEDGER_PREFIX, ENTRIES_SIGNAL = "Ledger", "turnkeep-ledger-", "entries"
LEDGER_QUEUE = "turnkeep-ledger-needs-no-worker"

SEARCH_ATTRIBUTES = "TurnkeepTenant", "TurnkeepAgent", "TurnkeepState"

UNOPENED = b"turnkeep/unopened"
"""The encoding of a payload that did not open: unsealed, malformed, another workflow's, or under a destroyed key."""

SYSTEM_KEY = "00000000-0000-0000-0000-000000000000"
SYSTEM_WORKFLOWS = "turnkeep-system"


URGENT_PRIORITY, JOB_PRIORITY = 1, 4
"""Lists and erasures go first. Chats have Temporal's default, 3."""


class Plain(str):
    """Text that Temporal gets unsealed, to be read with no codec. It holds facts alone, and names no person."""


def chat_workflow(chat_id: str) -> str:
    return CHAT_PREFIX + chat_id


def list_workflow(list_id: str) -> str:
    return LIST_PREFIX + list_id


def key_and_binding(workflow_id: str) -> tuple[str, str]:
    """The ID of the key that seals a workflow's payloads, and the text that they are bound to."""
    for prefix in (CHAT_PREFIX, LIST_PREFIX):
        if workflow_id.startswith(prefix):
            return workflow_id.removeprefix(prefix), workflow_id
    # A schedule appends a time to its workflows' IDs, so the rest share one binding.
    return SYSTEM_KEY, SYSTEM_WORKFLOWS


class Work(Struct, frozen=True):
    """A turn to run. Each wait starts a new round."""

    turn: int
    round: int = 0


class Snapshot(Struct, frozen=True, omit_defaults=True):
    """A chat's live state, as of one version. The default stands for a chat that is not there."""

    version: int = 0
    tenant: str = ""
    agent: str = ""
    state: TurnState | None = None
    turns: int = 0
    latest_turn: str | None = None
    queued: int = 0
    waits: tuple[str, ...] = ()
    work: Work | None = None
    retention_seconds: float | None = None
    wait_until: float | None = None
    """When the open requests run out, in seconds since 1970."""
    current_agent: str = ""
    """Set if `agent` is that of a queued turn, and the current turn has another."""


class Delivery(Struct, frozen=True):
    name: str
    by: Literal["signal", "update"]


class Admitted(Struct, frozen=True, omit_defaults=True):
    outcomes: list[Outcome]
    chat: Snapshot
    searchable: bool = False
    """The namespace has turnkeep's search attributes."""


class Story(Struct, frozen=True, omit_defaults=True):
    """What a conversation remembers for Temporal UI alone."""

    since: float = 0
    """When the chat came into its present state."""
    failed_turn: int = 0
    error_code: str = ""


class Carried(Struct, frozen=True, omit_defaults=True):
    """What a conversation takes into its next run."""

    chat: Snapshot = Snapshot()
    outcomes: list[Outcome] = []
    story: Story = Story()
