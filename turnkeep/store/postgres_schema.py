"""turnkeep's own schema on PostgreSQL, which keeps its tables apart from an app's and out of an exposed `public`."""

from sqlalchemy import Connection, text

from turnkeep.core.refusals import Misconfigured

SCHEMA = "turnkeep"
IN_OWN_SCHEMA = {None: SCHEMA}
"""Every statement names the schema. A pooler would not keep a `search_path` from one statement to the next."""

_FORMAT_1_TABLES = (
    *("audit", "catalogs", "chats", "chunks", "commands", "erasures", "follow_ups", "holds", "identities", "inbox"),
    *("journal", "keys", "list_rows", "log", "members", "memberships", "payloads", "pins", "requests", "rotations"),
    *("shares", "subjects", "summaries", "tenants", "tokens", "turn_ids", "turns", "wakeups"),
)
_SCHEMA_OF = text("SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = to_regclass(:name)")


def enter(connection: Connection, version_table: str) -> None:
    """Make the schema the place of this transaction's unqualified names, and move format 1's tables there."""
    former = connection.scalar(_SCHEMA_OF, {"name": version_table})  # wherever the URL's search path led
    # Asked first, since even CREATE SCHEMA IF NOT EXISTS takes the right to create one.
    if connection.scalar(text("SELECT to_regnamespace(:name)"), {"name": SCHEMA}) is None:
        if not connection.scalar(text("SELECT has_database_privilege(current_database(), 'CREATE')")):
            raise Misconfigured(
                f"The database's user may not create the schema {SCHEMA}. "
                f"Have an administrator run: CREATE SCHEMA {SCHEMA} AUTHORIZATION that_user"
            )
        connection.exec_driver_sql(f"CREATE SCHEMA {SCHEMA}")
    if former not in (None, SCHEMA):
        if connection.scalar(_SCHEMA_OF, {"name": f"{SCHEMA}.{version_table}"}):
            raise Misconfigured(
                f"The schemas {former} and {SCHEMA} both hold a deployment of turnkeep, and a database has room for "
                "one. Move one of them to a database of its own."
            )
        moves = [f"ALTER TABLE {former}.{table}" for table in (*_FORMAT_1_TABLES, version_table)]
        for move in (*moves, f"ALTER FUNCTION {former}.turnkeep_refuse()"):
            connection.exec_driver_sql(f"{move} SET SCHEMA {SCHEMA}", execution_options={"no_parameters": True})
    connection.exec_driver_sql(f"SET LOCAL search_path = {SCHEMA}")
