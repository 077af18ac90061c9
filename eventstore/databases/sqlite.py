"""A journal in a SQLite file, in WAL mode with `synchronous=FULL`."""

import errno
import functools
import itertools
import math
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from operator import length_hint
from pathlib import Path
from typing import Any, cast

import sqlalchemy as sa

from eventstore.databases.base import EVENT_COLUMNS, Database, OwnerConnection
from eventstore.databases.file_locks import TURN_TIMEOUT_SECONDS, Presence, Turn
from eventstore.databases.filesystems import network_filesystem
from eventstore.databases.reserve import Reserve
from eventstore.errors import CorruptDatabaseError, DiskFullError, JournalError, OutageError
from eventstore.records import Record

_ROWS_PER_STATEMENT = 100  # 800 variables; old builds of SQLite allow 999.
_PAGE_BYTES = 8192  # Against the default, this halves the cost of a large tensor.
_PAGES_PER_VACUUM = 1024
_WAL_LIMIT_BYTES = 16 << 20  # Twice what SQLite lets gather between checkpoints.
_RESERVE_BYTES = _WAL_LIMIT_BYTES  # Enough to fold the WAL into the file, and so to reuse it.
_RESERVE_FROM_BYTES = 2 << 20  # A smaller journal has nothing worth pruning.
_LARGE_COMMIT_BYTES = 4 << 20
_NO_SPACE_BYTES = 64 << 10


