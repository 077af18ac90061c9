"""Alembic's scripts for the journal's schema, installed as `eventstore.migrations`.

To add one, put the next number in `versions/` and raise `schema.REVISION` to it.
"""
