"""Pruning old history once a stream has outgrown its allowance.

History is only ever cut at a snapshot, and never past the older of the two newest that read back
whole. So one damaged snapshot is always survivable, even where that exceeds the allowance.
"""

import itertools

import sqlalchemy as sa

from eventstore import failpoints
from eventstore.databases.schema import events, snapshots, streams
from eventstore.history.reader import StreamReader
from eventstore.history.snapshots import (
    Fenced,
    Snapshot,
    drop_unpublished_chunks,
    is_intact,
    stored_sizes,
)
from eventstore.records import ROW_OVERHEAD_BYTES, Head

# Pruning goes well below the allowance, so that it and its vacuum run seldom.
_KEPT_FRACTION = 0.75
_BYTES_PER_DELETE = 2 << 20


def prune(reader: StreamReader, fenced: Fenced, end: Head, retain_bytes: int) -> None:
    """Call just after a snapshot at `end` is published. Finishes what a crash interrupted."""
    base = _choose_base(reader, end, retain_bytes)
    if base is not None:
        # One commit moves the start of history. Rows before it are then mere litter.
        with fenced() as connection:
            position = base.head.position
            connection.execute(
                streams.update().filter_by(name=reader.name).values(pruned_through=position)
            )
            connection.execute(
                snapshots.delete().where(
                    snapshots.c.stream == reader.name, snapshots.c.position < position
                )
            )
    if _delete_pruned_events(reader, fenced, end):
        drop_unpublished_chunks(fenced, reader.name)
        reader.database.reclaim_space()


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


def _choose_base(reader: StreamReader, end: Head, retain_bytes: int) -> Snapshot | None:
    start, kept = reader.start(), reader.snapshots()
    sizes = stored_sizes(reader.database, reader.name)  # A damaged row must not cost history.
    snapshot_bytes = sum(sizes.values())
    if end.history_bytes - start.history_bytes + snapshot_bytes <= retain_bytes:
        return None
    intact = (snapshot for snapshot in reversed(kept) if is_intact(reader.database, snapshot))
    fallback = next(itertools.islice(intact, 1, None), None)
    if fallback is None:
        return None
    for snapshot in kept[: kept.index(fallback)]:
        size = end.history_bytes - snapshot.head.history_bytes + snapshot_bytes
        if size <= retain_bytes * _KEPT_FRACTION and is_intact(reader.database, snapshot):
            return snapshot
        snapshot_bytes -= sizes.get(snapshot.head.position, 0)
    return fallback


def _delete_pruned_events(reader: StreamReader, fenced: Fenced, end: Head) -> bool:
    in_stream = events.c.stream == reader.name
    through = reader.info().pruned_through
    with reader.database.reading() as connection:
        first = connection.scalar(sa.select(sa.func.min(events.c.position)).where(in_stream))
    if first is None or first > through:
        return False
    # In short transactions, so that commits go on meanwhile.
    step = max(1, _BYTES_PER_DELETE * end.position // end.history_bytes)
    for low in range(first, through + 1, step):
        high = min(low + step - 1, through)
        with fenced() as connection:
            connection.execute(
                events.delete().where(in_stream, events.c.position.between(low, high))
            )
        failpoints.reach("during-pruning")
    return True
