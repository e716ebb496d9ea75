"""The schema. Times are microseconds since 1970.

Each table says whether its rows belong to a chat and, if so, how long they last. Purging, retention, forks, erasure
and a subject's export find their tables by that declaration. Each sealed column names the context it is sealed with.

Large columns come last, so that SQLite reads a row's facts without walking through them.
"""

from typing import Any, Literal

from msgspec import Struct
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


class OfChat(Struct, frozen=True):
    """Declares that a table's rows belong to a chat, and go when it is erased."""

    lasts: Literal["turn", "oldest_turn", "log", "chat", "key"]
    """What retention deletes a row with:

    - `turn`: the turn in its `number` column.
    - `oldest_turn`: the oldest of the turns that it was made from. So does erasing the source of a fork, and deleting
      a turn up to the number in its `through` column.
    - `log`: the tool log's own period.
    - `chat`: the chat's last turn.
    - `key`: the chat's key, which goes after its tool log.
    """
    exported_as: str | None
    """The kind of a row's record in a subject's export. None if rows hold only facts, or what other rows hold too."""
    age: str | None = None
    """The column with the time from which a row ages. A turn's row that has none is as old as that turn."""
    forked: Literal["always", "for_retry", "never"] = "never"
    """Whether a fork copies a turn's rows. `for_retry`: only if the turn failed or is a retry."""
    chat: str = "chat_id"
    """The column with the chat's ID."""
    has_tools: bool = False
    """A turn's rows hold tool calls, so they are read no longer than the tool log is."""


OF_CHATS: dict[Table, OfChat] = {}
OUTLASTS_CHATS = None
"""Declares that a table holds no chat's content, and that no purge touches it."""


def _table(name: str, declared: OfChat | None, *parts: Any, **options: Any) -> Table:
    table = Table(name, metadata, *parts, **options)
    if declared:
        OF_CHATS[table] = declared
    return table


def _sealed(name: str, context: str, *, nullable: bool = True) -> Column[Any]:
    """The context binds a value to its place. A name in braces is that column of the same row."""
    return Column(name, LargeBinary, nullable=nullable, info={"context": context})


def _key(name: str, kind: type = str) -> Column[Any]:
    return Column(name, _TYPES[kind], primary_key=True, autoincrement=False)


def _required(name: str, kind: type = str) -> Column[Any]:
    return Column(name, _TYPES[kind], nullable=False)


def _optional(name: str, kind: type = str) -> Column[Any]:
    return Column(name, _TYPES[kind])


def _count(name: str) -> Column[Any]:
    """With a default, which a required column needs if a migration is to add it."""
    return Column(name, BigInteger, nullable=False, server_default="0")


def _index(name: str, *columns: str, where: str | None = None, unique: bool = False) -> Index:
    only = {} if where is None else {"sqlite_where": text(where), "postgresql_where": text(where)}
    return Index(name, *columns, unique=unique, **only)  # type: ignore[arg-type]


keys = _table(
    "keys",
    OUTLASTS_CHATS,
    _key("id"),  # a chat's or a list's key has the ID of that chat or list
    _required("kind"),  # system, tenant, subject, records, chat or list
    _optional("tenant_id"),
    Column("parent_id", _Text, ForeignKey("keys.id")),
    _required("created_at", int),
    _optional("wrapped", bytes),
    _index("keys_by_parent", "parent_id", "id"),
)

tenants = _table(
    "tenants",
    OUTLASTS_CHATS,
    _key("id"),
    _required("name"),
    _optional("key_id"),  # wraps the keys of its chats and lists; without one, the root key does
    _required("records_key_id"),  # seals reasons and hashes subjects' names
    _optional("retention", int),
    _optional("log_retention", int),
    _required("titles"),
    _required("read_notices", bool),
    _required("reason_readers"),
    _optional("max_running_turns", int),
    _optional("turns_per_minute", int),
    _optional("guest_turns_per_minute", int),
    _optional("daily_spending", int),  # in millionths of a dollar
    _count("webhooks"),  # how many it has
    Column("deleters", _Text, nullable=False, server_default="guests"),
    _index("tenants_by_name", "name", unique=True),
)

