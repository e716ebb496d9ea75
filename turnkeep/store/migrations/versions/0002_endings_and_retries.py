"""How a turn ended, what it retries, and e-mail addresses as one subject in any letter case."""

import time

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def _count(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger(), nullable=False, server_default="0")


def _make_each_chat_one_path(is_sqlite: bool) -> None:
    with op.batch_alter_table("chats", recreate="always" if is_sqlite else "never") as chats:
        chats.add_column(_count("wait_until"), insert_before="activity_at" if is_sqlite else None)
        for name in ("head", "depth"):
            chats.add_column(_count(name), insert_before="latest_turn" if is_sqlite else None)
    # A reserved fork has yet to copy some of the turns that its first will follow.
    last = "CASE WHEN turns > fork_after THEN turns ELSE fork_after END"
    op.execute(f"UPDATE chats SET head = {last}, depth = {last}")
    # Erasing the source of a fork has left gaps, so a parent is the nearest turn that is still there.
    earlier = "SELECT max(e.number) FROM turns e WHERE e.chat_id = turns.chat_id AND e.number < turns.number"
    op.execute(f"UPDATE turns SET depth = number, parent = coalesce(({earlier}), number - 1)")
    op.create_index("turns_by_path", "turns", ["chat_id", "set_aside", "number"])
    some = sa.text("version_of IS NOT NULL")
    op.create_index("turns_by_version", "turns", ["chat_id", "version_of"], sqlite_where=some, postgresql_where=some)


def _add_workers_and_limits() -> None:
    for name in ("max_running_turns", "turns_per_minute", "daily_spending"):
        op.add_column("tenants", sa.Column(name, sa.BigInteger()))
    op.add_column("chats", sa.Column("task_queue", TEXT))
    running = sa.text("state = 'running'")
    op.create_index("chats_running_by_tenant", "chats", ["tenant_id"], sqlite_where=running, postgresql_where=running)
    op.create_table(
        "meters",
        *(sa.Column(name, TEXT, nullable=False) for name in ("holder_id", "kind")),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("since", "amount")),
        sa.PrimaryKeyConstraint("holder_id", "kind", name="meters_pk"),
    )
    op.create_table(
        "workers",
        *(sa.Column(name, TEXT, nullable=False) for name in ("id", "task_queue")),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("started_at", "seen_at")),
        sa.Column("has_left", sa.Boolean(), nullable=False),
        sa.Column("entries", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("id", name="workers_pk"),
    )
    # Each task queue's catalog becomes that of a worker which has just left.
    now = int(time.time() * 1e6)
    op.execute(f"INSERT INTO workers SELECT task_queue, task_queue, {now}, {now}, true, entries FROM catalogs")
    op.drop_table("catalogs")


