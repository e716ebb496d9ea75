"""Alembic's entry point. `schema.migrate` supplies the connection, inside its transaction."""

from alembic import context

from turnkeep.store.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