members = _table(
    "members",
    OUTLASTS_CHATS,
    _key("id"),
    _required("tenant_id"),
    _required("kind"),  # person, service or team
    _required("name"),
    _required("role"),
    _required("content", bool),
    _optional("provider"),
    _index("members_by_name", "tenant_id", "kind", "name", unique=True),
)

# Names that signing in must not make a person of again. After a restore, an ID may stand for a name.
removed_people = _table("removed_people", OUTLASTS_CHATS, _key("tenant_id"), _key("name"))

# See services/access/changes.py.
access_stamps = _table("access_stamps", OUTLASTS_CHATS, _key("tenant_id"), _required("stamp"))

memberships = _table(
    "memberships", OUTLASTS_CHATS, _key("person_id"), _key("team_id"), _index("memberships_by_team", "team_id")
)

identities = _table(
    "identities",
    OUTLASTS_CHATS,
    _key("tenant_id"),
    _key("provider"),
    _key("user_id"),
    _required("person_id"),
    _index("identities_by_person", "person_id"),
)

tokens = _table(
    "tokens",
    OUTLASTS_CHATS,
    _key("id"),
    _required("member_id"),
    _required("label"),
    _required("created_at", int),
    _optional("expires_at", int),
    _required("hash", bytes),
    _index("tokens_by_hash", "hash", unique=True),
    _index("tokens_by_member", "member_id"),
)

subjects = _table(
    "subjects",
    OUTLASTS_CHATS,
    _key("id"),
    _required("tenant_id"),
    _required("tag", bytes),  # a keyed hash of the name
    _required("key_id"),
    _required("records_key_id"),
    _index("subjects_by_tag", "tenant_id", "tag", unique=True),
)

# Subjects from format 1, whose tags may be of an e-mail address with capitals.
subjects_to_fold = _table("subjects_to_fold", OUTLASTS_CHATS, _key("subject_id"))

chats = _table(
    "chats",
    OUTLASTS_CHATS,
    _key("id"),
    _required("tenant_id"),
    _required("status"),  # reserved, live, expired or erased
    _required("created_at", int),
    _optional("opening"),  # the first turn's ID or the outside thread: what leads to this chat
    _optional("subject_id"),
    _optional("owner_id"),
    _optional("owner"),
    _optional("trigger"),
    _optional("forked_from"),
    _required("fork_after", int),
    _optional("erasure_id"),
    _sealed("subject", "subject"),
    _required("version", int),  # every change raises it, and is committed only if it is still the one that was loaded
    _required("agent"),
    _required("state"),
    _required("turns", int),  # the highest number that a turn has taken
    _count("head"),  # the number of the last turn of the chosen path,
    _count("depth"),  # that turn's depth,
    _required("latest_turn"),  # and its ID
    _required("current", int),  # the number of the turn that runs or waits, or 0
    _required("round", int),  # how often that turn has resumed from a wait
    _required("epoch", int),  # only the attempt that holds it may write
    _required("attempts", int),
    _required("queued", int),
    _required("failed", int),  # how many turns of the chosen path have
    _required("waits"),  # the kinds of its open requests
    _optional("deciders"),  # while one is put to the turn's sender: their ID, and `operators` if one is theirs too
    _count("wait_until"),  # while it waits: when those run out, or 0
    _required("activity_at", int),
    _required("activity_count", int),
    _required("last_turn_at", int),
    _required("usage"),
    _required("title_source"),  # opening, model or person
    _required("title_at", int),
    _required("preview_at", int),
    _sealed("title", "title"),
    _sealed("preview", "preview"),
    _optional("task_queue"),  # none for a chat from format 1, until Temporal has been asked
    _count("deletions"),  # how often turns were deleted from it
    _count("indexed_version"),  # the version as of which the sweep made its search filters
    _index("chats_by_opening", "tenant_id", "opening", unique=True),
    _index("chats_by_subject", "subject_id", "id", where="subject_id IS NOT NULL"),
    _index("chats_by_owner", "tenant_id", "owner", where="owner IS NOT NULL"),
    _index("chats_by_activity", "owner_id", "activity_at", "id"),
    _index("chats_to_index", "id", where="status = 'live' AND indexed_version != version"),
    _index("chats_by_erasure", "erasure_id", "id", where="erasure_id IS NOT NULL"),
    _index("chats_renamed", "tenant_id", "title_at", where="title_source = 'person'"),
    _index("chats_with_wait_limit", "id", where="state = 'waiting' AND wait_until > 0"),
    _index("chats_reserved", "id", where="status = 'reserved'"),
    _index("chats_running", "id", where="state = 'running'"),
    _index("chats_running_by_tenant", "tenant_id", where="state = 'running'"),
)

