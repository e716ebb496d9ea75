"""How a turn ended, what it retries, and e-mail addresses as one subject in any letter case."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    # SQLite copies the table, so that the new facts come before its large columns.
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    with op.batch_alter_table("turns", recreate="always" if is_sqlite else "never") as turns:
        for name in ("agent_usage", "finish", "error_code", "retry_of", "retry_chat_id"):
            turns.add_column(sa.Column(name, TEXT), insert_before="carried" if is_sqlite else None)
        turns.add_column(sa.Column("error_detail", sa.LargeBinary()), insert_before="message" if is_sqlite else None)
    retries = sa.text("retry_of IS NOT NULL")
    op.create_index("turns_by_retry", "turns", ["chat_id", "retry_of"], sqlite_where=retries, postgresql_where=retries)
    op.execute("UPDATE turns SET finish = 'complete' WHERE state = 'done'")
    # Format 1 kept an exception's text as the error. It moves as it is, with its sealing context.
    op.execute("UPDATE turns SET error_code = 'agent_error', error_detail = error, error = NULL WHERE state = 'failed'")

    # Names are sealed, and a migration has no key. The first process that opens the database goes through these.
    op.create_table(
        "subjects_to_fold",
        sa.Column("subject_id", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("subject_id", name="subjects_to_fold_pk"),
    )
    op.execute("INSERT INTO subjects_to_fold SELECT id FROM subjects")
