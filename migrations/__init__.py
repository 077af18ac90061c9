"""Alembic's scripts for the journal's schema, installed as `eventstore.migrations`.

To add one, put the next number in `versions/` and raise `eventstore.schema.REVISION` to it.
"""