KEEPS_JOURNAL = "lost_calls IS NULL AND ended_at IS NOT NULL AND (error_code IS NOT NULL OR retry_of IS NOT NULL)"
"""The ended turns that keep a journal, for a retry. A query must say it in these words to use their index."""

turns = _table(
    "turns",
    OfChat("turn", "turn", age="created_at", forked="always"),
    _key("chat_id"),
    _key("number", int),
    _required("id"),
    _required("tenant_id"),
    _required("agent"),
    _required("sender_id"),
    _required("sender"),
    _required("sender_is_person", bool),
    _required("opens", bool),  # it needs no content permission to run
    _required("state"),
    _required("created_at", int),
    _count("parent"),  # the number of the turn that it follows, or 0
    _count("depth"),  # its place on its path, from 1
    _count("set_aside"),  # 0 on the chosen path: see `core/versions.py`
    _optional("version_of"),  # if it has other versions: the ID of the first
    _optional("replaces"),  # the ID of the turn that it regenerates or edits
    _optional("author_id"),  # who wrote the message, if its sender only sent it again
    _optional("ended_at", int),
    _required("usage"),
    _required("summary_covers", int),
    _optional("handed_over_to"),
    _optional("origin"),  # for a copy in a fork: the chat in which it was said
    _optional("agent_usage"),  # until it ends: the part of `usage` that its agent spent, and not its title request
    _optional("finish"),
    _optional("error_code"),
    _optional("delayed_by"),
    _optional("retry_of"),  # for a retry: the first turn of its chain,
    _optional("retry_chat_id"),  # and the chat in which that was said
    _optional("lost_calls", bool),  # set if its journal has gone before it: whether that had tool calls
    _optional("output_type"),
    _optional("traceparent"),
    _optional("shown_tools"),  # its agent's `show_tools` when it was sent, one to a line
    _optional("notify"),  # the ID of the workflow that hears of it
    _sealed("message_context", "turn/{number}/context"),  # only while an attempt or a retry may need it
    _sealed("carried", "turn/{number}/carried"),  # the cut pair, only where the whole is too large to carry
    _sealed("carried_parts", "turn/{number}/carried/parts"),
    _sealed("error", "turn/{number}/error/sentence"),
    _sealed("error_detail", "turn/{number}/error"),  # format 1 sealed this text as `error`
    _sealed("files", "turn/{number}/files"),  # those of the message, as parts
    _sealed("message", "turn/{number}/message", nullable=False),
    _sealed("answer", "turn/{number}/answer"),
    _sealed("reasoning", "turn/{number}/reasoning"),
    _sealed("parts", "turn/{number}/parts"),  # see core/stored_parts.py
    _sealed("tool_parts", "turn/{number}/parts/tools"),
    _sealed("memory", "turn/{number}/memory"),
    _sealed("stream", "turn/{number}/stream"),  # once it has ended: see core/folding.py
    _sealed("stream_tools", "turn/{number}/stream/tools"),
    _index("turns_with_tools", "tenant_id", "created_at", where="tool_parts IS NOT NULL OR stream_tools IS NOT NULL"),
    _index("turns_with_journal", "tenant_id", "created_at", where=KEEPS_JOURNAL),
    _index("turns_by_id", "chat_id", "id"),
    _index("turns_by_path", "chat_id", "set_aside", "number"),
    _index("turns_by_version", "chat_id", "version_of", where="version_of IS NOT NULL"),
    _index("turns_by_retry", "chat_id", "retry_of", where="retry_of IS NOT NULL"),
    _index("turns_by_age", "tenant_id", "created_at"),
    _index("turns_by_origin", "origin", where="origin IS NOT NULL"),
)

