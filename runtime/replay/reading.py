"""One look at a journal: its streams as they all stood at one moment."""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from operator import attrgetter

import sqlalchemy as sa

from eventstore.databases.base import Database
from eventstore.databases.schema import events, streams
from eventstore.errors import CorruptDatabaseError, JournalError, NewerFormatError
from eventstore.history.reader import PAGE_ROWS
from eventstore.journal import StreamInfo, list_streams
from runtime.replay.remains import Remains
from runtime.replay.role import Role
from runtime.replay.search import Search
from runtime.replay.streams import Entry, Stream

# Told a stream's name, how far into it the reading is, and where it ends.
Progress = Callable[[str, int, int], None]


class Reading:
    """Trouble in one stream hides neither what precedes it nor the other streams.

    So problems are put aside, for the caller to report when all that can be shown has been.
    """

    def __init__(
        self,
        database: Database,
        roles: Mapping[str, Role],
        names: Collection[str] = (),
        *,
        notice: Callable[[str], None],
        progress: Progress = lambda stream, done, total: None,
    ) -> None:
        self.database = database
        self.roles = roles
        self.notice = notice
        self.progress = progress
        self.problems: list[JournalError] = [database.loss] if isinstance(database, Remains) else []
        self.names_by_identity: dict[str, str] = {}
        self._names = names
        self.look_again()

    def look_again(self) -> None:
        """Take in what has been written since."""
        every = list_streams(self.database)
        self.names_by_identity.update((info.identity, info.name) for info in every)
        found = []
        for info in choose_streams(self.database, every, self._names):
            with self.deferring():
                found.append(Stream(self, info, role_of(info, self.roles)))
        ends = consistent_ends(self.database)
        for stream in found:
            stream.end = max(stream.end, ends.get(stream.name, 0))
        self.streams = found
        # A merge holds a page of every stream at once.
        self.page_rows = max(32, 4 * PAGE_ROWS // max(4, len(found)))

    def of_role(self, *roles: str) -> list[Stream]:
        return [stream for stream in self.streams if stream.machine.role in roles]

    def find(self, search: Search, among: Iterable[Stream]) -> Iterator[Entry]:
        return merged(stream.find(search) for stream in among)

    def mention_pruning(self, among: Iterable[Stream]) -> None:
        for stream in among:
            if stream.first:
                self.notice(
                    f"stream {stream.name!r} was pruned, and its log starts at position "
                    f"{stream.first + 1}. A larger --retain keeps more history."
                )

    def put_aside(self, problem: JournalError) -> None:
        if str(problem) not in map(str, self.problems):
            self.problems.append(problem)

    @contextmanager
    def deferring(self) -> Iterator[None]:
        try:
            yield
        except JournalError as problem:
            self.put_aside(problem)


def merged(sources: Iterable[Iterator[Entry]]) -> Iterator[Entry]:
    """A merge only ever takes the next of a stream, so a clock set back reorders nothing."""
    return heapq.merge(*sources, key=attrgetter("time"))


def consistent_ends(database: Database) -> dict[str, int]:
    """Each stream's last position, from one statement, so that no effect lacks its cause."""
    last = sa.select(sa.func.max(events.c.position)).where(events.c.stream == streams.c.name)
    with suppress(CorruptDatabaseError), database.reading() as connection:
        rows = connection.execute(sa.select(streams.c.name, last.scalar_subquery()))
        return {name: end for name, end in rows if isinstance(end, int)}
    return {}


def role_of(stream: StreamInfo, roles: Mapping[str, Role]) -> Role:
    if stream.role not in roles:
        raise NewerFormatError(
            f"stream {stream.name!r} belongs to a {stream.role!r}, a role that this release "
            "lacks. Upgrade Perdure to read it."
        )
    return roles[stream.role]


def choose_streams(
    database: Database, every: list[StreamInfo], names: Collection[str]
) -> list[StreamInfo]:
    if not every:
        raise JournalError(f"{database.name} has no streams: no server has run on it.")
    known = [stream.name for stream in every]
    for name in names:
        if name not in known:
            raise JournalError(
                f"{database.name} has no stream named {name!r}. "
                f"Its streams are {', '.join(map(repr, known))}."
            )
    return [stream for stream in every if not names or stream.name in names]
