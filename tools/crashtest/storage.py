"""The journal under test: the user's own, or one on a Postgres that is ours to restart."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote, urlencode

import click

from eventstore.databases.location import Location, PostgresUrl
from eventstore.history.upkeep import copy
from eventstore.journal import open_journal
from runtime.scratch import temporary_folder

from ..scratch_postgres import ScratchPostgres, find_binaries
from .proxy import Proxy

_OWN = {"sqlite": "a new SQLite file", "postgres": "a Postgres of its own"}
_JOURNAL = "journal.db"


class Storage:
    def __init__(
        self, location: Location, folder: Path, own: str | None, scratch: ScratchPostgres | None
    ) -> None:
        self.location = location
        self.folder = folder  # For logs, and for a journal that is not the user's. It is kept.
        self.own = own  # As `--only` names it, unless it is the user's.
        self.is_postgres = isinstance(location, PostgresUrl)
        self.can_restart = scratch is not None
        self.description = _OWN[own] if own else str(location)
        self._scratch = scratch
        self._transitions = 0  # Odd while the database is down.

    def keep(self) -> Location:
        """Where the journal is to be found after the run, when our own Postgres is gone."""
        if self._scratch is None:
            return self.location
        kept = self.folder / _JOURNAL
        with open_journal(self.location, read_only=True) as source, open_journal(kept) as target:
            copy(source, target, salvage=True, progress=lambda *_: None)
        return kept

    @contextmanager
    def down(self) -> Iterator[None]:
        """Crash the database, and start it again at the end of the block."""
        assert self._scratch is not None
        self._transitions += 1
        self._scratch.stop()
        try:
            yield
        finally:
            self._scratch.start()
            self._transitions += 1

    def mark(self) -> int:
        return self._transitions

    def was_down_since(self, mark: int) -> bool:
        return mark % 2 == 1 or mark != self._transitions

    @contextmanager
    def link(self) -> Iterator[tuple[Location, Proxy | None]]:
        """One process's way to the journal. To Postgres, it leads through a proxy of its own."""
        if not isinstance(self.location, PostgresUrl):
            yield self.location, None
            return
        from psycopg.conninfo import conninfo_to_dict

        from eventstore.databases.postgres import PostgresDatabase

        # Only a connection can tell which host the URL comes down to, and with which password.
        database = PostgresDatabase(self.location, read_only=False)  # Not opened.
        with database, database.translating(), database.connect() as connection:
            info = connection.info
            host, address, port, password = info.host, info.hostaddr, info.port, info.password
        with ExitStack() as stack:
            if address:
                proxy = stack.enter_context(Proxy((address, port)))
                route = {"host": host, "hostaddr": "127.0.0.1", "port": proxy.port}
            else:
                # Postgres may trust whoever owns the proxy, so no other user may reach it.
                private = stack.enter_context(tempfile.TemporaryDirectory(prefix="perdure-"))
                name = f".s.PGSQL.{port}"
                proxy = stack.enter_context(Proxy(f"{host}/{name}", f"{private}/{name}"))
                route = {"host": private, "port": port}
            settings = conninfo_to_dict(self.location.secret) | route | {"password": password}
            yield PostgresUrl(f"postgresql:///?{urlencode(settings, quote_via=quote)}"), proxy


def own_databases(only: str | None) -> list[str]:
    if only is not None:
        return [only]
    if find_binaries() is None or find_spec("psycopg") is None:
        needs = "its server programs, and Perdure's `postgres` extra"
        click.echo(f"Leaving Postgres out, which needs {needs}.", err=True)
        return ["sqlite"]
    return list(_OWN)


@contextmanager
def storage_for(place: Location | str) -> Iterator[Storage]:
    """`place` is the user's journal, or names a database as `--only` does."""
    with ExitStack() as stack:
        scratch = stack.enter_context(ScratchPostgres()) if place == "postgres" else None
        journal = place if scratch is None else PostgresUrl(scratch.url())
        if not isinstance(journal, str):
            open_journal(journal).close()  # One that is unusable is refused, and is no finding.
        folder = Path(tempfile.mkdtemp(prefix="perdure-crashtest-", dir=temporary_folder()))
        location = folder / _JOURNAL if isinstance(journal, str) else journal
        yield Storage(location, folder, place if isinstance(place, str) else None, scratch)