STREAM_COLUMNS = "stream", "stream_tools"
"""Only a stream's readers select them, so a `TurnRow` has neither."""

# These rows outlast their turns, so that a redelivered start brings nothing back. See `Caller.own_key`.
turn_ids = _table(
    "turn_ids", OUTLASTS_CHATS, _key("tenant_id"), _key("id"), _required("chat_id"), sqlite_with_rowid=False
)

commands = _table(
    "commands",
    OfChat("chat", None),
    _key("chat_id"),
    _key("id"),
    _required("sender_id"),
    _required("fingerprint", bytes),
    _required("outcome"),
    sqlite_with_rowid=False,
)

inbox = _table(
    "inbox",
    OfChat("key", "signal"),
    Column("id", _Serial, primary_key=True),
    _required("chat_id"),
    _required("kind"),
    _sealed("command", "inbox", nullable=False),
    _index("inbox_by_chat", "chat_id", "id"),
    sqlite_autoincrement=True,  # an attempt that lags must not clear a newer row under a reused ID
)

# The events of a turn that has not ended.
chunks = _table(
    "chunks",
    OfChat("turn", None),
    _key("chat_id"),
    _key("number", int),
    _key("position", int),
    _sealed("event", "turn/{number}/event/{position}", nullable=False),
    _sealed("tool", "turn/{number}/event/{position}/tool"),  # its arguments or result, which go with the tool log
    sqlite_with_rowid=False,
)

journal = _table(
    "journal",
    OfChat("turn", "step", forked="for_retry", has_tools=True),
    _key("chat_id"),
    _key("number", int),
    _key("key"),
    _sealed("step", "turn/{number}/step/{key}", nullable=False),
)

log = _table(
    "log",
    OfChat("log", "log", age="turn_at"),
    Column("id", _Serial, primary_key=True),
    _required("tenant_id"),
    _required("chat_id"),
    _required("number", int),
    _required("key"),
    _required("turn_id"),
    _required("turn_at", int),  # an entry ages with its turn
    _required("at", int),
    _sealed("call", "turn/{number}/call/{key}", nullable=False),
    _index("log_by_call", "chat_id", "number", "key", unique=True),
    _index("log_by_chat", "chat_id", "id"),
    _index("log_by_age", "tenant_id", "turn_at"),
)

pins = _table(
    "pins",
    OfChat("turn", "pin", age="created_at", forked="always"),
    _key("chat_id"),
    _key("number", int),
    _required("created_at", int),
    _sealed("fact", "turn/{number}/pin", nullable=False),
)

ratings = _table(
    "ratings",
    OfChat("turn", "rating", age="turn_at"),
    _key("chat_id"),
    _key("number", int),
    _key("rater_id"),
    _required("tenant_id"),
    _required("turn_id"),
    _required("turn_at", int),
    _required("agent"),
    _required("rating"),  # up or down
    _required("at", int),
    _sealed("comment", "turn/{number}/rating/{rater_id}"),
    _index("ratings_by_time", "tenant_id", "at"),
)

summaries = _table(
    "summaries",
    OfChat("oldest_turn", "summary", age="oldest_at"),
    _key("chat_id"),
    _key("through", int),
    _required("covers", int),
    _required("oldest_at", int),
    _sealed("summary", "turn/{through}/summary", nullable=False),
)

search_filters = _table(
    "search_filters",
    OfChat("oldest_turn", None, age="oldest_at"),
    _key("chat_id"),
    _key("follows", int),  # it covers the turns after this number,
    _required("through", int),  # up to and with this one
    _required("oldest_at", int),
    _sealed("terms", "filter/{follows}/{through}", nullable=False),
)

