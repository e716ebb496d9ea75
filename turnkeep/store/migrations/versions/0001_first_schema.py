"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "audit",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("tenant_id", TEXT, nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("event", TEXT, nullable=False),
        sa.Column("actor_id", TEXT, nullable=False),
        sa.Column("actor", TEXT, nullable=False),
        sa.Column("actor_kind", TEXT, nullable=False),
        sa.Column("via", TEXT, nullable=False),
        sa.Column("chat_id", TEXT),
        sa.Column("details", TEXT, nullable=False),
        sa.Column("reason", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("id", name="audit_pk"),
    )
    op.create_index("audit_by_chat", "audit", ["chat_id", "event", "at", "id"])
    op.create_index("audit_by_event", "audit", ["tenant_id", "event", "at", "id"])
    op.create_index("audit_by_time", "audit", ["tenant_id", "at", "id"])
    op.create_table(
        "catalogs",
        sa.Column("task_queue", TEXT, autoincrement=False, nullable=False),
        sa.Column("entries", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("task_queue", name="catalogs_pk"),
    )
    op.create_table(
        "chats",
        sa.Column("id", TEXT, autoincrement=False, nullable=False),
        sa.Column("tenant_id", TEXT, nullable=False),
        sa.Column("status", TEXT, nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("opening", TEXT),
        sa.Column("subject_id", TEXT),
        sa.Column("owner_id", TEXT),
        sa.Column("owner", TEXT),
        sa.Column("trigger", TEXT),
        sa.Column("forked_from", TEXT),
        sa.Column("fork_after", sa.BigInteger(), nullable=False),
        sa.Column("erasure_id", TEXT),
        sa.Column("subject", sa.LargeBinary()),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("agent", TEXT, nullable=False),
        sa.Column("state", TEXT, nullable=False),
        sa.Column("turns", sa.BigInteger(), nullable=False),
        sa.Column("latest_turn", TEXT, nullable=False),
        sa.Column("current", sa.BigInteger(), nullable=False),
        sa.Column("round", sa.BigInteger(), nullable=False),
        sa.Column("epoch", sa.BigInteger(), nullable=False),
        sa.Column("attempts", sa.BigInteger(), nullable=False),
        sa.Column("queued", sa.BigInteger(), nullable=False),
        sa.Column("failed", sa.BigInteger(), nullable=False),
        sa.Column("waits", TEXT, nullable=False),
        sa.Column("activity_at", sa.BigInteger(), nullable=False),
        sa.Column("activity_count", sa.BigInteger(), nullable=False),
        sa.Column("last_turn_at", sa.BigInteger(), nullable=False),
        sa.Column("usage", TEXT, nullable=False),
        sa.Column("title_source", TEXT, nullable=False),
        sa.Column("title_at", sa.BigInteger(), nullable=False),
        sa.Column("preview_at", sa.BigInteger(), nullable=False),
        sa.Column("title", sa.LargeBinary()),
        sa.Column("preview", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("id", name="chats_pk"),
    )
    op.create_index(
        "chats_by_erasure",
        "chats",
        ["erasure_id", "id"],
        sqlite_where=sa.text("erasure_id IS NOT NULL"),
        postgresql_where=sa.text("erasure_id IS NOT NULL"),
    )
    op.create_index("chats_by_opening", "chats", ["tenant_id", "opening"], unique=True)
    op.create_index(
        "chats_by_owner",
        "chats",
        ["tenant_id", "owner"],
        sqlite_where=sa.text("owner IS NOT NULL"),
        postgresql_where=sa.text("owner IS NOT NULL"),
    )
    op.create_index(
        "chats_by_subject",
        "chats",
        ["subject_id", "id"],
        sqlite_where=sa.text("subject_id IS NOT NULL"),
        postgresql_where=sa.text("subject_id IS NOT NULL"),
    )
    op.create_index(
        "chats_renamed",
        "chats",
        ["tenant_id", "title_at"],
        sqlite_where=sa.text("title_source = 'person'"),
        postgresql_where=sa.text("title_source = 'person'"),
    )
    op.create_index(
        "chats_reserved",
        "chats",
        ["id"],
        sqlite_where=sa.text("status = 'reserved'"),
        postgresql_where=sa.text("status = 'reserved'"),
    )
    op.create_index(
        "chats_running",
        "chats",
        ["id"],
        sqlite_where=sa.text("state = 'running'"),
        postgresql_where=sa.text("state = 'running'"),
    )
    op.create_table(
        "chunks",
        sa.Column("chat_id", TEXT, autoincrement=False, nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("position", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("event", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("chat_id", "number", "position", name="chunks_pk"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "commands",
        sa.Column("chat_id", TEXT, autoincrement=False, nullable=False),
        sa.Column("id", TEXT, autoincrement=False, nullable=False),
        sa.Column("sender_id", TEXT, nullable=False),
        sa.Column("fingerprint", sa.LargeBinary(), nullable=False),
        sa.Column("outcome", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("chat_id", "id", name="commands_pk"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "erasures",
        sa.Column("id", TEXT, autoincrement=False, nullable=False),
        sa.Column("tenant_id", TEXT, nullable=False),
        sa.Column("scope", TEXT, nullable=False),
        sa.Column("requested_at", sa.BigInteger(), nullable=False),
        sa.Column("runs_gone_at", sa.BigInteger()),
        sa.Column("counts", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("id", name="erasures_pk"),
    )
    op.create_table(
        "follow_ups",
        sa.Column("chat_id", TEXT, autoincrement=False, nullable=False),
        sa.Column("stamp", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("chat_id", name="follow_ups_pk"),
    )
    op.create_table(
        "holds",
        sa.Column("target_id", TEXT, autoincrement=False, nullable=False),
        sa.Column("tenant_id", TEXT, nullable=False),
        sa.Column("scope", TEXT, nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("subject", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("target_id", name="holds_pk"),
    )
    op.create_index("holds_by_tenant", "holds", ["tenant_id"])
    op.create_table(
        "identities",
        sa.Column("tenant_id", TEXT, autoincrement=False, nullable=False),
        sa.Column("provider", TEXT, autoincrement=False, nullable=False),
        sa.Column("user_id", TEXT, autoincrement=False, nullable=False),
        sa.Column("person_id", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "provider", "user_id", name="identities_pk"),
    )
    op.create_index("identities_by_person", "identities", ["person_id"])
    op.create_table(
        "inbox",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("chat_id", TEXT, nullable=False),
        sa.Column("kind", TEXT, nullable=False),
        sa.Column("command", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="inbox_pk"),
        sqlite_autoincrement=True,
    )
    op.create_index("inbox_by_chat", "inbox", ["chat_id", "id"])
    op.create_table(
        "journal",
        sa.Column("chat_id", TEXT, autoincrement=False, nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("key", TEXT, autoincrement=False, nullable=False),
        sa.Column("step", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("chat_id", "number", "key", name="journal_pk"),
    )
    op.create_table(
        "keys",
        sa.Column("id", TEXT, autoincrement=False, nullable=False),
        sa.Column("kind", TEXT, nullable=False),
        sa.Column("tenant_id", TEXT),
        sa.Column("parent_id", TEXT),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("wrapped", sa.LargeBinary()),
        sa.ForeignKeyConstraint(["parent_id"], ["keys.id"], name="keys_parent_id_fk"),
        sa.PrimaryKeyConstraint("id", name="keys_pk"),
    )
    op.create_index("keys_by_parent", "keys", ["parent_id", "id"])
    op.create_table(
        "list_rows",
        sa.Column("list_id", TEXT, autoincrement=False, nullable=False),
        sa.Column("chat_id", TEXT, autoincrement=False, nullable=False),
        sa.Column("listed", sa.Boolean(), nullable=False),
        sa.Column("pinned", sa.Boolean(), nullable=False),
        sa.Column("archived", sa.Boolean(), nullable=False),
        sa.Column("removed", sa.Boolean(), nullable=False),
        sa.Column("read_count", sa.BigInteger(), nullable=False),
        sa.Column("pending", sa.BigInteger()),
        sa.PrimaryKeyConstraint("list_id", "chat_id", name="list_rows_pk"),
        sqlite_with_rowid=False,
    )
    op.create_index("list_rows_by_chat", "list_rows", ["chat_id", "listed"])
    op.create_index(
        "list_rows_pending",
        "list_rows",
        ["list_id", "chat_id", "pending"],
        sqlite_where=sa.text("pending IS NOT NULL"),
        postgresql_where=sa.text("pending IS NOT NULL"),
    )
    op.create_table(
        "log",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("tenant_id", TEXT, nullable=False),
        sa.Column("chat_id", TEXT, nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("key", TEXT, nullable=False),
        sa.Column("turn_id", TEXT, nullable=False),
        sa.Column("turn_at", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("call", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="log_pk"),
    )
    op.create_index("log_by_age", "log", ["tenant_id", "turn_at"])
    op.create_index("log_by_call", "log", ["chat_id", "number", "key"], unique=True)
    op.create_index("log_by_chat", "log", ["chat_id", "id"])
    op.create_table(
        "members",
        sa.Column("id", TEXT, autoincrement=False, nullable=False),
        sa.Column("tenant_id", TEXT, nullable=False),
        sa.Column("kind", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("role", TEXT, nullable=False),
        sa.Column("content", sa.Boolean(), nullable=False),
        sa.Column("provider", TEXT),
        sa.PrimaryKeyConstraint("id", name="members_pk"),
    )
    op.create_index("members_by_name", "members", ["tenant_id", "kind", "name"], unique=True)
    op.create_table(
        "memberships",
        sa.Column("person_id", TEXT, autoincrement=False, nullable=False),
        sa.Column("team_id", TEXT, autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("person_id", "team_id", name="memberships_pk"),
    )
    op.create_index("memberships_by_team", "memberships", ["team_id"])
    op.create_table(
        "payloads",
        sa.Column("key_id", TEXT, autoincrement=False, nullable=False),
        sa.Column("id", TEXT, autoincrement=False, nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("sealed", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("key_id", "id", name="payloads_pk"),
    )
    op.create_table(
        "pins",
        sa.Column("chat_id", TEXT, autoincrement=False, nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("fact", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("chat_id", "number", name="pins_pk"),
    )
    op.create_table(
        "requests",
        sa.Column("id", TEXT, autoincrement=False, nullable=False),
        sa.Column("tenant_id", TEXT, nullable=False),
        sa.Column("chat_id", TEXT, nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("turn_id", TEXT, nullable=False),
        sa.Column("turn_at", sa.BigInteger(), nullable=False),
        sa.Column("key", TEXT),
        sa.Column("kind", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("state", TEXT, nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("details", sa.LargeBinary()),
        sa.Column("reply", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("id", name="requests_pk"),
    )
    op.create_index("requests_by_turn", "requests", ["chat_id", "number"])
    op.create_index(
        "requests_open",
        "requests",
        ["tenant_id", "created_at", "id"],
        sqlite_where=sa.text("state = 'open'"),
        postgresql_where=sa.text("state = 'open'"),
    )
    op.create_table(
        "rotations",
        sa.Column("holder_id", TEXT, autoincrement=False, nullable=False),
        sa.Column("old_key_id", TEXT, autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("holder_id", "old_key_id", name="rotations_pk"),
    )
    op.create_table(
        "shares",
        sa.Column("chat_id", TEXT, autoincrement=False, nullable=False),
        sa.Column("grantee_id", TEXT, autoincrement=False, nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("chat_id", "grantee_id", name="shares_pk"),
    )
    op.create_index("shares_by_grantee", "shares", ["grantee_id"])
    op.create_table(
        "subjects",
        sa.Column("id", TEXT, autoincrement=False, nullable=False),
        sa.Column("tenant_id", TEXT, nullable=False),
        sa.Column("tag", sa.LargeBinary(), nullable=False),
        sa.Column("key_id", TEXT, nullable=False),
        sa.Column("records_key_id", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("id", name="subjects_pk"),
    )
    op.create_index("subjects_by_tag", "subjects", ["tenant_id", "tag"], unique=True)
    op.create_table(
        "summaries",
        sa.Column("chat_id", TEXT, autoincrement=False, nullable=False),
        sa.Column("through", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("covers", sa.BigInteger(), nullable=False),
        sa.Column("oldest_at", sa.BigInteger(), nullable=False),
        sa.Column("summary", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("chat_id", "through", name="summaries_pk"),
    )
    op.create_table(
        "tenants",
        sa.Column("id", TEXT, autoincrement=False, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("key_id", TEXT),
        sa.Column("records_key_id", TEXT, nullable=False),
        sa.Column("retention", sa.BigInteger()),
        sa.Column("log_retention", sa.BigInteger()),
        sa.Column("titles", TEXT, nullable=False),
        sa.Column("read_notices", sa.Boolean(), nullable=False),
        sa.Column("reason_readers", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("id", name="tenants_pk"),
    )
    op.create_index("tenants_by_name", "tenants", ["name"], unique=True)
    op.create_table(
        "tokens",
        sa.Column("id", TEXT, autoincrement=False, nullable=False),
        sa.Column("member_id", TEXT, nullable=False),
        sa.Column("label", TEXT, nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("expires_at", sa.BigInteger()),
        sa.Column("hash", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="tokens_pk"),
    )
    op.create_index("tokens_by_hash", "tokens", ["hash"], unique=True)
    op.create_index("tokens_by_member", "tokens", ["member_id"])
    op.create_table(
        "turn_ids",
        sa.Column("tenant_id", TEXT, autoincrement=False, nullable=False),
        sa.Column("id", TEXT, autoincrement=False, nullable=False),
        sa.Column("chat_id", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "id", name="turn_ids_pk"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "turns",
        sa.Column("chat_id", TEXT, autoincrement=False, nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("id", TEXT, nullable=False),
        sa.Column("tenant_id", TEXT, nullable=False),
        sa.Column("agent", TEXT, nullable=False),
        sa.Column("sender_id", TEXT, nullable=False),
        sa.Column("sender", TEXT, nullable=False),
        sa.Column("sender_is_person", sa.Boolean(), nullable=False),
        sa.Column("opens", sa.Boolean(), nullable=False),
        sa.Column("state", TEXT, nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("ended_at", sa.BigInteger()),
        sa.Column("usage", TEXT, nullable=False),
        sa.Column("summary_covers", sa.BigInteger(), nullable=False),
        sa.Column("handed_over_to", TEXT),
        sa.Column("origin", TEXT),
        sa.Column("carried", sa.LargeBinary()),
        sa.Column("error", sa.LargeBinary()),
        sa.Column("message", sa.LargeBinary(), nullable=False),
        sa.Column("answer", sa.LargeBinary()),
        sa.Column("reasoning", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("chat_id", "number", name="turns_pk"),
    )
    op.create_index("turns_by_age", "turns", ["tenant_id", "created_at"])
    op.create_index("turns_by_id", "turns", ["chat_id", "id"])
    op.create_index(
        "turns_by_origin",
        "turns",
        ["origin"],
        sqlite_where=sa.text("origin IS NOT NULL"),
        postgresql_where=sa.text("origin IS NOT NULL"),
    )
    op.create_table(
        "wakeups",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("origin", TEXT, nullable=False),
        sa.Column("topic", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("id", name="wakeups_pk"),
    )
    _make_audit_append_only()


def _make_audit_append_only() -> None:
    refusal = "'The audit log is append-only.'"
    if op.get_bind().dialect.name == "sqlite":
        for change in ("UPDATE", "DELETE"):
            op.execute(
                f"CREATE TRIGGER audit_no_{change} BEFORE {change} ON audit BEGIN SELECT RAISE(ABORT, {refusal}); END"
            )
    else:
        op.execute(
            f"CREATE FUNCTION turnkeep_refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE {refusal}; END$$"
        )
        op.execute(
            "CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit EXECUTE FUNCTION turnkeep_refuse()"
        )
