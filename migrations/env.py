"""Run by Alembic, on a connection whose transaction and lock the caller of `migrate` holds."""

from alembic import context

from eventstore.databases.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