def upgrade() -> None:
    _add_ledger()
    _add_workers_and_limits()
    # SQLite copies the table, so that the new facts come before its large columns.
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    with op.batch_alter_table("turns", recreate="always" if is_sqlite else "never") as turns:
        for name in ("agent_usage", "finish", "error_code", "delayed_by", "retry_of", "retry_chat_id"):
            turns.add_column(sa.Column(name, TEXT), insert_before="carried" if is_sqlite else None)
        turns.add_column(sa.Column("lost_calls", sa.Boolean()), insert_before="carried" if is_sqlite else None)
        turns.add_column(sa.Column("error_detail", sa.LargeBinary()), insert_before="message" if is_sqlite else None)
        turns.add_column(sa.Column("files", sa.LargeBinary()), insert_before="message" if is_sqlite else None)
        for name in ("parent", "depth", "set_aside"):
            turns.add_column(_count(name), insert_before="ended_at" if is_sqlite else None)
        for name in ("version_of", "replaces", "author_id"):
            turns.add_column(sa.Column(name, TEXT), insert_before="ended_at" if is_sqlite else None)
        for name in ("output_type", "shown_tools", "traceparent", "notify"):
            turns.add_column(sa.Column(name, TEXT), insert_before="carried" if is_sqlite else None)
        for name in ("message_context", "carried_parts"):
            turns.add_column(sa.Column(name, sa.LargeBinary()), insert_before="error" if is_sqlite else None)
        for name in ("parts", "tool_parts", "memory", "stream", "stream_tools"):
            turns.add_column(sa.Column(name, sa.LargeBinary()))
    op.add_column("chunks", sa.Column("tool", sa.LargeBinary()))
    if not is_sqlite:
        # A plan made while a vacuum had cut this table to nothing would scan it as it fills again.
        op.execute("ALTER TABLE chunks SET (vacuum_truncate = false)")
        # A turn of up to half a page stays in its row. Each value that is moved out takes an index entry and a lookup.
        op.execute("ALTER TABLE turns SET (toast_tuple_target = 4080)")
    tools = sa.text("tool_parts IS NOT NULL OR stream_tools IS NOT NULL")
    op.create_index(
        "turns_with_tools", "turns", ["tenant_id", "created_at"], sqlite_where=tools, postgresql_where=tools
    )
    kept = sa.text("lost_calls IS NULL AND ended_at IS NOT NULL AND (error_code IS NOT NULL OR retry_of IS NOT NULL)")
    op.create_index(
        "turns_with_journal", "turns", ["tenant_id", "created_at"], sqlite_where=kept, postgresql_where=kept
    )
    retries = sa.text("retry_of IS NOT NULL")
    op.create_index("turns_by_retry", "turns", ["chat_id", "retry_of"], sqlite_where=retries, postgresql_where=retries)
    op.execute("UPDATE turns SET finish = 'complete' WHERE state = 'done'")
    # Format 1 kept an exception's text as the error. It moves as it is, with its sealing context.
    op.execute("UPDATE turns SET error_code = 'agent_error', error_detail = error, error = NULL WHERE state = 'failed'")
    _make_each_chat_one_path(is_sqlite)

    # Names are sealed, and a migration has no key. The first process that opens the database goes through these.
    op.create_table(
        "subjects_to_fold",
        sa.Column("subject_id", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("subject_id", name="subjects_to_fold_pk"),
    )
    op.execute("INSERT INTO subjects_to_fold SELECT id FROM subjects")
    _add_files()
    _add_ratings_and_deleting()
    _add_search()
    _add_guests(is_sqlite)
    _add_notices()
    _order_list_rows()


def _order_list_rows() -> None:
    op.add_column("list_rows", sa.Column("activity_at", sa.BigInteger()))
    op.add_column("list_rows", sa.Column("agent", TEXT))
    fill = sa.text(
        "UPDATE list_rows SET activity_at = chats.activity_at, agent = :folded FROM chats "
        "WHERE chats.id = chat_id AND chats.owner_id != list_id AND chats.agent = :agent"
    )
    for agent in op.get_bind().scalars(sa.text("SELECT DISTINCT agent FROM chats")).all():
        op.execute(fill.bindparams(agent=agent, folded=agent.casefold()))
    some = sa.text("listed AND activity_at IS NOT NULL")
    for name, first in (("list_rows_by_activity", ["list_id"]), ("list_rows_by_agent", ["list_id", "agent"])):
        op.create_index(name, "list_rows", [*first, "activity_at", "chat_id"], sqlite_where=some, postgresql_where=some)


def _add_guests(is_sqlite: bool) -> None:
    op.add_column("tenants", sa.Column("guest_turns_per_minute", sa.BigInteger()))
    op.execute("UPDATE tenants SET guest_turns_per_minute = 20")
    op.add_column("chats", sa.Column("deciders", TEXT))
    for name in ("put_to", "answered_as"):
        op.add_column("requests", sa.Column(name, TEXT))
    some, order = sa.text("put_to IS NOT NULL"), ["put_to", "state", "created_at", "id"]
    op.create_index("requests_by_decider", "requests", order, sqlite_where=some, postgresql_where=some)
    op.create_index("uploads_by_uploader", "uploads", ["uploader_id", "created_at"])
    op.create_table(
        "access_stamps",
        *(sa.Column(name, TEXT, nullable=False) for name in ("tenant_id", "stamp")),
        sa.PrimaryKeyConstraint("tenant_id", name="access_stamps_pk"),
    )
    op.create_table(
        "list_stamps",
        *(sa.Column(name, TEXT, nullable=False) for name in ("list_id", "stamp")),
        sa.PrimaryKeyConstraint("list_id", name="list_stamps_pk"),
    )
    op.create_table(
        "removed_people",
        *(sa.Column(name, TEXT, nullable=False) for name in ("tenant_id", "name")),
        sa.PrimaryKeyConstraint("tenant_id", "name", name="removed_people_pk"),
    )
    name, kind = (
        f"json_extract(details, '$.{field}')" if is_sqlite else f"CAST(details AS json) ->> '{field}'"
        for field in ("name", "kind")
    )
    removals = f"FROM audit WHERE event = 'member.removed' AND {kind} = 'person'"
    op.execute(f"INSERT INTO removed_people SELECT DISTINCT tenant_id, {name} {removals}")


def _add_files() -> None:
    op.create_table(
        "files",
        *(sa.Column(name, TEXT, nullable=False) for name in ("id", "tenant_id", "chat_id")),
        sa.Column("number", sa.BigInteger(), nullable=False),
        *(sa.Column(name, TEXT, nullable=False) for name in ("file_id", "blob_id")),
        sa.Column("log_at", sa.BigInteger()),
        sa.Column("details", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="files_pk"),
    )
    op.create_index("files_by_turn", "files", ["chat_id", "number"])
    op.create_index("files_by_id", "files", ["chat_id", "file_id"])
    op.create_index("files_by_blob", "files", ["blob_id"])
    ages = sa.text("log_at IS NOT NULL")
    op.create_index("files_by_log_age", "files", ["tenant_id", "log_at"], sqlite_where=ages, postgresql_where=ages)
    op.create_table(
        "uploads",
        *(sa.Column(name, TEXT, nullable=False) for name in ("id", "tenant_id", "key_id")),
        *(sa.Column(name, TEXT) for name in ("uploader_id", "owner")),
        sa.Column("blob_id", TEXT, nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("details", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("id", name="uploads_pk"),
    )
    op.create_index("uploads_by_key", "uploads", ["key_id"])
    op.create_index("uploads_by_blob", "uploads", ["blob_id"])
    op.create_table(
        "blobs",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("in_objects", sa.Boolean(), nullable=False),
        sa.Column("holder_id", TEXT),
        sa.PrimaryKeyConstraint("id", name="blobs_pk"),
        sa.ForeignKeyConstraint(["holder_id"], ["files.id"], name="blobs_holder_id_fk", ondelete="SET NULL"),
    )
    op.create_index("blobs_by_holder", "blobs", ["holder_id", "id"])
    op.create_table(
        "pieces",
        sa.Column("blob_id", TEXT, nullable=False),
        sa.Column("position", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("sealed", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("blob_id", "position", name="pieces_pk"),
    )

    op.drop_index("shares_by_grantee", "shares")
    op.create_index("shares_by_grantee", "shares", ["grantee_id", "created_at", "chat_id"])


def _add_notices() -> None:
    op.add_column("tenants", _count("webhooks"))
    limited = sa.text("state = 'waiting' AND wait_until > 0")
    op.create_index("chats_with_wait_limit", "chats", ["id"], sqlite_where=limited, postgresql_where=limited)
    op.create_table(
        "webhooks",
        *(sa.Column(name, TEXT, nullable=False) for name in ("id", "tenant_id")),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("may_be_internal", sa.Boolean(), nullable=False),
        *(sa.Column(name, sa.LargeBinary(), nullable=False) for name in ("url", "secret")),
        sa.PrimaryKeyConstraint("id", name="webhooks_pk"),
    )
    op.create_index("webhooks_by_tenant", "webhooks", ["tenant_id"])
    op.create_table(
        "dispatches",
        *(sa.Column(name, TEXT, nullable=False) for name in ("id", "tenant_id")),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("dispatch", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("id", name="dispatches_pk"),
    )
    op.create_index("dispatches_by_age", "dispatches", ["created_at", "id"])


def _add_ratings_and_deleting() -> None:
    op.add_column("tenants", sa.Column("deleters", TEXT, nullable=False, server_default="guests"))
    op.add_column("chats", _count("deletions"))
    op.create_table(
        "ratings",
        *(sa.Column(name, TEXT, nullable=False) for name in ("chat_id", "rater_id", "tenant_id", "turn_id")),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("number", "turn_at", "at")),
        *(sa.Column(name, TEXT, nullable=False) for name in ("agent", "rating")),
        sa.Column("comment", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("chat_id", "number", "rater_id", name="ratings_pk"),
    )
    op.create_index("ratings_by_time", "ratings", ["tenant_id", "at"])


def _add_ledger() -> None:
    op.create_table(
        "ledger",
        *(sa.Column(name, TEXT, nullable=False) for name in ("id", "tenant_id")),
        sa.Column("at", sa.BigInteger(), nullable=False),
        *(sa.Column(name, TEXT, nullable=False) for name in ("kind", "scope", "targets")),
        sa.Column("page", sa.BigInteger()),
        sa.Column("run_id", TEXT),
        sa.PrimaryKeyConstraint("id", name="ledger_pk"),
    )
    op.create_index("ledger_by_tenant", "ledger", ["tenant_id", "at"])
    op.create_index("ledger_by_page", "ledger", ["page", "run_id"])
    uncopied = sa.text("run_id IS NULL")
    op.create_index("ledger_uncopied", "ledger", ["at"], sqlite_where=uncopied, postgresql_where=uncopied)
    op.create_table(
        "stamps",
        *(sa.Column(name, TEXT, nullable=False) for name in ("name", "value")),
        sa.PrimaryKeyConstraint("name", name="stamps_pk"),
    )
    op.execute("INSERT INTO stamps VALUES ('anchor', '')")


def _add_search() -> None:
    """Every chat is then behind, so the next sweep makes its filters."""
    op.add_column("chats", _count("indexed_version"))
    op.create_index("chats_by_activity", "chats", ["owner_id", "activity_at", "id"])
    behind = sa.text("status = 'live' AND indexed_version != version")
    op.create_index("chats_to_index", "chats", ["id"], sqlite_where=behind, postgresql_where=behind)
    op.create_table(
        "search_filters",
        sa.Column("chat_id", TEXT, nullable=False),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("follows", "through", "oldest_at")),
        sa.Column("terms", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("chat_id", "follows", name="search_filters_pk"),
    )
    if op.get_bind().dialect.name != "sqlite":  # a filter over 2 KB would otherwise take a lookup of its own
        op.execute("ALTER TABLE search_filters ALTER terms SET STORAGE MAIN")
