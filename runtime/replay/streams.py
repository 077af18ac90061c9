"""One stream as it stood when reading began, and one event of it."""

import functools
import itertools
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from google.protobuf.message import Message

from eventstore import journal_pb2 as pb
from eventstore.errors import CorruptDatabaseError, DamageError, JournalError, PrunedError
from eventstore.history.reader import StreamReader
from eventstore.journal import StreamInfo
from eventstore.records import Record
from eventstore.replica import Replica, decode
from eventstore.status import Code
from runtime.replay.checking import Checker
from runtime.replay.plain import plain
from runtime.replay.results import Event
from runtime.replay.role import Role
from runtime.replay.search import Search, Searcher, stretches
from runtime.replay.times import to_datetime
from runtime.replay.words import brief, duration, escaped, fields, gist

if TYPE_CHECKING:
    from runtime.replay.reading import Reading

STARTED, STOPPED = "ServerStarted", "ServerStopped"
_BEYOND_ANY_POSITION = 1 << 62


def known_end(reader: StreamReader) -> int:
    """The last position or, if the database cannot find that, one past what it can read.

    Reading then gets as far as it can, and ends by naming the damage.
    """
    try:
        return reader.last_position()
    except CorruptDatabaseError:
        last = reader.start().position
        with suppress(DamageError):
            for record in reader.records(reader.start(), _BEYOND_ANY_POSITION):
                last = record.position
        return max(reader.info().reached, last + 1)


class Stream(StreamReader):
    def __init__(self, reading: "Reading", info: StreamInfo, role: Role) -> None:
        super().__init__(reading.database, info.name)
        self.reading = reading
        self.identity = info.identity
        self.role = role
        self.machine = role.machine
        self.first = self.start().position  # The last position that is not kept, or 0.
        self.end = known_end(StreamReader(reading.database, info.name))
        self._checker = Checker(self, self.first)

    def last_position(self) -> int:
        try:
            return max(self.end, super().last_position())
        except CorruptDatabaseError:
            return self.end

    @functools.cached_property
    def earliest_state(self) -> Any:
        """Shared, so not to be changed."""
        return self.load(self.machine, self.first).state

    def entries(self, after: int | None = None, through: int | None = None) -> Iterator["Entry"]:
        """Every event in turn, as far as any damage."""
        after, through = self._bounds(after, through)
        with self.reading.deferring():
            if after < through:
                for record in self.records(self.head_at(after), through):
                    yield Entry(self, record)

    def find(
        self, search: Search, after: int | None = None, through: int | None = None
    ) -> Iterator["Entry"]:
        """The events that fit, as far as any damage, even to an event that does not fit."""
        searcher = Searcher(self, self.machine, search)
        with self.reading.deferring():
            for low, high in stretches(*self._bounds(after, through)):
                damage = self._checker.first_damage(high)
                sound = high if damage is None else damage.position - 1
                if low < sound:
                    yield from self._search(searcher, low, sound)
                if damage is not None:
                    raise damage

    def check(self) -> None:
        """Look for damage to any event."""
        with self.reading.deferring():
            if damage := self._checker.first_damage(self.end):
                raise damage

    def entry_at(self, position: int) -> "Entry | None":
        """None if the event is pruned, damaged or yet to come."""
        if not self.first < position <= self.end:
            return None
        with self.reading.deferring(), suppress(PrunedError):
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
            self.reading.put_aside(damage)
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
            self.reading.put_aside(damage)
            return replica

    def _record_at(self, position: int) -> Record:
        return next(self.records(self.head_at(position - 1), position))

    def _search(self, searcher: Searcher, after: int, through: int) -> Iterator["Entry"]:
        self.reading.progress(self.name, after, self.end)
        for record, passed_over in searcher.find(after, through):
            yield Entry(self, record, passed_over)

    def _bounds(self, after: int | None, through: int | None) -> tuple[int, int]:
        return max(after or 0, self.first), self.end if through is None else min(through, self.end)

    def _page(self, after: int, through: int) -> list[Any]:
        self.reading.progress(self.name, after, self.end)
        return super()._page(after, min(through, after + self.reading.page_rows))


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
        """As `--at` takes it."""
        return f"{escaped(self.stream.name)}@{self.position}"

    def previous(self) -> "Entry | None":
        return self.stream.entry_at(self.position - 1)

    def follows_crash(self) -> bool:
        return (
            self.kind == STARTED and (last := self.previous()) is not None and last.kind != STOPPED
        )

    def sentence(self) -> str:
        message = self.message
        words = self.stream.role.sentence(message, self) or bookkeeping_sentence(message, self)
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


def bookkeeping_sentence(event: Message, entry: Entry) -> str | None:
    match event:
        case pb.ServerStarted():
            return _start(event, entry)
        case pb.ServerStopped():
            return "The server stopped cleanly"
        case pb.ClientRegistered():
            return f"Client {event.client} registered"
        case pb.RequestAnswered():
            request = f"Request {event.sequence} of client {event.client}"
            if not event.HasField("error"):
                return f"{request} was answered"
            code = code_name(event.error.code)
            return f"{request} was refused with {code}: {gist(event.error.message)}"
    return None


def code_name(number: int) -> str:
    return next((code.name for code in Code if code == number), f"code {brief(number)}")


def _start(event: pb.ServerStarted, entry: Entry) -> str:
    owner = gist(event.owner)
    if (last := entry.previous()) is None:
        return f"The server {'re' * (entry.position > 1)}started as {owner}"
    gap = duration(max(0, entry.time - last.time))
    if last.kind == STOPPED:
        return f"The server restarted as {owner}, {gap} after a clean stop"
    return (
        f"The server restarted as {owner}, {gap} after its last event, with no clean stop: "
        "a crash or a failed commit"
    )
