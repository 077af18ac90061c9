"""A view of a journal at one moment, its streams, and their events."""

import functools
import heapq
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from google.protobuf.message import Message

from eventstore.databases.base import Database
from eventstore.errors import (
    CorruptDatabaseError,
    DamageError,
    JournalError,
    NewerFormatError,
    PrunedError,
)
from eventstore.history.reader import PAGE_ROWS, Progress, StreamReader, consistent_ends, known_end
from eventstore.journal import StreamInfo, list_streams
from eventstore.machine import Machine
from eventstore.records import Record
from eventstore.replica import Replica, decode
from runtime.replay.results import Event
from runtime.replay.storage.checking import Checker
from runtime.replay.storage.salvage import SalvagedJournal
from runtime.replay.storage.search import Search, Searcher, stretches
from runtime.replay.text.plain import plain
from runtime.replay.text.times import to_datetime
from runtime.replay.text.words import escaped, fields

STARTED, STOPPED = "ServerStarted", "ServerStopped"


@dataclass(frozen=True, kw_only=True)
class StreamFormat:
    """How to decode one role's events, and how to put them in words."""

    machine: Machine[Any]
    # An event in words, with no full stop. For None, its fields are listed instead.
    sentence: Callable[[Message, "Entry"], str | None]


class JournalView:
    """A read-only view of a journal's streams, as they all stood at one moment.

    Trouble in one stream hides neither what precedes it nor the other streams. So errors are kept
    in `problems`, for the caller to report when all that can be shown has been.
    """

    def __init__(
        self,
        database: Database,
        roles: Mapping[str, StreamFormat],
        names: Collection[str] = (),
        *,
        notice: Callable[[str], None],
        progress: Progress = lambda stream, done, total: None,
    ) -> None:
        self.database = database
        self.roles = roles
        self.notice = notice
        self.progress = progress
        self.problems: list[JournalError] = (
            [database.loss] if isinstance(database, SalvagedJournal) else []
        )
        self.names_by_identity: dict[str, str] = {}
        self._names = names
        self.refresh()

    def refresh(self) -> None:
        """Take in what has been written since."""
        every = list_streams(self.database)
        self.names_by_identity.update((info.identity, info.name) for info in every)
        found = []
        for info in _choose_streams(self.database, every, self._names):
            with self.deferring_problems():
                found.append(Stream(self, info, _format_of(info, self.roles)))
        ends = consistent_ends(self.database)
        for stream in found:
            stream.end = max(stream.end, ends.get(stream.name, 0))
        self.streams = found
        # A merge holds a page of every stream at once.
        self.page_rows = max(32, 4 * PAGE_ROWS // max(4, len(found)))

    def of_role(self, *roles: str) -> list["Stream"]:
        return [stream for stream in self.streams if stream.machine.role in roles]

    def entry_at(self, place: str) -> "Entry | None":
        """The event whose `place` this is."""
        name, _, position = place.rpartition("@")
        return next((s.entry_at(int(position)) for s in self.streams if s.name == name), None)

    def find(self, search: Search, among: Iterable["Stream"]) -> Iterator["Entry"]:
        return merged(stream.find(search) for stream in among)

    def mention_pruning(self, among: Iterable["Stream"]) -> None:
        for stream in among:
            if stream.first:
                self.notice(
                    f"stream {stream.name!r} was pruned, and its log starts at position "
                    f"{stream.first + 1}. A larger --retain keeps more history."
                )

    def add_problem(self, problem: JournalError) -> None:
        if str(problem) not in map(str, self.problems):
            self.problems.append(problem)

    @contextmanager
    def deferring_problems(self) -> Iterator[None]:
        try:
            yield
        except JournalError as problem:
            self.add_problem(problem)


class Stream(StreamReader):
    """One stream of a view. Damage ends a read early, and is added to the view's problems."""

    def __init__(self, view: JournalView, info: StreamInfo, role: StreamFormat) -> None:
        super().__init__(view.database, info.name)
        self.view = view
        self.identity = info.identity
        self.lease = info.lease
        self.role = role
        self.machine = role.machine
        self.first = self.start().position  # The last position that is not kept, or 0.
        self.end = known_end(StreamReader(view.database, info.name))
        self._checker = Checker(self, self.first)

    def last_position(self) -> int:
        try:
            return max(self.end, super().last_position())
        except CorruptDatabaseError:
            return self.end

    @functools.cached_property
    def earliest_state(self) -> Any:
        """The state at the start of kept history. It is shared, so not to be changed."""
        return self.load(self.machine, self.first).state

    def entries(self, after: int | None = None, through: int | None = None) -> Iterator["Entry"]:
        """Every event in turn, as far as any damage."""
        after, through = self._bounds(after, through)
        with self.view.deferring_problems():
            if after < through:
                for record in self.records(self.head_at(after), through):
                    yield Entry(self, record)

    def find(
        self, search: Search, after: int | None = None, through: int | None = None
    ) -> Iterator["Entry"]:
        """The events that fit, as far as any damage, even to an event that does not fit."""
        searcher = Searcher(self, self.machine, search)
        with self.view.deferring_problems():
            for low, high in stretches(*self._bounds(after, through)):
                damage = self._checker.first_damage(high)
                sound = high if damage is None else damage.position - 1
                if low < sound:
                    yield from self._search(searcher, low, sound)
                if damage is not None:
                    raise damage

    def check(self) -> None:
        """Look for damage to any event."""
        with self.view.deferring_problems():
            if damage := self._checker.first_damage(self.end):
                raise damage

    def entry_at(self, position: int) -> "Entry | None":
        """None if the event is pruned, damaged or yet to come."""
        if not self.first < position <= self.end:
            return None
        with self.view.deferring_problems(), suppress(PrunedError):
            return Entry(self, self._record_at(position))
        return None

    def position_at(self, time: int) -> int:
        """How far the stream had come. A clock that was set back later does not bring it back."""
        searcher = Searcher(self, self.machine, Search(later_than=time))
        parts = (self._search(searcher, *bounds) for bounds in stretches(self.first, self.end))
        try:
            later = next(itertools.chain.from_iterable(parts), None)
            position = self.end if later is None else later.position - 1
            # With sound events on both sides of the time, no other can change the answer.
            return self._record_at(position).position if position > self.first else position
        except DamageError as damage:
            self.view.add_problem(damage)
            return max(self.first, damage.position - 1)

    def check_position(self, position: int) -> None:
        if not self.first <= position <= self.end:
            pruned = " What came before was pruned." if 0 <= position < self.first else ""
            raise JournalError(
                f"stream {self.name!r} has no position {position}. "
                f"Choose one from {self.first} to {self.end}.{pruned}"
            )

    def replica_at(self, position: int) -> Replica[Any]:
        """The state there or, where damage is in the way, the last one before it."""
        try:
            return self.load(self.machine, position)
        except DamageError as damage:
            try:
                replica = self.load(self.machine, damage.position - 1)
            except JournalError:
                raise damage from None
            self.view.add_problem(damage)
            return replica

    def _record_at(self, position: int) -> Record:
        return next(self.records(self.head_at(position - 1), position))

    def _search(self, searcher: Searcher, after: int, through: int) -> Iterator["Entry"]:
        self.view.progress(self.name, after, self.end)
        for record, passed_over in searcher.find(after, through):
            yield Entry(self, record, passed_over)

    def _bounds(self, after: int | None, through: int | None) -> tuple[int, int]:
        return max(after or 0, self.first), self.end if through is None else min(through, self.end)

    def _page(self, after: int, through: int) -> list[Any]:
        self.view.progress(self.name, after, self.end)
        return super()._page(after, min(through, after + self.view.page_rows))


class Entry:
    """A stored event, decoded only if someone asks."""

    __slots__ = ("_message", "kind", "passed_over", "position", "record", "stream", "time")

    def __init__(self, stream: Stream, record: Record, passed_over: int = 0) -> None:
        self.stream = stream
        self.passed_over = passed_over  # Routine events that a search only counted.
        self.record = record
        self.position, _, self.time, self.kind = record[:4]
        self._message: Message | None = None

    @property
    def message(self) -> Any:
        if self._message is None:
            self._message = decode(self.stream.machine, self.record)
        return self._message

    @property
    def place(self) -> str:
        """`STREAM@POSITION`, as `--at` takes it."""
        return f"{escaped(self.stream.name)}@{self.position}"

    def previous(self) -> "Entry | None":
        return self.stream.entry_at(self.position - 1)

    def follows_crash(self) -> bool:
        return (
            self.kind == STARTED and (last := self.previous()) is not None and last.kind != STOPPED
        )

    def sentence(self) -> str:
        message = self.message
        words = self.stream.role.sentence(message, self)
        return f"{escaped(words or f'{self.kind}: {fields(plain(message))}')}."

    def event(self) -> Event:
        return Event(
            stream=self.stream.name,
            position=self.position,
            time=to_datetime(self.time),
            kind=self.kind,
            epoch=self.record.epoch,
            subjects=self.record.subject_list(),
            cause=self.record.cause,
            sentence=self.sentence(),
            fields=plain(self.message),
        )


def merged(sources: Iterable[Iterator[Entry]]) -> Iterator[Entry]:
    """Events by time. Each stream keeps its own order, even if its clock was set back."""
    return heapq.merge(*sources, key=attrgetter("time"))


def _format_of(stream: StreamInfo, roles: Mapping[str, StreamFormat]) -> StreamFormat:
    if stream.role not in roles:
        raise NewerFormatError(
            f"stream {stream.name!r} belongs to a {stream.role!r}, a role that this release "
            "lacks. Upgrade Perdure to read it."
        )
    return roles[stream.role]


def _choose_streams(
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
