"""Stored rows as objects. Their fields are the columns of their tables, where `store/tables.py` explains them."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from turnkeep.core.access import Deleters, Role
from turnkeep.core.commands import Actor, Trigger
from turnkeep.core.endings import ErrorCode, Finish
from turnkeep.core.journal import WaitKind
from turnkeep.core.refusals import Corrupt
from turnkeep.core.stream import DelayCause, TurnState
from turnkeep.core.usage import Usage
from turnkeep.core.wire import Snapshot, Work

Content = bytes | str
"""The value of a sealed column: `bytes` while it is sealed, and `str` once it is opened or before it is stored."""

AuditEvent = Literal[
    "conversation.view",
    "conversation.view.private",
    "conversation.imported",
    "conversation.shared",
    "conversation.unshared",
    "search",
    "request.decided",
    "request.expired",
    "event.sent",
    "member.changed",
    "member.removed",
    "team.created",
    "team.removed",
    "identity.mapped",
    "identity.unmapped",
    "token.created",
    "token.revoked",
    "webhook.added",
    "webhook.removed",
    "tenant.configured",
    "erasure",
    "hold.placed",
    "hold.released",
    "subject.exported",
    "key.rotated",
]

_usage = msgspec.json.Decoder(Usage)


def plain(value: Content, what: str) -> str:
    """The text of a column of an opened row. One that is still sealed there did not open."""
    if isinstance(value, bytes):
        raise Corrupt(f"The stored {what} failed its integrity check. Restore it from a backup.")
    return value


def usage_of(stored: str) -> Usage:
    return _usage.decode(stored)


def as_json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


class TenantRow(Struct):
    id: str
    name: str
    key_id: str | None
    records_key_id: str
    retention: int | None = None
    log_retention: int | None = None
    titles: Literal["opening", "model"] = "opening"
    read_notices: bool = True
    reason_readers: Literal["operators", "everyone"] = "operators"
    max_running_turns: int | None = None
    turns_per_minute: int | None = None
    guest_turns_per_minute: int | None = 20
    daily_spending: int | None = None
    deleters: Deleters = "guests"
    webhooks: int = 0


class MemberRow(Struct):
    id: str
    tenant_id: str
    kind: Literal["person", "service", "team"]
    name: str
    role: Role = "reader"
    content: bool = False
    provider: str | None = None


class SubjectRow(Struct):
    id: str
    tenant_id: str
    tag: bytes
    key_id: str
    records_key_id: str


class ChatRow(Struct):
    id: str
    tenant_id: str
    status: Literal["reserved", "live", "expired", "erased"]
    created_at: int
    opening: str | None = None
    subject_id: str | None = None
    owner_id: str | None = None
    owner: str | None = None
    trigger: Trigger | None = None
    forked_from: str | None = None
    fork_after: int = 0
    erasure_id: str | None = None
    task_queue: str | None = None
    subject: bytes | None = None
    version: int = 0
    agent: str = ""
    state: Literal["running", "waiting", "done", "failed", "cancelled"] = "done"
    turns: int = 0
    head: int = 0
    depth: int = 0
    latest_turn: str = ""
    current: int = 0
    round: int = 0
    epoch: int = 0
    attempts: int = 0
    queued: int = 0
    failed: int = 0
    deletions: int = 0
    indexed_version: int = 0
    waits: str = ""
    deciders: str | None = None
    wait_until: int = 0
    activity_at: int = 0
    activity_count: int = 0
    last_turn_at: int = 0
    usage: str = "{}"
    title_source: Literal["opening", "model", "person"] = "opening"
    title_at: int = 0
    preview_at: int = 0
    title: Content | None = None
    preview: Content | None = None

    def snapshot(self, tenant: TenantRow) -> Snapshot:
        if self.status != "live":
            return Snapshot()
        return Snapshot(
            version=self.version,
            tenant=tenant.name,
            agent=self.agent,
            state=self.state,
            turns=self.depth,
            latest_turn=self.latest_turn,
            queued=self.queued,
            waits=tuple(self.waits.split()),
            work=Work(self.current, self.round) if self.state == "running" else None,
            retention_seconds=tenant.retention and tenant.retention / 1e6,
            wait_until=self.wait_until / 1e6 if self.wait_until and self.state == "waiting" else None,
        )


class TurnRow(Struct):
    chat_id: str
    number: int
    id: str
    tenant_id: str
    agent: str
    sender_id: str
    sender: str
    sender_is_person: bool
    opens: bool
    state: TurnState
    created_at: int
    parent: int
    depth: int
    set_aside: int = 0
    version_of: str | None = None
    replaces: str | None = None
    author_id: str | None = None
    ended_at: int | None = None
    usage: str = "{}"
    summary_covers: int = 0
    handed_over_to: str | None = None
    origin: str | None = None
    agent_usage: str | None = None
    finish: Finish | None = None
    error_code: ErrorCode | None = None
    retry_of: str | None = None
    retry_chat_id: str | None = None
    lost_calls: bool | None = None
    output_type: str | None = None
    traceparent: str | None = None
    shown_tools: str | None = None
    notify: str | None = None
    message_context: Content | None = None
    delayed_by: DelayCause | None = None
    carried: Content | None = None
    carried_parts: Content | None = None
    error: Content | None = None
    error_detail: Content | None = None
    files: Content | None = None
    message: Content = b""
    answer: Content | None = None
    reasoning: Content | None = None
    parts: Content | None = None
    tool_parts: Content | None = None
    memory: Content | None = None

    def sender_in(self, tenant: TenantRow) -> Actor:
        if self.sender_id == "operator":
            return Actor(tenant.name, "operator", self.sender)
        kind: Literal["person", "service"] = "person" if self.sender_is_person else "service"
        return Actor(tenant.name, kind, self.sender, member_id=self.sender_id)


class RequestRow(Struct):
    id: str
    tenant_id: str
    chat_id: str
    number: int
    turn_id: str
    turn_at: int
    key: str | None
    kind: WaitKind
    name: str
    state: Literal["open", "decided", "closed"]
    created_at: int
    put_to: str | None = None
    answered_as: str | None = None
    details: Content | None = None
    reply: Content | None = None


class PinRow(Struct):
    chat_id: str
    number: int
    created_at: int
    fact: Content
