"""Opening a journal to read it, though it may be a copy that is cut short or lacks side files."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from eventstore.databases.base import Database
from eventstore.databases.location import Location
from eventstore.errors import CorruptDatabaseError, JournalError
from eventstore.journal import list_streams, open_journal
from runtime.replay.storage.salvage import SalvagedJournal, TemporaryJournal
from runtime.replay.storage.sqlite_pages import Pages

_WAL_ADVICE = "Copy that too, or run `perdure journal copy` on the original."


def open_to_read(
    location: Location,
    notice: Callable[[str], None],
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Database:
    """For a file that was cut short, this gives its `SalvagedJournal`. `progress` counts pages."""
    if not isinstance(location, Path):
        return open_journal(location, read_only=True)
    # A WAL is read through an index beside it, which any running server would have made.
    wal, index = _beside(location, "-wal"), _beside(location, "-shm")
    if os.path.exists(wal) and not os.path.exists(index) and not os.access(wal.parent, os.W_OK):
        with _pages(location) as pages:
            if pages and pages.is_cut_short():
                return SalvagedJournal(location, pages, progress)
            if pages:
                return _copy_of(location, wal)
    # A server leaves its folder of locks behind, so a file with neither was moved on its own.
    is_alone = not any(os.path.exists(_beside(location, end)) for end in ("-wal", "-locks"))
    with ExitStack() as unless_returned:
        try:
            database = unless_returned.enter_context(open_journal(location, read_only=True))
            if _is_too_small(database, location):
                raise CorruptDatabaseError(f"{location} is cut short. Copy it again.")
        except JournalError as problem:
            unless_returned.close()
            return _explain(location, problem, is_alone, progress)
        with suppress(CorruptDatabaseError):  # Whoever reads it next says so.
            if is_alone and any(stream.owner_key for stream in list_streams(database)):
                notice(
                    f"{location} was copied from a running or crashed server, and has no WAL "
                    "beside it. If the original has a file that ends in -wal, the newest events "
                    f"are there and not here. {_WAL_ADVICE}"
                )
        unless_returned.pop_all()
    return database


def _copy_of(path: Path, wal: Path) -> Database:
    def fill(file: Path) -> None:
        shutil.copyfile(path, file)
        shutil.copyfile(wal, f"{file}-wal")

    failure = f"{path} is in a read-only folder, and could not be copied to"
    return TemporaryJournal(path, fill, failure)


def _explain(
    path: Path, problem: JournalError, is_alone: bool, progress: Callable[[int, int], None]
) -> SalvagedJournal:
    """Raises `problem`, unless the file's pages show a bad copy."""
    # Closing a file drops this process's SQLite locks on it, so a usable one is never opened.
    is_corrupt = isinstance(problem, CorruptDatabaseError)
    with _pages(path) if is_corrupt or is_alone else nullcontext() as pages:
        if pages and is_corrupt and pages.is_cut_short():
            return SalvagedJournal(path, pages, progress)
        if pages and is_alone and pages.count == 1:
            raise JournalError(
                f"{path} is empty. If it is a copy, its events are still in the file beside the "
                f"original that ends in -wal. {_WAL_ADVICE}"
            )
    raise problem


@contextmanager
def _pages(path: Path) -> Iterator[Pages | None]:
    with ExitStack() as files:
        pages, wal = None, _beside(path, "-wal")
        with suppress(OSError, ValueError):
            if path.is_file():
                newer = files.enter_context(wal.open("rb")) if wal.is_file() else None
                pages = Pages(files.enter_context(path.open("rb")), newer)
        yield pages


def _is_too_small(database: Database, path: Path) -> bool:
    """SQLite itself misses a cut within the last page, and any cut if there is a WAL."""
    with database.reading() as connection:

        def ask(pragma: str) -> int:
            return int(connection.exec_driver_sql(f"PRAGMA {pragma}").scalar_one())

        # In this order, since a live journal's pages may be freed meanwhile.
        count, stored = ask("page_count"), bytes_on_disk(path)
        return stored < min(count, ask("page_count")) * ask("page_size")


def bytes_on_disk(path: Path) -> int:
    """Of a SQLite file and its WAL. The WAL comes first, since its pages move to the file."""
    stored = 0
    for part in (_beside(path, "-wal"), path):
        with suppress(OSError):
            stored += part.stat().st_size
    return stored


def _beside(path: Path, ending: str) -> Path:
    return Path(os.path.realpath(path) + ending)
