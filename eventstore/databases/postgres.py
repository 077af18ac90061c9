"""A journal in a Postgres database, with `synchronous_commit` on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import psycopg
import sqlalchemy as sa
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict

from eventstore.databases.base import EVENT_COLUMNS, Database, OwnerConnection
from eventstore.databases.location import PostgresUrl
from eventstore.errors import CorruptDatabaseError, DiskFullError, JournalError, OutageError
from eventstore.records import Record

_UPGRADE_LOCK = int.from_bytes(b"perdure")

# So that a database which vanishes without a word is noticed. The URL can override each.
_CONNECTION_DEFAULTS = {
    "application_name": "perdure",
    "client_encoding": "UTF8",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}

# The time-outs keep a client frozen inside a transaction from blocking a takeover.
_SESSION_SETTINGS = """
    SELECT set_config('idle_in_transaction_session_timeout', '10s', false),
           set_config('lock_timeout', '20s', false),
           CASE WHEN current_setting('synchronous_commit') IN ('off', 'local')
                THEN set_config('synchronous_commit', 'on', false) END
"""

# FOR SHARE makes a takeover wait for this commit, so that the new owner is sure to see it.
_APPEND = f"""
    WITH owned AS (SELECT name FROM streams WHERE name = %s AND epoch = %s FOR SHARE)
    INSERT INTO events (stream, {EVENT_COLUMNS}) SELECT name, batch.* FROM owned, {{}} AS batch
"""
_TYPES = ["int8", "int8", "int8", "text", "text", "text", "bytea", "int8"]
_APPEND_ONE = _APPEND.format(f"(VALUES ({', '.join(f'%b::{kind}' for kind in _TYPES)}))")
_APPEND_MANY = _APPEND.format(f"unnest({', '.join(f'%b::{kind}[]' for kind in _TYPES)})")

_DATABASE_RUN = "extract(epoch FROM pg_postmaster_start_time())::text"


class PostgresDatabase(Database):
    _driver_errors = (psycopg.Error, OSError)

    def __init__(self, url: PostgresUrl, *, read_only: bool) -> None:
        self.name = str(url)
        self._url = url
        self._read_only = read_only
        try:
            self._options: dict[str, Any] = _CONNECTION_DEFAULTS | conninfo_to_dict(url.secret)
        except (psycopg.Error, UnicodeError):
            # The driver's own message quotes the URL.
            raise url.malformed() from None
        self._engine = sa.create_engine(
            "postgresql+psycopg://",
            creator=self.connect,
            isolation_level="AUTOCOMMIT",
            pool_pre_ping=True,
            pool_size=2,  # The writer's and the snapshotter's.
            use_native_hstore=False,
        )

    def open(self) -> None:
        self.check_schema() if self._read_only else self.upgrade_schema()

    def connect(self) -> psycopg.Connection[Any]:
        try:
            connection = psycopg.connect(autocommit=True, **self._options)
        except UnicodeError:  # The resolver's word for an impossible host name.
            raise self._url.malformed() from None
        try:
            connection.execute(_SESSION_SETTINGS)
            if self._read_only:
                connection.execute("SET default_transaction_read_only = on")
        except BaseException:
            connection.close()
            raise
        return connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        with self.reading() as connection:
            connection.execution_options(isolation_level="READ COMMITTED")
            with connection.begin():
                yield connection

    def update(self, statement: sa.Update) -> int:
        # With no transaction around it, a client that freezes meanwhile is left holding no lock.
        with self.reading() as connection:
            return connection.execute(statement).rowcount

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
    def _reading_directly(self) -> Iterator[psycopg.Connection[Any]]:
        with self.reading() as connection:
            driver = cast(psycopg.Connection[Any], connection.connection.driver_connection)
            try:
                yield driver
            finally:
                if driver.closed:  # The pool has not seen that, and would log a failed rollback.
                    connection.invalidate()

    def connect_owner(self, key: int) -> OwnerConnection:
        return _Owner(self, key)

    def owner_has_died(self, key: int, database_run: str) -> bool:
        # A restart of the database frees every lock, those of live owners too.
        query = f"SELECT {_DATABASE_RUN} = :run AND pg_try_advisory_xact_lock(:key)"
        with self.reading() as connection:
            return bool(connection.scalar(sa.text(query), {"run": database_run, "key": key}))

    def reclaim_space(self) -> None:
        with self.reading() as connection:
            connection.exec_driver_sql("VACUUM (SKIP_LOCKED) events, snapshot_chunks")

    def translate(self, error: BaseException) -> JournalError:
        reason = self._url.redact(str(error).strip().partition("\n")[0])
        reason = " ".join(reason.split()).removeprefix("connection failed: ").rstrip(".")
        match error:
            case errors.DiskFull():
                return DiskFullError(self.name)
            case errors.DataCorrupted() | errors.IndexCorrupted():
                return CorruptDatabaseError(
                    f"{self.name} is damaged: {reason}. Restore it from a backup."
                )
            # A duplicate position is our own earlier try, which landed after we looked for it.
            case (
                psycopg.OperationalError()
                | psycopg.InterfaceError()
                | errors.IdleInTransactionSessionTimeout()
                | errors.ReadOnlySqlTransaction()
                | errors.UniqueViolation()
                | OSError()
            ):
                return OutageError(
                    f"cannot reach {self.name}: {reason}. "
                    "Check the URL, and that the database is up."
                )
        return JournalError(f"cannot use {self.name}: {reason}.")

    def _exclude_other_upgrades(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_UPGRADE_LOCK})")


class _Owner(OwnerConnection):
    def __init__(self, database: PostgresDatabase, key: int) -> None:
        self._database = database
        self._key = key
        self._cursor: psycopg.Cursor[Any] | None = None
        self._last_commit: tuple[str, int] | None = None  # A stream and a position.

    def append(self, stream: str, epoch: int, records: Sequence[Record]) -> bool:
        if len(records) == 1:
            cursor = self._execute(_APPEND_ONE, (stream, epoch, *records[0]))
        else:
            columns = map(list, zip(*records, strict=True))
            cursor = self._execute(_APPEND_MANY, (stream, epoch, *columns))
        if committed := cursor.rowcount > 0:
            self._last_commit = stream, records[-1].position
        return committed

    def show_presence(self) -> str:
        return str(self._execute(f"SELECT {_DATABASE_RUN}", ()).fetchall()[0][0])

    def close(self) -> None:
        if self._cursor is not None:
            self._cursor.connection.close()
            self._cursor = None

    def _execute(self, statement: str, values: Sequence[object]) -> psycopg.Cursor[Any]:
        try:
            if self._cursor is None:
                self._cursor = self._connect()
            return self._cursor.execute(statement, values)
        except psycopg.Error as error:
            if self._cursor is not None and self._cursor.connection.closed:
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