requests = _table(
    "requests",
    OfChat("turn", "request", age="turn_at", forked="for_retry"),
    _key("id"),
    _required("tenant_id"),
    _required("chat_id"),
    _required("number", int),
    _required("turn_id"),
    _required("turn_at", int),
    _optional("key"),  # none for an event that came before it was waited for
    _required("kind"),
    _required("name"),
    _required("state"),  # open, decided or closed
    _required("created_at", int),
    _optional("put_to"),  # the ID of the turn's sender, if it is theirs to decide
    _optional("answered_as"),  # the turn ID of the message that answered it
    _sealed("details", "request/{id}/details"),
    _sealed("reply", "request/{id}/reply"),
    _index("requests_by_turn", "chat_id", "number"),
    _index("requests_by_decider", "put_to", "state", "created_at", "id", where="put_to IS NOT NULL"),
    _index("requests_open", "tenant_id", "created_at", "id", where="state = 'open'"),
)

shares = _table(
    "shares",
    OfChat("chat", None),
    _key("chat_id"),
    _key("grantee_id"),  # a person, a team, or `link:` and the hash of a secret
    _required("created_at", int),
    _index("shares_by_grantee", "grantee_id", "created_at", "chat_id"),
)

_IS_ORDERED = "listed AND activity_at IS NOT NULL"
list_rows = _table(
    "list_rows",
    OUTLASTS_CHATS,
    _key("list_id"),
    _key("chat_id"),
    _required("listed", bool),  # false for a row that only keeps marks, or is on its way out
    _required("pinned", bool),
    _required("archived", bool),
    _required("removed", bool),
    _required("read_count", int),
    _optional("pending", int),  # the outbox: the version of the chat that the list has yet to hear of
    _optional("activity_at", int),  # the chat's, in any list but its owner's
    _optional("agent"),  # likewise, with its case folded
    _index("list_rows_by_activity", "list_id", "activity_at", "chat_id", where=_IS_ORDERED),
    _index("list_rows_by_agent", "list_id", "agent", "activity_at", "chat_id", where=_IS_ORDERED),
    _index("list_rows_by_chat", "chat_id", "listed"),
    _index("list_rows_pending", "list_id", "chat_id", "pending", where="pending IS NOT NULL"),
    sqlite_with_rowid=False,
)

# It changes when a list's pending rows are published, so that whoever watches the list can tell that it had any.
list_stamps = _table("list_stamps", OUTLASTS_CHATS, _key("list_id"), _required("stamp"))

audit = _table(
    "audit",
    OUTLASTS_CHATS,
    Column("id", _Serial, primary_key=True),
    _required("tenant_id"),
    _required("at", int),
    _required("event"),
    _required("actor_id"),
    _required("actor"),
    _required("actor_kind"),
    _required("via"),
    _optional("chat_id"),
    _required("details"),
    _sealed("reason", "reason/{at}/{actor_id}"),
    _index("audit_by_time", "tenant_id", "at", "id"),
    _index("audit_by_event", "tenant_id", "event", "at", "id"),
    _index("audit_by_chat", "chat_id", "event", "at", "id"),
)

holds = _table(
    "holds",
    OUTLASTS_CHATS,
    _key("target_id"),  # a tenant, a subject or a chat
    _required("tenant_id"),
    _required("scope"),
    _required("created_at", int),
    _sealed("subject", "hold"),
    _index("holds_by_tenant", "tenant_id"),
)

erasures = _table(
    "erasures",
    OUTLASTS_CHATS,
    _key("id"),
    _required("tenant_id"),
    _required("scope"),
    _required("requested_at", int),
    _optional("runs_gone_at", int),
    _required("counts"),
)

# See core/ledger.py.
ledger = _table(
    "ledger",
    OUTLASTS_CHATS,
    _key("id"),
    _required("tenant_id"),
    _required("at", int),
    _required("kind"),
    _required("scope"),
    _required("targets"),
    _optional("page", int),  # where Temporal has its copy:
    _optional("run_id"),  # none while it lacks one
    _index("ledger_by_tenant", "tenant_id", "at"),
    _index("ledger_by_page", "page", "run_id"),
    _index("ledger_uncopied", "at", where="run_id IS NULL"),
)

