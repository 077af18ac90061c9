"""Places to measure in. Each is made for one run and removed after it."""

import secrets
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar
from urllib.parse import quote

from eventstore.databases.location import Location, PostgresUrl
from runtime.errors import ConfigError
from runtime.processes import ServerProcess, journal_setting
from runtime.scratch import temporary_folder

from ..scratch_postgres import INSTALL_HINT, ScratchPostgres, find_binaries
from .results import Result, progress

T = TypeVar("T")


class Storage(NamedTuple):
    database: str
    journal: str  # As `--journal` takes it, so it may hold a password.
    peer_settings: dict[str, str]


def on_each_storage(
    location: Location | None, measure: Callable[[Storage, T], Iterable[Result]], size: T
) -> list[Result]:
    """Measure on the storage that the user named, or else on each kind that this machine has."""

    def on(place: AbstractContextManager[Storage]) -> list[Result]:
        with place as storage:
            return [replace(each, setting=storage.database) for each in measure(storage, size)]

    if isinstance(location, PostgresUrl):
        return on(_postgres(location))
    if location is not None:
        return on(_sqlite(location if location.is_dir() else location.parent))
    results = on(_sqlite(None))
    if find_binaries() is None:
        progress(f"{INSTALL_HINT}. Leaving Postgres out")
        return results
    with ScratchPostgres() as server:
        return results + on(_postgres(PostgresUrl(server.url())))


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    place = parent or temporary_folder()
    try:
        temporary = tempfile.TemporaryDirectory(prefix="perdure-bench-", dir=place)
    except OSError as error:
        raise ConfigError(
            f"cannot make a folder in {place}: {error.strerror}. "
            f"Give {'--journal a path in' if parent else 'TMPDIR'} a folder that you can write to."
        ) from None
    with temporary as folder:
        yield Path(folder)


def start_server(journal: Path, role: str, *options: str) -> ServerProcess:
    """Its log goes beside the journal."""
    log = journal.with_suffix(f".{role}.log")
    return ServerProcess([role, *options], env=journal_setting(journal), log=log).start()


@contextmanager
def _sqlite(parent: Path | None) -> Iterator[Storage]:
    with scratch_folder(parent) as folder:
        peer = {
            "PERSISTENCE_MODULE": "eventsourcing.sqlite",
            "SQLITE_DBNAME": f"{folder}/peer.db",
            "SQLITE_LOCK_TIMEOUT": "60",
        }
        yield Storage("SQLite", f"sqlite:///{folder}/journal.db", peer)


@contextmanager
def _postgres(url: PostgresUrl) -> Iterator[Storage]:
    from eventstore.databases.postgres import PostgresDatabase

    ours, theirs = (f"perdure_bench_{secrets.token_hex(4)}" for _ in range(2))
    with ExitStack() as stack:
        database = stack.enter_context(PostgresDatabase(url, read_only=False))  # Not yet opened.
        stack.enter_context(database.translating())
        connection = stack.enter_context(database.connect())
        for schema in (ours, theirs):
            connection.execute(f"CREATE SCHEMA {schema}")
            stack.callback(connection.execute, f"DROP SCHEMA {schema} CASCADE")
        info = connection.info
        peer = {
            "PERSISTENCE_MODULE": "eventsourcing.postgres",
            "POSTGRES_HOST": info.host,
            "POSTGRES_PORT": str(info.port),
            "POSTGRES_DBNAME": info.dbname,
            "POSTGRES_USER": info.user,
            "POSTGRES_PASSWORD": info.password or "unused",
            "POSTGRES_SCHEMA": theirs,
        }
        options = quote(f"{database.options} -c search_path={ours}".strip())
        separator = "&" if "?" in url.secret.rpartition("@")[2] else "?"
        yield Storage("Postgres", f"{url.secret}{separator}options={options}", peer)
