"""Streams, events and snapshots."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    op.create_table(
        "streams",
        *_required(sa.Text, "name", "role", "identity"),
        *_required(sa.BigInteger, "epoch"),
        *_required(sa.Text, "owner"),
        *_required(sa.BigInteger, "owner_key"),
        *_required(sa.Text, "database_run"),
        *_required(sa.BigInteger, "lease_ms", "renewals", "reached", "pruned_through"),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "events",
        *_required(sa.Text, "stream"),
        *_required(sa.BigInteger, "position", "epoch", "time"),
        *_required(sa.Text, "kind", "subjects", "cause"),
        *_required(sa.BigInteger, "checksum"),
        # Last, so that SQLite reads the other columns without walking a large value's pages.
        *_required(sa.LargeBinary, "payload"),
        sa.PrimaryKeyConstraint("stream", "position"),
    )
    op.create_table(
        "snapshots",
        *_required(sa.Text, "stream"),
        *_required(sa.BigInteger, "position", "event_checksum", "history_bytes"),
        *_required(sa.BigInteger, "size", "checksum"),
        sa.PrimaryKeyConstraint("stream", "position"),
    )
    op.create_table(
        "snapshot_chunks",
        *_required(sa.Text, "stream"),
        *_required(sa.BigInteger, "position"),
        *_required(sa.Integer, "number"),
        *_required(sa.BigInteger, "checksum"),
        *_required(sa.LargeBinary, "data"),
        sa.PrimaryKeyConstraint("stream", "position", "number"),
    )
    if op.get_bind().dialect.name == "postgresql":
        # Large values are mostly tensors, and trying to compress them only slows the commit.
        op.execute("ALTER TABLE events ALTER COLUMN payload SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE snapshot_chunks ALTER COLUMN data SET STORAGE EXTERNAL")