class SqliteDatabase(Database):
    # The driver fails to decode SQLite's own message, when that quotes a damaged schema.
    _driver_errors = (sqlite3.Error, OSError, UnicodeDecodeError)

    def __init__(self, path: Path, *, read_only: bool) -> None:
        self.name = str(path)
        self._path = Path(os.path.realpath(path))
        self._locks = Path(f"{self._path}-locks")
        self._reserve = Reserve(self._locks)
        self._read_only = read_only
        self._turn: Turn | None = None
        self._looking: str | None = None  # The URI options, while connections may only read.
        self._engine = sa.create_engine("sqlite://", creator=self._connect, poolclass=sa.QueuePool)

    def open(self) -> None:
        with self.translating():
            if self._path.is_dir():
                raise JournalError(f"{self.name} is a folder. Name a journal file.")
            # SQLite would wait for ever on a pipe, and takes a file of one byte for an empty one.
            if self._path.exists() and (not self._path.is_file() or self._path.stat().st_size == 1):
                raise self._not_a_database()
            if self._free_bytes() < _NO_SPACE_BYTES:
                self._reserve.release_a_little()  # Even to read, SQLite makes side files.
            self._looking = self._options_to_leave_no_trace()
            self._open_to_read() if self._read_only else self._open_to_write()

    def _open_to_read(self) -> None:
        if not self._path.exists():
            raise JournalError(f"there is no journal at {self.name}. Check the path.")
        self.check_schema()

    def _open_to_write(self) -> None:
        if kind := network_filesystem(self._path):
            raise JournalError(
                f"{self.name} is on a network filesystem ({kind}), where SQLite can lose "
                "commits. Put the journal on a local disk, or use Postgres."
            )
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            os.close(os.open(self._path, os.O_CREAT | os.O_EXCL, 0o600))
        # Look before setting anything, so that someone else's file stays as it is.
        with self.reading() as connection:
            self._find_revision(connection)
        self._looking = None
        self._engine.dispose()
        self._turn = Turn(self._locks, self.name)
        with self.turn, self.reading() as connection:
            if connection.exec_driver_sql("PRAGMA journal_mode").scalar() != "wal":
                connection.exec_driver_sql(f"PRAGMA page_size={_PAGE_BYTES}")  # These come first.
                connection.exec_driver_sql("PRAGMA auto_vacuum=INCREMENTAL")
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        self.upgrade_schema()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?{self._looking or 'mode=rw'}",
            uri=True,
            timeout=TURN_TIMEOUT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            connection.execute(f"PRAGMA query_only={self._looking is not None}")
            connection.execute("PRAGMA synchronous=FULL")
            connection.execute("PRAGMA fullfsync=ON")  # On macOS, fsync alone is not durable.
            # Some builds overwrite what is deleted, and so send all of it through the WAL.
            connection.execute("PRAGMA secure_delete=OFF")
            connection.execute(f"PRAGMA journal_size_limit={_WAL_LIMIT_BYTES}")
        except BaseException:
            connection.close()
            raise
        return connection

    def _options_to_leave_no_trace(self) -> str:
        if Path(f"{self._path}-wal").exists():
            return "mode=ro"  # Any other would fold the WAL into the file as it closed.
        if self._path.exists() and not os.access(self._path.parent, os.W_OK):
            # No side file can be made. This mode ignores a WAL, so it is only safe without one.
            return "mode=ro&immutable=1"
        return "mode=rw"  # Unlike a read-only connection, it removes the side files that it makes.

    def _not_a_database(self) -> JournalError:
        return JournalError(
            f"{self.name} is not a Perdure journal, nor any SQLite database. "
            "It was left as it is. Check the path."
        )

    @property
    def turn(self) -> Turn:
        if self._turn is None:
            raise JournalError(f"{self.name} is not open for writing.")
        return self._turn

    def close(self) -> None:
        super().close()
        if self._turn is not None:
            self._turn.close()
            self._turn = None

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        with self.reading() as connection, self.turn, connection.begin():
            # A plain BEGIN would fail at its first write, if another commit came since its read.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def read_events(self, stream: str, after: int, through: int, max_bytes: int) -> list[Any]:
        rows = []
        with self.reading() as connection:
            cursor = _driver(connection).execute(
                f"SELECT {EVENT_COLUMNS} FROM events "
                "WHERE stream = ? AND position > ? AND position <= ? ORDER BY position",
                (stream, after, through),
            )
            try:
                for row in cursor:
                    rows.append(row)
                    max_bytes -= length_hint(row[-2])  # Not `len`: damage can change its type.
                    if max_bytes <= 0:
                        break
            finally:
                cursor.close()
        return rows

    def connect_owner(self, key: int) -> OwnerConnection:
        with self.translating():
            return _Owner(self, self._connect(), Presence(self._locks, key))

    def owner_has_died(self, key: int, database_run: str) -> bool:
        with self.translating():
            return Presence(self._locks, key).is_abandoned()

    def reclaim_space(self, spare_bytes: int = 0) -> None:
        with self.reading() as connection:
            free = connection.exec_driver_sql("PRAGMA freelist_count").scalar_one()
            left, step = free - spare_bytes // _PAGE_BYTES, _PAGES_PER_VACUUM
            while left > 0:  # In short turns, so that commits go on meanwhile.
                try:
                    self._vacuum(connection, min(left, step))
                    left -= step
                except DiskFullError:
                    if step == 1:
                        raise
                    step //= 2  # The pages that it moves go through the WAL.
                time.sleep(0.003)  # The lock is not fair, and other processes poll for it.

    def _vacuum(self, connection: sa.Connection, pages: int) -> None:
        with self.translating(), self.turn:
            # `execute` would free one page and stop.
            _driver(connection).executescript(f"PRAGMA incremental_vacuum({pages})")
            self._checkpoint(connection, "PASSIVE")  # Only then does the file shrink.

    def has_room(self, size: int) -> bool:
        if (free := self._free_bytes()) >= size:
            return True
        with self.reading() as connection:
            pages: int = connection.exec_driver_sql("PRAGMA freelist_count").scalar_one()
        return free + pages * _PAGE_BYTES >= size

    def keep_reserve(self) -> None:
        with self.translating():
            if (size := self._path.stat().st_size) >= _RESERVE_FROM_BYTES:
                self._reserve.fill(min(size, _RESERVE_BYTES))

    @contextmanager
    def using_reserve(self) -> Iterator[None]:
        try:
            with self.reading() as connection, self.turn:
                self._reserve.release()  # In our turn, so that no other commit takes the room.
                self._checkpoint(connection, "TRUNCATE")
            yield
            with self.reading() as connection, self.turn:
                self._checkpoint(connection, "TRUNCATE")
        finally:
            self.keep_reserve()

    def _checkpoint(self, connection: sa.Connection, mode: str) -> None:
        # If the file cannot grow to take in the WAL, deleting rows may yet put that right.
        with suppress(DiskFullError), self.translating():
            connection.exec_driver_sql(f"PRAGMA wal_checkpoint({mode})").all()

    def _free_bytes(self) -> float:
        with suppress(OSError):
            if (usage := shutil.disk_usage(self._path.parent)).total:  # Not all filesystems count.
                return usage.free
        return math.inf

    def translate(self, error: BaseException) -> JournalError:
        code = (getattr(error, "sqlite_errorcode", None) or 0) & 0xFF
        if self._is_out_of_space(error, code):
            return DiskFullError(self.name)
        if isinstance(error, OSError):
            return JournalError(
                f"cannot use {self.name}: {error.strerror} ({error.filename or self._locks}). "
                "Check the path and its permissions."
            )
        match code:
            case sqlite3.SQLITE_NOTADB:
                return self._not_a_database()
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED | sqlite3.SQLITE_PROTOCOL:
                return OutageError(f"another program keeps {self.name} locked. Close it.")
            case sqlite3.SQLITE_IOERR:
                return OutageError(f"the disk that holds {self.name} failed: {error}.")
            case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
                return JournalError(
                    f"cannot open {self.name}: {error}. SQLite needs access to the file, and to "
                    "write in its folder."
                )
            # No code means that the driver could not decode a text column.
            case sqlite3.SQLITE_CORRUPT | 0:
                return CorruptDatabaseError(
                    f"{self.name} is damaged: SQLite cannot read it. Restore it from a backup."
                )
        return JournalError(f"cannot use {self.name}: {error}.")

    def _is_out_of_space(self, error: BaseException, code: int) -> bool:
        if isinstance(error, OSError):
            return error.errno in (errno.ENOSPC, errno.EDQUOT)
        if code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN) and not self._read_only:
            # SQLite reports a side file that it cannot make or grow as one of these.
            return self._free_bytes() < _NO_SPACE_BYTES
        return code == sqlite3.SQLITE_FULL

    def _list_tables(self, connection: sa.Connection) -> list[str]:
        inspector = sa.inspect(connection)
        return [*inspector.get_table_names(), *inspector.get_view_names()]

    def _exclude_other_upgrades(self, connection: sa.Connection) -> None:
        """Every write transaction already does."""