# See stamps.py.
stamps = _table("stamps", OUTLASTS_CHATS, _key("name"), _required("value"))

# Chats whose workflow or key the sweep has yet to see to.
follow_ups = _table("follow_ups", OUTLASTS_CHATS, _key("chat_id"), _required("stamp"))

# Keys that a tenant or subject has left, until the last of their children has moved.
rotations = _table("rotations", OUTLASTS_CHATS, _key("holder_id"), _key("old_key_id"))

payloads = _table(
    "payloads",
    OfChat("key", None, chat="key_id"),
    _key("key_id"),
    _key("id"),
    _required("created_at", int),
    _sealed("sealed", "payload/{id}", nullable=False),
)

files = _table(
    "files",
    OfChat("turn", "file", forked="always"),
    _key("id"),
    _required("tenant_id"),
    _required("chat_id"),
    _required("number", int),
    _required("file_id"),  # the same in a retry and in a fork
    _required("blob_id"),
    _optional("log_at", int),  # for the file of a tool's result: the time from which it ages with the tool log
    _sealed("details", "file/{id}/details", nullable=False),
    _index("files_by_turn", "chat_id", "number"),
    _index("files_by_id", "chat_id", "file_id"),
    _index("files_by_blob", "blob_id"),
    _index("files_by_log_age", "tenant_id", "log_at", where="log_at IS NOT NULL"),
)

uploads = _table(
    "uploads",
    OfChat("key", "file", chat="key_id"),
    _key("id"),
    _required("tenant_id"),
    _required("key_id"),  # the tenant's records key, or the key of the chat that it was sent to
    _optional("uploader_id"),  # who may name it in a message
    _optional("owner"),
    _required("blob_id"),
    _required("created_at", int),
    _sealed("details", "upload/{id}/details"),  # none until its last piece is stored
    _index("uploads_by_key", "key_id"),
    _index("uploads_by_uploader", "uploader_id", "created_at"),
    _index("uploads_by_blob", "blob_id"),
)

# A blob is of no use without the key in the details of a file or an upload. It is deleted once none names it.
blobs = _table(
    "blobs",
    OUTLASTS_CHATS,
    _key("id"),
    _required("in_objects", bool),
    Column("holder_id", _Text, ForeignKey("files.id", ondelete="SET NULL")),  # one of the files that name it
    _index("blobs_by_holder", "holder_id", "id"),
)

pieces = _table(
    "pieces",
    OUTLASTS_CHATS,
    _key("blob_id"),
    _key("position", int),
    _sealed("sealed", "piece/{position}", nullable=False),
)

workers = _table(
    "workers",
    OUTLASTS_CHATS,
    _key("id"),
    _required("task_queue"),
    _required("started_at", int),
    _required("seen_at", int),
    _required("has_left", bool),
    _required("entries"),  # its agents
)

# What a person or a tenant has used of a limit, in the period that began at `since`.
meters = _table(
    "meters", OUTLASTS_CHATS, _key("holder_id"), _key("kind"), _required("since", int), _required("amount", int)
)

webhooks = _table(
    "webhooks",
    OUTLASTS_CHATS,
    _key("id"),
    _required("tenant_id"),
    _required("created_at", int),
    _required("may_be_internal", bool),  # whoever runs turnkeep registered it, and not a tenant's admin
    _sealed("url", "webhook/{id}/url", nullable=False),
    _sealed("secret", "webhook/{id}/secret", nullable=False),
    _index("webhooks_by_tenant", "tenant_id"),
)

# What other services are to be told, as facts, until Temporal has it.
dispatches = _table(
    "dispatches",
    OUTLASTS_CHATS,
    _key("id"),
    _required("tenant_id"),
    _required("created_at", int),
    _required("dispatch"),
    _index("dispatches_by_age", "created_at", "id"),
)

# SQLite's stand-in for NOTIFY. The newest rows are kept, and other processes poll for them.
wakeups = _table(
    "wakeups", OUTLASTS_CHATS, Column("id", _Serial, primary_key=True), _required("origin"), _required("topic")
)
