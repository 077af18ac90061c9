"""Run by Alembic, on a connection whose transaction and lock `eventstore.upgrade` holds."""

from alembic import context

from eventstore.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
