"""The schema. Times are microseconds since 1970, and every binary column but a hash is sealed.

Large columns come last, so that SQLite reads a row's facts without walking through them.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

metadata = MetaData(naming_convention={"pk": "%(table_name)s_pk", "fk": "%(table_name)s_%(column_0_name)s_fk"})

# Byte order, so that PostgreSQL sorts IDs as Python and SQLite do, and compares them quickly.
_Text = Text().with_variant(Text(collation="C"), "postgresql")
_Serial = BigInteger().with_variant(Integer(), "sqlite")
_TYPES: dict[type, Any] = {str: _Text, int: BigInteger, bool: Boolean, bytes: LargeBinary}


def _key(name: str, kind: type = str) -> Column[Any]:
    return Column(name, _TYPES[kind], primary_key=True, autoincrement=False)


def _must(name: str, kind: type = str) -> Column[Any]:
    return Column(name, _TYPES[kind], nullable=False)


def _may(name: str, kind: type = str) -> Column[Any]:
    return Column(name, _TYPES[kind])


def _index(name: str, *columns: str, where: str | None = None, unique: bool = False) -> Index:
    only = {} if where is None else {"sqlite_where": text(where), "postgresql_where": text(where)}
    return Index(name, *columns, unique=unique, **only)  # type: ignore[arg-type]


keys = Table(
    "keys",
    metadata,
    _key("id"),  # a chat's or a list's key has the ID of that chat or list
    _must("kind"),  # system, tenant, subject, records, chat or list
    _may("tenant_id"),
    Column("parent_id", _Text, ForeignKey("keys.id")),
    _must("created_at", int),
    _may("wrapped", bytes),
    _index("keys_by_parent", "parent_id", "id"),
)

tenants = Table(
    "tenants",
    metadata,
    _key("id"),
    _must("name"),
    _may("key_id"),  # wraps the keys of its chats and lists; without one, the root key does
    _must("records_key_id"),  # seals reasons and hashes subjects' names
    _may("retention", int),
    _may("log_retention", int),
    _must("titles"),
    _must("read_notices", bool),
    _must("reason_readers"),
    _index("tenants_by_name", "name", unique=True),
)

members = Table(
    "members",
    metadata,
    _key("id"),
    _must("tenant_id"),
    _must("kind"),  # person, service or team
    _must("name"),
    _must("role"),
    _must("content", bool),
    _may("provider"),
    _index("members_by_name", "tenant_id", "kind", "name", unique=True),
)

memberships = Table(
    "memberships", metadata, _key("person_id"), _key("team_id"), _index("memberships_by_team", "team_id")
)

identities = Table(
    "identities",
    metadata,
    _key("tenant_id"),
    _key("provider"),
    _key("user_id"),
    _must("person_id"),
    _index("identities_by_person", "person_id"),
)

tokens = Table(
    "tokens",
    metadata,
    _key("id"),
    _must("member_id"),
    _must("label"),
    _must("created_at", int),
    _may("expires_at", int),
    _must("hash", bytes),
    _index("tokens_by_hash", "hash", unique=True),
    _index("tokens_by_member", "member_id"),
)

subjects = Table(
    "subjects",
    metadata,
    _key("id"),
    _must("tenant_id"),
    _must("tag", bytes),  # a keyed hash of the name
    _must("key_id"),
    _must("records_key_id"),
    _index("subjects_by_tag", "tenant_id", "tag", unique=True),
)

# Subjects from format 1, whose tags may be of an e-mail address with capitals.
subjects_to_fold = Table("subjects_to_fold", metadata, _key("subject_id"))

chats = Table(
    "chats",
    metadata,
    _key("id"),
    _must("tenant_id"),
    _must("status"),  # reserved, live, expired or erased
    _must("created_at", int),
    _may("opening"),  # the first turn's ID or the outside thread: what leads to this chat
    _may("subject_id"),
    _may("owner_id"),
    _may("owner"),
    _may("trigger"),
    _may("forked_from"),
    _must("fork_after", int),
    _may("erasure_id"),
    _may("subject", bytes),
    _must("version", int),
    _must("agent"),
    _must("state"),
    _must("turns", int),
    _must("latest_turn"),
    _must("current", int),  # the number of the turn that runs or waits, or 0
    _must("round", int),
    _must("epoch", int),  # only the attempt that holds it may write
    _must("attempts", int),
    _must("queued", int),
    _must("failed", int),
    _must("waits"),
    _must("activity_at", int),
    _must("activity_count", int),
    _must("last_turn_at", int),
    _must("usage"),
    _must("title_source"),  # opening, model or person
    _must("title_at", int),
    _must("preview_at", int),
    _may("title", bytes),
    _may("preview", bytes),
    _index("chats_by_opening", "tenant_id", "opening", unique=True),
    _index("chats_by_subject", "subject_id", "id", where="subject_id IS NOT NULL"),
    _index("chats_by_owner", "tenant_id", "owner", where="owner IS NOT NULL"),
    _index("chats_by_erasure", "erasure_id", "id", where="erasure_id IS NOT NULL"),
    _index("chats_renamed", "tenant_id", "title_at", where="title_source = 'person'"),
    _index("chats_reserved", "id", where="status = 'reserved'"),
    _index("chats_running", "id", where="state = 'running'"),
)

turns = Table(
    "turns",
    metadata,
    _key("chat_id"),
    _key("number", int),
    _must("id"),
    _must("tenant_id"),
    _must("agent"),
    _must("sender_id"),
    _must("sender"),
    _must("sender_is_person", bool),
    _must("opens", bool),  # it needs no content permission to run
    _must("state"),
    _must("created_at", int),
    _may("ended_at", int),
    _must("usage"),
    _must("summary_covers", int),
    _may("handed_over_to"),
    _may("origin"),  # for a copy in a fork: the chat in which it was said
    _may("agent_usage"),  # the part of `usage` that its agent has spent, as opposed to the title request
    _may("finish"),
    _may("error_code"),
    _may("retry_of"),  # for a retry: the first turn of its chain,
    _may("retry_chat_id"),  # and the chat in which that was said
    _may("carried", bytes),  # the cut pair, only where the whole is too large to carry
    _may("error", bytes),
    _may("error_detail", bytes),
    _must("message", bytes),
    _may("answer", bytes),
    _may("reasoning", bytes),
    _index("turns_by_id", "chat_id", "id"),
    _index("turns_by_retry", "chat_id", "retry_of", where="retry_of IS NOT NULL"),
    _index("turns_by_age", "tenant_id", "created_at"),
    _index("turns_by_origin", "origin", where="origin IS NOT NULL"),
)

# These rows outlast their turns, so that a redelivered start brings nothing back.
turn_ids = Table("turn_ids", metadata, _key("tenant_id"), _key("id"), _must("chat_id"), sqlite_with_rowid=False)

commands = Table(
    "commands",
    metadata,
    _key("chat_id"),
    _key("id"),
    _must("sender_id"),
    _must("fingerprint", bytes),
    _must("outcome"),
    sqlite_with_rowid=False,
)

inbox = Table(
    "inbox",
    metadata,
    Column("id", _Serial, primary_key=True),
    _must("chat_id"),
    _must("kind"),
    _must("command", bytes),
    _index("inbox_by_chat", "chat_id", "id"),
    sqlite_autoincrement=True,  # an attempt that lags must not clear a newer row under a reused ID
)

chunks = Table(
    "chunks",
    metadata,
    _key("chat_id"),
    _key("number", int),
    _key("position", int),
    _must("event", bytes),
    sqlite_with_rowid=False,
)

journal = Table("journal", metadata, _key("chat_id"), _key("number", int), _key("key"), _must("step", bytes))

log = Table(
    "log",
    metadata,
    Column("id", _Serial, primary_key=True),
    _must("tenant_id"),
    _must("chat_id"),
    _must("number", int),
    _must("key"),
    _must("turn_id"),
    _must("turn_at", int),  # an entry ages with its turn
    _must("at", int),
    _must("call", bytes),
    _index("log_by_call", "chat_id", "number", "key", unique=True),
    _index("log_by_chat", "chat_id", "id"),
    _index("log_by_age", "tenant_id", "turn_at"),
)

pins = Table("pins", metadata, _key("chat_id"), _key("number", int), _must("created_at", int), _must("fact", bytes))

summaries = Table(
    "summaries",
    metadata,
    _key("chat_id"),
    _key("through", int),
    _must("covers", int),
    _must("oldest_at", int),
    _must("summary", bytes),
)

requests = Table(
    "requests",
    metadata,
    _key("id"),
    _must("tenant_id"),
    _must("chat_id"),
    _must("number", int),
    _must("turn_id"),
    _must("turn_at", int),
    _may("key"),  # none for an event that came before it was waited for
    _must("kind"),
    _must("name"),
    _must("state"),  # open, decided or closed
    _must("created_at", int),
    _may("details", bytes),
    _may("reply", bytes),
    _index("requests_by_turn", "chat_id", "number"),
    _index("requests_open", "tenant_id", "created_at", "id", where="state = 'open'"),
)

shares = Table(
    "shares",
    metadata,
    _key("chat_id"),
    _key("grantee_id"),  # a person, a team, or `link:` and the hash of a secret
    _must("created_at", int),
    _index("shares_by_grantee", "grantee_id"),
)

list_rows = Table(
    "list_rows",
    metadata,
    _key("list_id"),
    _key("chat_id"),
    _must("listed", bool),  # false for a row that only keeps marks, or is on its way out
    _must("pinned", bool),
    _must("archived", bool),
    _must("removed", bool),
    _must("read_count", int),
    _may("pending", int),  # the outbox: the version of the chat that the list has yet to hear of
    _index("list_rows_by_chat", "chat_id", "listed"),
    _index("list_rows_pending", "list_id", "chat_id", "pending", where="pending IS NOT NULL"),
    sqlite_with_rowid=False,
)

audit = Table(
    "audit",
    metadata,
    Column("id", _Serial, primary_key=True),
    _must("tenant_id"),
    _must("at", int),
    _must("event"),
    _must("actor_id"),
    _must("actor"),
    _must("actor_kind"),
    _must("via"),
    _may("chat_id"),
    _must("details"),
    _may("reason", bytes),
    _index("audit_by_time", "tenant_id", "at", "id"),
    _index("audit_by_event", "tenant_id", "event", "at", "id"),
    _index("audit_by_chat", "chat_id", "event", "at", "id"),
)

holds = Table(
    "holds",
    metadata,
    _key("target_id"),  # a tenant, a subject or a chat
    _must("tenant_id"),
    _must("scope"),
    _must("created_at", int),
    _may("subject", bytes),
    _index("holds_by_tenant", "tenant_id"),
)

erasures = Table(
    "erasures",
    metadata,
    _key("id"),
    _must("tenant_id"),
    _must("scope"),
    _must("requested_at", int),
    _may("runs_gone_at", int),
    _must("counts"),
)

# Chats whose workflow or key the sweep has yet to see to.
follow_ups = Table("follow_ups", metadata, _key("chat_id"), _must("stamp"))

# Keys that a tenant or subject has left, until the last of their children has moved.
rotations = Table("rotations", metadata, _key("holder_id"), _key("old_key_id"))

payloads = Table("payloads", metadata, _key("key_id"), _key("id"), _must("created_at", int), _must("sealed", bytes))

catalogs = Table("catalogs", metadata, _key("task_queue"), _must("entries"))

# SQLite's stand-in for NOTIFY. The newest rows are kept, and other processes poll for them.
wakeups = Table("wakeups", metadata, Column("id", _Serial, primary_key=True), _must("origin"), _must("topic"))
