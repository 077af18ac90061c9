"""Opening a journal, and listing its streams."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from eventstore import journal_pb2 as pb
from eventstore.databases.base import Database
from eventstore.databases.location import Location
from eventstore.databases.schema import streams
from eventstore.databases.sqlite import SqliteDatabase
from eventstore.errors import CorruptDatabaseError, JournalError


class StreamInfo(NamedTuple):
    """A row of the `streams` table."""

    name: str
    role: str
    identity: str  # Random, so that peers can tell this stream from another of the same name.
    epoch: int  # Raised by each takeover. Every commit checks it.
    owner: str  # For people: the host and process id.
    owner_key: int  # Names the lock that shows the owner to be alive. 0 once it has let go.
    database_run: str  # The run of the database server in which that lock was taken.
    lease_ms: int
    renewals: int  # Changes with each renewal: its time. In release 0.1.0 it was a count.
    reached: int  # A position known to be durable, so that rows lost from the end are noticed.
    pruned_through: int

    @property
    def lease(self) -> pb.Lease:
        return pb.Lease(epoch=self.epoch, renewed_at=self.renewals, length_ms=self.lease_ms)


def open_journal(location: Location, *, read_only: bool = False) -> Database:
    """Open a journal. For writing, it is made or upgraded as needed; for reading, never."""
    database = _database_at(location, read_only)
    try:
        database.open()
    except BaseException:
        database.close()
        raise
    return database


def _database_at(location: Location, read_only: bool) -> Database:
    if isinstance(location, Path):
        return SqliteDatabase(location, read_only=read_only)
    try:
        from eventstore.databases.postgres import PostgresDatabase
    except ImportError as error:
        raise JournalError(
            "a Postgres journal needs the psycopg driver. Install Perdure with its `postgres` "
            "extra, or run: pip install 'psycopg[binary]'"
        ) from error
    return PostgresDatabase(location, read_only=read_only)


def list_streams(database: Database) -> list[StreamInfo]:
    with database.reading() as connection:
        return sorted(_checked(database, row) for row in connection.execute(streams.select()))


def find_stream(database: Database, name: str) -> StreamInfo | None:
    with database.reading() as connection:
        row = connection.execute(streams.select().where(streams.c.name == name)).first()
    return None if row is None else _checked(database, row)


def _checked(database: Database, row: Sequence[Any]) -> StreamInfo:
    # Damage can change the type of a SQLite value.
    if list(map(type, row)) != list(StreamInfo.__annotations__.values()):
        raise CorruptDatabaseError(
            f"{database.name} is damaged: the row of stream {row[0]!r} cannot be read. "
            "Restore it from a backup."
        )
    return StreamInfo(*row)
