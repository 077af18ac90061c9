"""A journal in a Postgres database, with `synchronous_commit` on."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import psycopg
import sqlalchemy as sa
from psycopg import errors

from eventstore.databases.base import EVENT_COLUMNS, Database, OwnerConnection
from eventstore.databases.location import PostgresUrl
from eventstore.databases.postgres_session import Recipe, Session
from eventstore.databases.schema import VERSION_TABLE
from eventstore.errors import CorruptDatabaseError, DiskFullError, JournalError, OutageError
from eventstore.records import Record

_UPGRADE_LOCK = int.from_bytes(b"perdure")

# FOR SHARE makes a takeover wait for this commit, so that the new owner is sure to see it.
_APPEND = f"""
    WITH owned AS (SELECT name FROM streams WHERE name = %s AND epoch = %s FOR SHARE)
    INSERT INTO events (stream, {EVENT_COLUMNS}) SELECT name, batch.* FROM owned, {{}} AS batch
"""
_TYPES = ["int8", "int8", "int8", "text", "text", "text", "bytea", "int8"]
_APPEND_ONE = _APPEND.format(f"(VALUES ({', '.join(f'%b::{kind}' for kind in _TYPES)}))")
_APPEND_MANY = _APPEND.format(f"unnest({', '.join(f'%b::{kind}[]' for kind in _TYPES)})")

# The log is replicated in order, so a replica that confirms this has all that it could see.
_CONFIRM = """
    UPDATE streams SET reached = greatest(reached, position) FROM events
    WHERE name = %s AND streams.epoch = %s AND stream = name AND position = %s AND checksum = %s
"""

# When one backend crashes the postmaster stays, ends every session and resets the statistics.
_STARTED = "extract(epoch FROM pg_postmaster_start_time())::text"
_DATABASE_RUN = (
    f"concat({_STARTED}, ' ', extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time()))"
)
# NULL while the lock is held. An owner of release 0.1 wrote only when the server started.
_IS_SAME_RUN = f"""
    SELECT CASE WHEN pg_try_advisory_xact_lock(:key) THEN :run IN ({_STARTED}, {_DATABASE_RUN}) END
"""

# A journal anywhere on the search path, and all else in the schema where a new one would go.
_TABLES = f"""
    SELECT relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND pg_table_is_visible(pg_class.oid)
      AND (nspname = current_schema() OR relname = '{VERSION_TABLE}')
      AND NOT EXISTS (  -- It belongs to an extension.
        SELECT FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND objid = pg_class.oid AND deptype = 'e')
