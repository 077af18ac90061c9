"""Keeping a stream within its allowance, by pruning old history.

History is only ever cut at a snapshot, and never past the older of the two newest that read back
whole, so that one damaged snapshot is survivable. Only a full disk takes that older one too.
"""

import itertools
import logging
from collections.abc import Iterable

import sqlalchemy as sa
from google.protobuf.message import Message

from eventstore import failpoints
from eventstore.databases.schema import events, snapshots, streams
from eventstore.history.allowance import Allowance
from eventstore.history.reader import StreamReader
from eventstore.history.snapshots import (
    Fenced,
    Snapshot,
    drop_unpublished_chunks,
    is_intact,
    stored_sizes,
    write_snapshot,
)
from eventstore.records import ROW_OVERHEAD_BYTES, Head

log = logging.getLogger(__name__)

# How often a snapshot is tried in a row. On a full disk, each failure frees more for the next.
SNAPSHOT_ATTEMPTS = 4
# Pruning goes well below the allowance, so that it and its vacuum run seldom.
_KEPT_FRACTION = 0.75
_BYTES_PER_DELETE = 2 << 20


class Retention:
    """An owner's writes to its stream's history. Each `end` is the head of what is durable."""

    def __init__(self, reader: StreamReader, fenced: Fenced, allowance: Allowance) -> None:
        self._reader = reader
        self._database = reader.database
        self._fenced = fenced
        self._allowance = allowance
        self._snapshot_bytes = 0  # Of the newest.
        self._is_tidy = False  # Whether no crash or failure has left rows to delete.

    def save_snapshot(self, end: Head, parts: Iterable[Message]) -> Snapshot:
        if not self._is_tidy:
            self.prune(end)
        self._is_tidy = False
        self._database.keep_reserve()
        # Better now than once the disk is full, when commits would fail too.
        while not self._database.has_room(self._snapshot_bytes * 5 // 4) and self.make_room(end):
            pass
        snapshot = write_snapshot(self._fenced, self._reader.name, end, parts)
        self.prune(end)
        self._is_tidy = True
        return snapshot

    def prune(self, end: Head) -> None:
        """Cut history if it has outgrown the allowance, and finish what a crash interrupted."""
        self._cut(end, whole_snapshots=2)
        if self._delete_litter(end):
            size = self._allowance.size(self._snapshot_bytes)
            self._database.reclaim_space(max(0, size - stored_bytes(self._reader)))

    def make_room(self, end: Head) -> bool:
        """Give a full disk what `--retain` does not ask for. Says whether history was cut."""
        with self._database.using_reserve():
            is_cut = self._cut(end, whole_snapshots=2)
            if not is_cut and (is_cut := self._cut(end, whole_snapshots=1)):
                log.warning(
                    "the disk that holds %s is too full for stream %r, which keeps just one "
                    "snapshot until its next. Give it room for %d MB.",
                    self._database.name,
                    self._reader.name,
                    self._allowance.size(self._snapshot_bytes) // 10**6,
                )
            self._delete_litter(end)
            self._database.reclaim_space()
        return is_cut

    def _cut(self, end: Head, whole_snapshots: int) -> bool:
        """One commit moves the start of history. Rows before it are then mere litter."""
        base, name = self._choose_base(end, whole_snapshots), self._reader.name
        if base is None:
            return False
        position = base.head.position
        with self._fenced() as connection:
            connection.execute(
                streams.update().filter_by(name=name).values(pruned_through=position)
            )
            connection.execute(
                snapshots.delete().where(
                    snapshots.c.stream == name, snapshots.c.position < position
                )
            )
        return True

    def _choose_base(self, end: Head, whole_snapshots: int) -> Snapshot | None:
        """The snapshot at which history should start, if that is later than where it does."""
        database = self._database
        start, kept = self._reader.start(), self._reader.snapshots()
        sizes = stored_sizes(database, self._reader.name)  # A damaged row must not cost history.
        sizes = {s.head.position: sizes.get(s.head.position, 0) for s in kept}
        snapshot_bytes = sum(sizes.values())
        self._snapshot_bytes = next(filter(None, reversed(sizes.values())), 0)
        most = self._allowance.budget(self._snapshot_bytes).history
        if end.history_bytes - start.history_bytes + snapshot_bytes <= most:
            return None
        later = [snapshot for snapshot in kept if snapshot.head.position > start.position]
        if len(later) < whole_snapshots:
            return None
        intact = (snapshot for snapshot in reversed(later) if is_intact(database, snapshot))
        latest = next(itertools.islice(intact, whole_snapshots - 1, None), None)
        if latest is None:
            return None
        goal = min(most, self._allowance.retain_bytes * _KEPT_FRACTION)
        for snapshot in kept[: kept.index(latest)]:
            size = end.history_bytes - snapshot.head.history_bytes + snapshot_bytes
            if size <= goal and snapshot in later and is_intact(database, snapshot):
                return snapshot
            snapshot_bytes -= sizes[snapshot.head.position]
        return latest

    def _delete_litter(self, end: Head) -> bool:
        had_events = self._delete_pruned_events(end)
        return drop_unpublished_chunks(self._fenced, self._reader.name) or had_events

    def _delete_pruned_events(self, end: Head) -> bool:
        in_stream = events.c.stream == self._reader.name
        through = self._reader.info().pruned_through
        with self._database.reading() as connection:
            first = connection.scalar(sa.select(sa.func.min(events.c.position)).where(in_stream))
        if first is None or first > through:
            return False
        # In short transactions, so that commits go on meanwhile.
        step = max(1, _BYTES_PER_DELETE * end.position // max(1, end.history_bytes))
        for low in range(first, through + 1, step):
            high = min(low + step - 1, through)
            with self._fenced() as connection:
                connection.execute(
                    events.delete().where(in_stream, events.c.position.between(low, high))
                )
            failpoints.reach("during-pruning")
        return True


def stored_bytes(reader: StreamReader) -> int:
    """As `--retain` counts them. Only the events since the last snapshot have to be measured."""
    start = reader.start()
    last = max([start, *(snapshot.head for snapshot in reader.snapshots())])
    query = sa.select(sa.func.sum(sa.func.length(events.c.payload) + ROW_OVERHEAD_BYTES))
    with reader.database.reading() as connection:
        tail = connection.scalar(
            query.where(events.c.stream == reader.name, events.c.position > last.position)
        )
    snapshots = sum(stored_sizes(reader.database, reader.name).values())
    return last.history_bytes - start.history_bytes + int(tail or 0) + snapshots
