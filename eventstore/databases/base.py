"""What the journal needs from a database. `sqlite` and `postgres` each supply it.

Most statements are SQLAlchemy Core, written once for both. The two that set the journal's speed,
appending a batch and reading a page, go straight to the driver.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import sqlalchemy as sa

from eventstore.closing import Closing
from eventstore.databases.schema import REVISION
from eventstore.databases.upgrade import find_revision, migrate
from eventstore.errors import JournalError, OlderFormatError
from eventstore.records import Record

EVENT_COLUMNS = ", ".join(Record._fields)


class OwnerConnection(ABC):
    """The connection of one stream's owner. It shows others that the owner's process lives.

    It serves one thread at a time, and reconnects by itself at the call after an outage.
    """

    @abstractmethod
    def append(self, stream: str, epoch: int, records: Sequence[Record]) -> bool:
        """Commit the records as one, if the stream is still at `epoch`. Says whether it was."""

    def tidy(self) -> None:  # noqa: B027
        """Do now what the next append would otherwise have to. It may fail without harm."""

    @abstractmethod
    def confirm(self, stream: str, record: Record) -> bool:
        """Whether an append that ended in an outage took effect, and is as durable as any other.

        Seeing its last record is not enough: a replica may not have it. It may also say no once
        the stream has left the record's epoch.
        """

    @abstractmethod
    def show_presence(self) -> str:
        """Hold the lock that the owner's death frees. Returns the database's current run."""

    @abstractmethod
    def close(self) -> None: ...


class Database(Closing, ABC):
    """A journal. Every method raises `JournalError` in place of the driver's errors."""

    name: str  # Safe to show: it never holds a password.
    _engine: sa.Engine
    _driver_errors: tuple[type[Exception], ...]

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """A connection on which each statement stands alone, so that it holds nothing back."""
        with self.translating(), self._engine.connect() as connection:
            yield connection

    def update(self, statement: sa.Update) -> int:
        """Commit one statement, and return how many rows it changed."""
        with self.writing() as connection:
            return connection.execute(statement).rowcount

    @contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            raise self.translate(error.orig or error) from None
        except self._driver_errors as error:
            raise self.translate(error) from None

    def check_schema(self) -> None:
        with self.reading() as connection:
            revision = self._find_revision(connection)
        if revision is None:
            raise JournalError(f"{self.name} is empty: no Perdure server has written to it.")
        if revision != REVISION:
            raise OlderFormatError(
                f"{self.name} has the older schema {revision!r}. "
                "Run `perdure journal upgrade` on it, or start a server on it."
            )

    def upgrade_schema(self) -> None:
        with self.writing() as connection:
            self._exclude_other_upgrades(connection)
            if self._find_revision(connection) != REVISION:
                migrate(connection)

    def has_room(self, size: int) -> bool:
        """False if this many more bytes are known not to fit. Only a local file can tell."""
        return True

    def keep_reserve(self) -> None:
        """Set aside what `using_reserve` will need, where deleting rows takes space."""

    def using_reserve(self) -> AbstractContextManager[None]:
        """Within it, there is room for the few writes that get a journal out of a full disk."""
        return nullcontext()

    def _find_revision(self, connection: sa.Connection) -> str | None:
        return find_revision(connection, self.name, sorted(self._list_tables(connection)))

    @abstractmethod
    def open(self) -> None:
        """Make sure that this is a journal. For writing, make or upgrade it as needed."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[sa.Connection]:
        """A transaction that is durable once the block ends."""

    @abstractmethod
    def read_events(self, stream: str, after: int, through: int, max_bytes: int) -> list[Any]:
        """Rows in order. They end early, so that all payloads but the last fit in `max_bytes`."""

    @abstractmethod
    def connect_owner(self, key: int) -> OwnerConnection: ...

    @abstractmethod
    def owner_has_died(self, key: int, database_run: str) -> bool:
        """Whether an owner's death shows. False proves nothing: it may be frozen or cut off."""

    @abstractmethod
    def reclaim_space(self, spare_bytes: int = 0) -> None:
        """Free the space of deleted rows, of which `spare_bytes` will soon be wanted again."""

    @abstractmethod
    def translate(self, error: BaseException) -> JournalError: ...

    @abstractmethod
    def _list_tables(self, connection: sa.Connection) -> list[str]:
        """The tables and views that show whose database this is."""

    @abstractmethod
    def _exclude_other_upgrades(self, connection: sa.Connection) -> None: ...
