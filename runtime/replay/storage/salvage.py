"""What is left of a SQLite journal that was cut short, as a temporary journal of its own.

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
from eventstore.errors import CorruptDatabaseError, JournalError
from eventstore.journal import open_journal
from runtime.replay.storage.sqlite_pages import Pages, Row
from runtime.replay.storage.temporary import TemporaryJournal
from runtime.replay.text.words import named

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


class SalvagedJournal(TemporaryJournal):
    def __init__(self, path: Path, pages: Pages, progress: Callable[[int, int], None]) -> None:
        super().__init__(path)
        cut = (
            f"{path} is cut short: it has {path.stat().st_size:,} of its "
            f"{pages.count * pages.size:,} bytes"
        )
        try:
            open_journal(self.file).close()
            nameless = _fill(self.file, pages, progress)
            if nameless is None:
                raise CorruptDatabaseError(f"{cut}, which is too little to read. Copy it again.")
            self.open()
        except sqlite3.Error as error:
            self.close()
            raise JournalError(
                f"{cut}, and what is left could not be gathered in {tempfile.gettempdir()}: "
                f"{error}. Set TMPDIR to a folder with room for it."
            ) from None
        except BaseException:
            self.close()
            raise
        unreadable = f", and {named('stream', nameless)} cannot be read" if nameless else ""
        self.cut = f"{cut}, so any stream may lack its end{unreadable}"
        self.loss = CorruptDatabaseError(
            f"{self.cut}. Copy it again, or keep what is left with "
            "`perdure journal copy --salvage`."
        )


def _fill(path: Path, pages: Pages, progress: Callable[[int, int], None]) -> list[str] | None:
    """Returns the streams whose own rows are lost, or None if no stream can be read."""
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
