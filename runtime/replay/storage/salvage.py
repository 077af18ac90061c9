"""Temporary journals, which are read in place of a file that SQLite cannot open as it is.

Rows keep their positions and checksums, so readers check them and meet the gaps as in any other.
"""

import functools
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from eventstore.databases.schema import REVISION, events, snapshot_chunks, snapshots, streams
from eventstore.databases.sqlite import SqliteDatabase
from eventstore.errors import CorruptDatabaseError, JournalError
from eventstore.journal import open_journal
from runtime.replay.storage.sqlite_pages import Pages, Row
from runtime.replay.text.words import named
from runtime.scratch import temporary_folder

_TIDYING = """
-- A snapshot that was lost still shows how far its stream went.
UPDATE streams SET reached = max(
    reached, (SELECT coalesce(max(position), 0) FROM snapshots WHERE stream = name)
);
-- Free pages hold stale snapshots. The one at the start of history stays for its checksum.
DELETE FROM snapshots WHERE EXISTS (
    SELECT 1 FROM streams WHERE name = stream AND (
        position < pruned_through OR position > pruned_through AND size != (
            SELECT coalesce(sum(length(data)), 0) FROM snapshot_chunks AS chunk
            WHERE chunk.stream = snapshots.stream AND chunk.position = snapshots.position
        )
    )
);
"""
_NAMELESS = "SELECT DISTINCT stream FROM events WHERE stream NOT IN (SELECT name FROM streams)"


class TemporaryJournal(SqliteDatabase):
    """A read-only journal in a local folder, under its original's name. Closing it removes it."""

    def __init__(self, original: Path, fill: Callable[[Path], object], failure: str) -> None:
        """`fill` writes the file. `failure` begins the message for a folder that is full."""
        parent = temporary_folder()
        self._folder = tempfile.TemporaryDirectory(prefix="perdure-replay-", dir=parent)
        super().__init__(file := Path(self._folder.name, "journal.db"), read_only=True)
        self.name = str(original)
        try:
            fill(file)
            self.open()
        except BaseException as error:
            self.close()
            if not isinstance(error, OSError | sqlite3.Error):
                raise
            raise JournalError(
                f"{failure} {parent}: {getattr(error, 'strerror', error)}. "
                "Set TMPDIR to a local folder with room for it."
            ) from None

    def close(self) -> None:
        super().close()
        self._folder.cleanup()


class SalvagedJournal(TemporaryJournal):
    """The rows that are left in a file that was cut short."""

    def __init__(self, path: Path, pages: Pages, progress: Callable[[int, int], None]) -> None:
        sizes = f"{path.stat().st_size:,} of its {pages.count * pages.size:,} bytes"
        cut = f"{path} is cut short: it has {sizes}"

        def fill(file: Path) -> None:
            if (nameless := _fill(file, pages, progress)) is None:
                raise CorruptDatabaseError(f"{cut}, which is too little to read. Copy it again.")
            unreadable = f", and {named('stream', nameless)} cannot be read" if nameless else ""
            self.cut = f"{cut}, so any stream may lack its end{unreadable}"

        super().__init__(path, fill, f"{cut}, and what is left could not be gathered in")
        advice = "Copy it again, or keep what is left with `perdure journal copy --salvage`."
        self.loss = CorruptDatabaseError(f"{self.cut}. {advice}")


def _fill(path: Path, pages: Pages, progress: Callable[[int, int], None]) -> list[str] | None:
    """Returns the streams whose own rows are lost, or None if no stream can be read."""
    open_journal(path).close()
    found: list[Row] = []
    has_our_schema, numbers = False, pages.numbers()
    with closing(sqlite3.connect(path)) as database:
        database.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF")
        # No two tables have columns of the same types.
        tables = {_types(database, t): t for t in (events, snapshots, snapshot_chunks, streams)}
        for done, number in enumerate(numbers):
            progress(done, len(numbers))
            for row in pages.rows(number):
                if (table := tables.get(tuple(map(type, row)))) is streams:
                    found.append(row)
                elif table is not None:
                    database.execute(_insert(table), row)
                elif row == (REVISION,):
                    has_our_schema = True
        database.executemany(_insert(streams), sorted(found, key=_age, reverse=True))
        database.commit()
        database.executescript(_TIDYING)
        nameless = [repr(name) for (name,) in database.execute(_NAMELESS)]
    return nameless if found and has_our_schema else None


def _types(database: sqlite3.Connection, table: sa.Table) -> tuple[type, ...]:
    """Of its columns, in the order in which they are stored."""
    names = database.execute("SELECT name FROM pragma_table_info(?)", [table.name])
    return tuple(table.c[name].type.python_type for (name,) in names)


@functools.cache
def _insert(table: sa.Table) -> str:
    return f"INSERT OR IGNORE INTO {table.name} VALUES ({', '.join('?' * len(table.c))})"


def _age(stream: Row) -> Row:
    """A free page may hold an earlier form of a stream's row. These columns only ever grow."""
    values = dict(zip(streams.c.keys(), stream, strict=True))
    return values["epoch"], values["pruned_through"], values["reached"]
