"""Places to measure in. Each is made for one run and removed after it."""

import secrets
import tempfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from eventstore.databases.location import Location, PostgresUrl
from runtime.errors import ConfigError

from ..scratch_postgres import INSTALL_HINT, ScratchPostgres, find_binaries
from .results import progress


class Storage(NamedTuple):
    database: str
    journal: str  # As `--journal` takes it, so it may hold a password.
    peer_settings: dict[str, str]


def each_storage(location: Location | None) -> Generator[Storage, None, None]:
    """Close the iterator to remove what it made."""
    if not isinstance(location, PostgresUrl):
        with _sqlite(None if location is None else _folder_of(location)) as storage:
            yield storage
    if isinstance(location, PostgresUrl):
        with _postgres(location) as storage:
            yield storage
    elif location is None and find_binaries() is None:
        progress(f"{INSTALL_HINT}. Leaving Postgres out")
    elif location is None:
        with ScratchPostgres() as server, _postgres(PostgresUrl(server.url())) as storage:
            yield storage


def _folder_of(path: Path) -> Path:
    return path if path.is_dir() else path.parent


@contextmanager
def _sqlite(parent: Path | None) -> Iterator[Storage]:
    try:
        temporary = tempfile.TemporaryDirectory(prefix="perdure-bench-", dir=parent)
    except OSError as error:
        raise ConfigError(
            f"cannot make a folder in {parent or tempfile.gettempdir()}: {error.strerror}. "
            "Give --journal a path in a folder that you can write to."
        ) from None
    with temporary as folder:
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
        options = quote(f"{info.options} -c search_path={ours}".strip())
        separator = "&" if "?" in url.secret.rpartition("@")[2] else "?"
        yield Storage("Postgres", f"{url.secret}{separator}options={options}", peer)
