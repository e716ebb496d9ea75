"""Rows as objects. Their fields are the columns of their tables, in order."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from turnkeep.core.access import Role
from turnkeep.core.commands import Actor, Trigger
from turnkeep.core.endings import ErrorCode, Finish
from turnkeep.core.stream import TurnState
from turnkeep.core.usage import Usage
from turnkeep.core.wire import Snapshot, Work

_usage = msgspec.json.Decoder(Usage)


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
    subject: bytes | None = None
    version: int = 0
    agent: str = ""
    state: Literal["running", "waiting", "done", "failed", "cancelled"] = "done"
    turns: int = 0
    latest_turn: str = ""
    current: int = 0
    round: int = 0
    epoch: int = 0
    attempts: int = 0
    queued: int = 0
    failed: int = 0
    waits: str = ""
    activity_at: int = 0
    activity_count: int = 0
    last_turn_at: int = 0
    usage: str = "{}"
    title_source: Literal["opening", "model", "person"] = "opening"
    title_at: int = 0
    preview_at: int = 0
    title: bytes | None = None
    preview: bytes | None = None

    def snapshot(self, tenant: TenantRow) -> Snapshot:
        if self.status != "live":
            return Snapshot()
        return Snapshot(
            version=self.version,
            tenant=tenant.name,
            agent=self.agent,
            state=self.state,
            turns=self.turns,
            latest_turn=self.latest_turn,
            queued=self.queued,
            waits=tuple(self.waits.split()),
            work=Work(self.current, self.round) if self.state == "running" else None,
            retention_seconds=tenant.retention and tenant.retention / 1e6,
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
    carried: bytes | None = None
    error: bytes | None = None
    error_detail: bytes | None = None
    message: bytes = b""
    answer: bytes | None = None
    reasoning: bytes | None = None

    def sender_in(self, tenant: TenantRow) -> Actor:
        if self.sender_id == "operator":
            return Actor(tenant.name, "operator", self.sender)
        kind: Literal["person", "service"] = "person" if self.sender_is_person else "service"
        return Actor(tenant.name, kind, self.sender, member_id=self.sender_id)


SEALED_TURN_FIELDS = ("carried", "error", "error_detail", "message", "answer", "reasoning")
# Format 1 sealed an exception's text as `error`, so the detail keeps that context and the sentence has a new one.
_CONTEXTS = {"error_detail": "error", "error": "error/sentence"}


def turn_field(number: int, field: str) -> str:
    """The context that binds a sealed value to its turn and field. Its key binds it to the chat."""
    return f"turn/{number}/{_CONTEXTS.get(field, field)}"
