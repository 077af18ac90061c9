"""Snapshots as they are stored: length-prefixed parts, cut into checksummed chunks.

Chunks are written first, one short commit each. The row in `snapshots` publishes them, so a
crash part-way leaves only chunks that nothing refers to.
"""

import itertools
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple

import sqlalchemy as sa
from google.protobuf.message import Message
from zlib_ng.zlib_ng import crc32

from eventstore import failpoints
from eventstore.databases.base import Database
from eventstore.databases.schema import snapshot_chunks, snapshots
from eventstore.errors import CorruptDatabaseError, DamageError, PrunedError
from eventstore.records import Head

CHUNK_BYTES = 1 << 20
_LENGTH = struct.Struct("<Q")

# Opens a transaction that commits only while its caller owns the stream.
Fenced = Callable[[], AbstractContextManager[sa.Connection]]


class Snapshot(NamedTuple):
    stream: str
    head: Head
    size: int
    checksum: int


def list_snapshots(database: Database, stream: str) -> list[Snapshot]:
    """Oldest first."""
    query = snapshots.select().where(snapshots.c.stream == stream).order_by(snapshots.c.position)
    with database.reading() as connection:
        rows = connection.execute(query).all()
    # Damage can change the type of a SQLite value. As a 0, it fails the checksum like any other.
    numbers = ([value if isinstance(value, int) else 0 for value in row[1:]] for row in rows)
    return [Snapshot(stream, Head(*head), size, checksum) for *head, size, checksum in numbers]


def stored_sizes(database: Database, stream: str) -> dict[int, int]:
    """The bytes that each snapshot's chunks take up, by position."""
    chunk = snapshot_chunks.c
    query = sa.select(chunk.position, sa.func.sum(sa.func.length(chunk.data)))
    with database.reading() as connection:
        rows = connection.execute(query.where(chunk.stream == stream).group_by(chunk.position))
        return {position: int(size) for position, size in rows}


def write_snapshot(fenced: Fenced, stream: str, head: Head, parts: Iterable[Message]) -> Snapshot:
    """Store the state at `head`, which must already be durable."""
    key = {"stream": stream, "position": head.position}
    checksum, size = _seed(head), 0
    for number, data in enumerate(_cut(parts)):
        checksum, size = crc32(data, checksum), size + len(data)
        with fenced() as connection:
            row = {**key, "number": number, "data": data, "checksum": checksum}
            connection.execute(snapshot_chunks.insert(), row)
        failpoints.reach("during-snapshot")
    with fenced() as connection:
        described = {"event_checksum": head.checksum, "history_bytes": head.history_bytes}
        connection.execute(
            snapshots.insert(), {**key, **described, "size": size, "checksum": checksum}
        )
    return Snapshot(stream, head, size, checksum)


def drop_unpublished_chunks(fenced: Fenced, stream: str) -> bool:
    """Says whether there were any."""
    chunk = snapshot_chunks.c
    published = sa.select(snapshots.c.position).where(snapshots.c.stream == stream)
    orphaned = sa.select(chunk.position, chunk.number).where(
        chunk.stream == stream, chunk.position.not_in(published)
    )
    # A few at a time, so that commits go on meanwhile.
    some = sa.tuple_(chunk.position, chunk.number).in_(orphaned.limit(16))
    had_any = False
    while True:
        with fenced() as connection:
            delete = snapshot_chunks.delete().where(chunk.stream == stream, some)
            if connection.execute(delete).rowcount == 0:
                return had_any
        had_any = True


def read_parts(database: Database, snapshot: Snapshot) -> Iterator[bytes]:
    """The serialized parts. Each byte is checked before it is handed on."""
    buffer = bytearray()
    for data in _read_chunks(database, snapshot):
        buffer += data
        while len(buffer) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(buffer)[0]
            if len(buffer) < end:
                break
            yield bytes(buffer[_LENGTH.size : end])
            del buffer[:end]


def is_intact(database: Database, snapshot: Snapshot) -> bool:
    try:
        for _ in _read_chunks(database, snapshot):
            pass
    except (DamageError, PrunedError):
        return False
    return True


def _seed(head: Head) -> int:
    return crc32(repr(tuple(head)).encode())


def _cut(parts: Iterable[Message]) -> Iterator[bytes]:
    buffer = bytearray()
    for part in parts:
        serialized = part.SerializeToString()
        buffer += _LENGTH.pack(len(serialized))
        buffer += serialized
        while len(buffer) >= CHUNK_BYTES:
            yield bytes(buffer[:CHUNK_BYTES])
            del buffer[:CHUNK_BYTES]
    if buffer:
        yield bytes(buffer)


def _read_chunks(database: Database, snapshot: Snapshot) -> Iterator[bytes]:
    def damage(problem: str) -> DamageError:
        return DamageError(snapshot.stream, snapshot.head.position, f"its snapshot {problem}")

    chunk = snapshot_chunks.c
    query = sa.select(chunk.data, chunk.checksum).where(
        chunk.stream == snapshot.stream, chunk.position == snapshot.head.position
    )
    checksum, size = _seed(snapshot.head), 0
    for number in itertools.count():
        try:
            with database.reading() as connection:
                row = connection.execute(query.where(chunk.number == number)).first()
        except CorruptDatabaseError:
            raise damage(f"has an unreadable chunk {number}") from None
        if row is None and snapshot not in list_snapshots(database, snapshot.stream):
            raise PrunedError(
                f"the snapshot of stream {snapshot.stream!r} at position {snapshot.head.position} "
                "was pruned while it was being read. A larger --retain keeps more history."
            )
        if row is None:
            raise damage(f"lacks chunk {number}")
        data = row.data if isinstance(row.data, bytes) else b""
        checksum, size = crc32(data, checksum), size + len(data)
        is_last = (size, checksum) == (snapshot.size, snapshot.checksum)
        if checksum != row.checksum or (len(data) < CHUNK_BYTES and not is_last):
            raise damage(f"fails its checksum in chunk {number}")
        yield data
        if is_last:
            return