"""


class PostgresDatabase(Database):
    _driver_errors = (psycopg.Error, OSError)

    def __init__(self, url: PostgresUrl, *, read_only: bool) -> None:
        self.name = str(url)
        self._recipe = Recipe(url, read_only=read_only)
        self.options = self._recipe.options  # As given. A connection shows only some of them.
        self._lost_sessions = 0
        self._seen_alive: dict[int, int] = {}  # `_lost_sessions` as it then was, by owner's key.
        self._engine = sa.create_engine(
            "postgresql+psycopg://",
            creator=self.connect,
            isolation_level="AUTOCOMMIT",
            pool_size=2,  # The writer's and the snapshotter's.
            use_native_hstore=False,
        )
        sa.event.listen(self._engine, "checkout", _replace_if_unusable)
        sa.event.listen(self._engine, "invalidate", self._count_lost_session)

    def open(self) -> None:
        self.check_schema() if self._recipe.read_only else self.upgrade_schema()

    def connect(self) -> Session:
        return Session.open(self._recipe)

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        with self.reading() as connection:
            connection.execution_options(isolation_level="READ COMMITTED")
            with connection.begin():
                yield connection
            _session(connection).check_confirmed()

    def update(self, statement: sa.Update) -> int:
        # With no transaction around it, a client that freezes meanwhile is left holding no lock.
        with self.reading() as connection:
            changed = connection.execute(statement).rowcount
            _session(connection).check_confirmed()
            return changed

    def read_events(self, stream: str, after: int, through: int, max_bytes: int) -> list[Any]:
        wanted = "FROM events WHERE stream = %s AND position > %s AND position <= %s"
        with self._reading_directly() as driver:
            # A result arrives whole, so ask for its size first. That reads no large value.
            while through > after + 1:
                query = f"SELECT coalesce(sum(length(payload)), 0) {wanted}"
                ((size,),) = driver.execute(query, (stream, after, through))
                if size <= max_bytes:
                    break
                rows = through - after
                through = after + max(1, min(rows // 2, rows * max_bytes // size))
            query = f"SELECT {EVENT_COLUMNS} {wanted} ORDER BY position"
            return driver.execute(query, (stream, after, through), binary=True).fetchall()

    @contextmanager
    def _reading_directly(self) -> Iterator[Session]:
        with self.reading() as connection:
            driver = _session(connection)
            try:
                yield driver
            finally:
                if driver.closed:  # The pool has not seen that, and would log a failed rollback.
                    connection.invalidate()

    def connect_owner(self, key: int) -> OwnerConnection:
        return _Owner(self, key)

    def owner_has_died(self, key: int, database_run: str) -> bool:
        # A restart of the database frees every lock, those of live owners too. So does that of
        # a pooler or a proxy, of which the only sign is that our own session ended as well.
        with self.reading() as connection:
            same_run = connection.scalar(sa.text(_IS_SAME_RUN), {"run": database_run, "key": key})
        if same_run is None:
            self._seen_alive[key] = self._lost_sessions
        return bool(same_run) and self._seen_alive.get(key) in (None, self._lost_sessions)

    def reclaim_space(self, spare_bytes: int = 0) -> None:
        with self.reading() as connection:
            connection.exec_driver_sql("VACUUM (SKIP_LOCKED) events, snapshot_chunks")

    def translate(self, error: BaseException) -> JournalError:
        reason = self._recipe.url.redact(str(error).strip().partition("\n")[0])
        reason = " ".join(reason.split()).removeprefix("connection failed: ").rstrip(".")
        match error:
            case errors.DiskFull():
                return DiskFullError(self.name)
            case errors.DataCorrupted() | errors.IndexCorrupted():
                return CorruptDatabaseError(
                    f"{self.name} is damaged: {reason}. Restore it from a backup."
                )
            case errors.InvalidSchemaName():
                return JournalError(
                    f"cannot use {self.name}: no schema on its search path exists and is open to "
                    "this user. Make one with CREATE SCHEMA."
                )
            # A duplicate position is our own earlier try, which landed after we looked for it.
            case (
                psycopg.OperationalError()
                | psycopg.InterfaceError()
                | errors.IdleInTransactionSessionTimeout()
                | psycopg.Error(sqlstate="25P04")  # Transaction time-out: new to the driver too.
                | errors.ReadOnlySqlTransaction()
                | errors.UniqueViolation()
                | OSError()
            ):
                return OutageError(
                    f"cannot reach {self.name}: {reason}. "
                    "Check the URL, and that the database is up."
                )
        return JournalError(f"cannot use {self.name}: {reason}.")

    def _list_tables(self, connection: sa.Connection) -> list[str]:
        return list(connection.exec_driver_sql(_TABLES).scalars())

    def _exclude_other_upgrades(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_UPGRADE_LOCK})")

    def _count_lost_session(self, *details: object) -> None:
        self._lost_sessions += 1


def _session(connection: sa.Connection) -> Session:
    return cast(Session, connection.connection.driver_connection)


def _session_of(cursor: psycopg.Cursor[Any]) -> Session:
    return cast(Session, cursor.connection)


def _replace_if_unusable(session: Session, entry: sa.pool.ConnectionPoolEntry, _: object) -> None:
    if entry.info.get("was_used") and not session.is_usable():
        raise sa.exc.InvalidatePoolError
    entry.info["was_used"] = True


class _Owner(OwnerConnection):
    def __init__(self, database: PostgresDatabase, key: int) -> None:
        self._database = database
        self._key = key
        self._cursor: psycopg.Cursor[Any] | None = None
        self._last_commit: tuple[str, int] | None = None  # A stream and a position.

    def append(self, stream: str, epoch: int, records: Sequence[Record]) -> bool:
        if len(records) == 1:
            return self._commit(_APPEND_ONE, stream, epoch, records[0], records[0].position)
        columns = map(list, zip(*records, strict=True))
        return self._commit(_APPEND_MANY, stream, epoch, columns, records[-1].position)

    def confirm(self, stream: str, record: Record) -> bool:
        values = record.position, record.checksum
        return self._commit(_CONFIRM, stream, record.epoch, values, record.position)

    def show_presence(self) -> str:
        if self._cursor is not None and not _session_of(self._cursor).is_usable():
            self.close()
        return str(self._execute(f"SELECT {_DATABASE_RUN}", ()).fetchall()[0][0])

    def close(self) -> None:
        if self._cursor is not None:
            self._cursor.connection.close()
            self._cursor = None

    def _commit(
        self, statement: str, stream: str, epoch: int, values: Iterable[object], position: int
    ) -> bool:
        cursor = self._execute(statement, (stream, epoch, *values))
        _session_of(cursor).check_confirmed()
        if committed := cursor.rowcount > 0:
            self._last_commit = stream, position
        return committed

    def _execute(self, statement: str, values: Sequence[object]) -> psycopg.Cursor[Any]:
        try:
            if self._cursor is None:
                self._cursor = self._connect()
            return self._cursor.execute(statement, values)
        except psycopg.Error as error:
            is_demoted = isinstance(error, errors.ReadOnlySqlTransaction)
            if self._cursor is not None and (is_demoted or self._cursor.connection.closed):
                self.close()
            raise self._database.translate(error) from None

    def _connect(self) -> psycopg.Cursor[Any]:
        cursor = self._database.connect().cursor()
        try:
            # Shared, because the server may not yet have dropped our previous connection.
            cursor.execute("SELECT pg_advisory_lock_shared(%s)", (self._key,))
            if self._last_commit is not None:
                self._check_not_rewound(cursor, *self._last_commit)
        except BaseException:
            cursor.connection.close()
            raise
        return cursor

    def _check_not_rewound(self, cursor: psycopg.Cursor[Any], stream: str, position: int) -> None:
        """Going on from a lost commit would leave a gap, and nothing past it could be replayed."""
        query = "SELECT 1 FROM events WHERE stream = %s AND position >= %s LIMIT 1"
        if cursor.execute(query, (stream, position)).fetchone() is None:
            raise JournalError(
                f"{self._database.name} came back without position {position} of stream "
                f"{stream!r}, which it had committed. It was restored from a backup, or failed "
                "over to a replica that lagged. Start this server again to go on from what is left."
            )