def _driver(connection: sa.Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.driver_connection)


@functools.cache
def _insert(rows: int) -> str:
    # One statement for many rows: `executemany` would give up the GIL at each, and then wait
    # for a busy event loop to hand it back. No join, for which SQLite would build a table.
    values = ",".join([f"({','.join('?' * len(Record._fields))})"] * rows)
    return (
        f"INSERT INTO events (stream, {EVENT_COLUMNS}) SELECT ?, * FROM (VALUES {values}) "
        "WHERE (SELECT epoch FROM streams WHERE name = ?1) = ?"
    )


class _Owner(OwnerConnection):
    def __init__(
        self, database: SqliteDatabase, connection: sqlite3.Connection, presence: Presence
    ) -> None:
        self._database = database
        self._connection = connection
        self._presence = presence

    def append(self, stream: str, epoch: int, records: Sequence[Record]) -> bool:
        # One that fitted the WAL but not the file would stay there, beyond the reserve's help.
        size = sum([len(record.payload) for record in records])
        if size > _LARGE_COMMIT_BYTES and not self._database.has_room(2 * size):
            raise DiskFullError(self._database.name)
        try:
            with self._database.turn:
                if len(records) <= _ROWS_PER_STATEMENT:
                    return self._insert(stream, epoch, records)
                with self._connection:
                    self._connection.execute("BEGIN IMMEDIATE")
                    return all(
                        self._insert(stream, epoch, records[start : start + _ROWS_PER_STATEMENT])
                        for start in range(0, len(records), _ROWS_PER_STATEMENT)
                    )
        except (sqlite3.Error, OSError) as error:
            raise self._database.translate(error) from None

    def _insert(self, stream: str, epoch: int, records: Sequence[Record]) -> bool:
        values = (stream, *itertools.chain.from_iterable(records), epoch)
        return self._connection.execute(_insert(len(records)), values).rowcount > 0

    def tidy(self) -> None:
        with suppress(sqlite3.Error, OSError, JournalError), self._database.turn:
            self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def confirm(self, stream: str, record: Record) -> bool:
        # SQLite shows a commit only once it is synced.
        query = "SELECT checksum FROM events WHERE stream = ? AND position = ?"
        with self._database.translating():
            rows = self._connection.execute(query, (stream, record.position)).fetchall()
        return rows == [(record.checksum,)]

    def show_presence(self) -> str:
        with self._database.translating():
            self._presence.hold()
        return ""

    def close(self) -> None:
        self._connection.close()
        self._presence.release()
