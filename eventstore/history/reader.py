"""Reading one stream, live or not. Readers take no lock and check every row that they hand on."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from eventstore import failpoints
from eventstore.databases.base import Database
from eventstore.databases.schema import events, streams
from eventstore.errors import CorruptDatabaseError, DamageError, JournalError, PrunedError
from eventstore.history.snapshots import Snapshot, is_intact, list_snapshots, read_parts
from eventstore.journal import StreamInfo, find_stream
from eventstore.machine import Machine, S
from eventstore.records import Head, Record, as_record, chain
from eventstore.replica import Replica

log = logging.getLogger(__name__)

# Pages are short because an open cursor keeps SQLite from recycling its WAL.
PAGE_ROWS = 4096
PAGE_BYTES = 4 << 20
RACES_WITH_PRUNING = 100  # How often a reader begins again before it gives up.
_BEYOND_ANY_POSITION = 1 << 62

# Told a stream's name, how far into it the reading is, and where it ends.
Progress = Callable[[str, int, int], None]


class StreamReader:
    def __init__(self, database: Database, name: str) -> None:
        self.database = database
        self.name = name
        self.loaded_from: Snapshot | None = None  # Where the last `load` began.
        self._in_stream = events.c.stream == name

    def info(self) -> StreamInfo:
        info = find_stream(self.database, self.name)
        if info is None:
            raise JournalError(f"{self.database.name} has no stream named {self.name!r}.")
        return info

    def snapshots(self) -> list[Snapshot]:
        return list_snapshots(self.database, self.name)

    def last_position(self) -> int:
        """How far the stream is known to go, by every witness that the journal has."""
        reached, snapshots = self.info().reached, self.snapshots()
        query = sa.select(sa.func.max(events.c.position)).where(self._in_stream)
        with self.database.reading() as connection:
            newest = connection.scalar(query)
        last = max(reached, newest) if isinstance(newest, int) else reached
        for snapshot in reversed(snapshots):
            if snapshot.head.position > last and is_intact(self.database, snapshot):
                return snapshot.head.position
        return last

    def start(self) -> Head:
        """The point after which every event is still kept."""
        info = self.info()
        if info.pruned_through == 0:
            return Head.empty(info.identity)
        for snapshot in self.snapshots():
            if snapshot.head.position >= info.pruned_through:
                return snapshot.head
        raise DamageError(self.name, info.pruned_through, "its snapshot is missing")

    def checksum_at(self, position: int) -> int | None:
        query = sa.select(events.c.checksum).where(self._in_stream, events.c.position == position)
        with self.database.reading() as connection:
            checksum: int | None = connection.scalar(query)
        return checksum

    def head_at(self, position: int) -> Head:
        """A place for `records` to begin, taken on trust. Its count of bytes may be 0."""
        if position == (start := self.start()).position:
            return start
        if not isinstance(checksum := self.checksum_at(position), int):
            raise self._gap(position, "the event is missing")
        return Head(position, checksum, 0)

    def records(self, after: Head, through: int | None = None) -> Iterator[Record]:
        """The events that follow `after`, up to `through` or the stream's end as of now."""
        through = self.last_position() if through is None else through
        position, checksum, _ = after
        while position < through:
            for row in self._page(position, through):
                number, epoch, time, kind, subjects, cause, payload, stored = row
                position += 1
                if number != position:
                    raise self._gap(position, "the event is missing")
                try:
                    checksum = chain(checksum, number, epoch, time, kind, subjects, cause, payload)
                except TypeError:  # Damage can turn a SQLite blob into another type.
                    checksum = -1
                if checksum != stored:
                    raise DamageError(self.name, position, "the event fails its checksum")
                yield as_record(row)

    def restore(self, machine: Machine[S], snapshot: Snapshot) -> Replica[S]:
        return Replica.restore(machine, snapshot.head, read_parts(self.database, snapshot))

    def load(self, machine: Machine[S], at: int | None = None) -> Replica[S]:
        """The state at a position, or at the end: the nearest good snapshot, plus the tail."""
        if at is not None:
            if not 0 <= at <= (last := self.last_position()):
                raise JournalError(f"stream {self.name!r} has no position {at}: it ends at {last}.")
            return self._load(machine, at)
        for _ in range(RACES_WITH_PRUNING):
            with suppress(PrunedError):  # The owner overtook us, so there is a newer snapshot.
                return self._load(machine, self.last_position())
        return self._load(machine, self.last_position())

    def _load(self, machine: Machine[S], at: int) -> Replica[S]:
        replica = self._nearest_snapshot(machine, at)
        failpoints.reach("during-recovery")
        replica.replay(self.records(replica.head, at))
        return replica

    def _nearest_snapshot(self, machine: Machine[S], at: int) -> Replica[S]:
        damage = None
        for snapshot in reversed(self.snapshots()):
            if snapshot.head.position <= at:
                try:
                    self.loaded_from = snapshot
                    return self.restore(machine, snapshot)
                except DamageError as error:
                    damage = error
                    log.warning(
                        "stream %r is damaged at position %d: %s. Going back to an earlier point.",
                        *(self.name, error.position, error.problem),
                    )
        info, self.loaded_from = self.info(), None
        if info.pruned_through == 0:
            return Replica.empty(machine, info.identity)
        if at < info.pruned_through:
            raise self._gap(at, "")
        raise damage or DamageError(self.name, info.pruned_through, "its snapshot is missing")

    def _page(self, after: int, through: int) -> list[Any]:
        """Some of the rows that follow `after`, and at least one."""
        count = min(PAGE_ROWS, through - after)
        while count > 0:
            try:
                rows = self.database.read_events(self.name, after, after + count, PAGE_BYTES)
            except CorruptDatabaseError:
                count //= 2  # Close in on the damage, to read all that precedes it.
                continue
            if not rows:
                raise self._gap(after + 1, "the event is missing")
            return rows
        raise self._gap(after + 1, "the database cannot read the event")

    def _gap(self, position: int, problem: str) -> JournalError:
        # Asked afresh, because the owner may have pruned while we were reading.
        pruned_through = self.info().pruned_through
        if position > pruned_through:
            return DamageError(self.name, position, problem)
        return PrunedError(
            f"stream {self.name!r} was pruned through position {pruned_through}, so position "
            f"{position} is gone. A larger --retain keeps more history."
        )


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


def consistent_ends(database: Database) -> dict[str, int]:
    """Each stream's last position, from one statement, so that no effect lacks its cause."""
    last = sa.select(sa.func.max(events.c.position)).where(events.c.stream == streams.c.name)
    with suppress(CorruptDatabaseError), database.reading() as connection:
        rows = connection.execute(sa.select(streams.c.name, last.scalar_subquery()))
        return {name: end for name, end in rows if isinstance(end, int)}
    return {}
