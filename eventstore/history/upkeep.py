"""Copying a journal, live or damaged, to a new one. It needs no server."""

import secrets
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field

import sqlalchemy as sa
from google.protobuf.empty_pb2 import Empty

from eventstore.databases.base import Database
from eventstore.databases.schema import events, streams
from eventstore.errors import DamageError, PrunedError
from eventstore.history.reader import (
    PAGE_BYTES,
    PAGE_ROWS,
    Progress,
    StreamReader,
    consistent_ends,
    known_end,
)
from eventstore.history.snapshots import Snapshot, read_parts, write_snapshot
from eventstore.journal import StreamInfo, list_streams
from eventstore.records import Head, Record, chain

COPY_ATTEMPTS = 5  # A live server's pruning can overtake a copy, which then begins again.


@dataclass
class Copied:
    stream: str
    first: int  # The positions of the events that the copy has.
    last: int
    snapshots: int = 0
    new_identity: bool = False
    left_out: list[str] = field(default_factory=list)


def copy(source: Database, target: Database, *, salvage: bool, progress: Progress) -> list[Copied]:
    """All streams as they stood at one moment, in one transaction. Every row is checked."""
    for _ in range(COPY_ATTEMPTS - 1):
        with suppress(PrunedError):
            return _copy(source, target, salvage, progress)
    return _copy(source, target, salvage, progress)


def _copy(source: Database, target: Database, salvage: bool, progress: Progress) -> list[Copied]:
    known = {s.name: known_end(StreamReader(source, s.name)) for s in list_streams(source)}
    # A stream that was born since may have events that others' depend on.
    ends = {name: max(end, known.get(name, 0)) for name, end in consistent_ends(source).items()}
    copiers = [
        _Copier(StreamReader(source, name), end, salvage, progress)
        for name, end in (known | ends).items()
    ]
    with target.writing() as connection:
        return [copier.write(connection) for copier in copiers]


class _Copier:
    def __init__(self, reader: StreamReader, end: int, salvage: bool, progress: Progress) -> None:
        self._reader, self._progress = reader, progress
        self._info: StreamInfo = reader.info()
        pruned = self._info.pruned_through
        if pruned > end:
            raise PrunedError(f"stream {reader.name!r} is pruned faster than it can be copied.")
        self._snapshots = [s for s in reader.snapshots() if pruned <= s.head.position <= end]
        self._result = Copied(reader.name, pruned + 1, end)
        if salvage:
            self._find_what_is_whole()
        elif pruned and reader.start().position != pruned:
            self._check_not_overtaken()
            raise DamageError(reader.name, pruned, "its snapshot is missing")

    def write(self, connection: sa.Connection) -> Copied:
        result, name = self._result, self._reader.name
        identity = secrets.token_hex(16) if result.new_identity else self._info.identity
        row = self._info._replace(
            identity=identity,
            owner_key=0,
            database_run="",
            reached=result.last,
            pruned_through=result.first - 1,
        )
        connection.execute(streams.insert(), row._asdict())
        head = self._start()
        checksum = Head.empty(identity).checksum if head.position == 0 else head.checksum
        for snapshot in [*self._snapshots, None]:
            through = result.last if snapshot is None else snapshot.head.position
            for page in self._pages(head, through):
                rows = []
                for record in page:
                    checksum = chain(checksum, *record[:-1])
                    rows.append({**record._asdict(), "stream": name, "checksum": checksum})
                connection.execute(events.insert(), rows)
                head = Head(record.position, record.checksum, 0)
            if snapshot is not None:
                # A message with no fields keeps all bytes as they are, whatever the role.
                parts = map(Empty.FromString, read_parts(self._reader.database, snapshot))
                at = snapshot.head._replace(checksum=checksum)
                write_snapshot(lambda: nullcontext(connection), name, at, parts)
                result.snapshots += 1
        return result

    def _start(self) -> Head:
        if self._result.first == 1:
            return Head.empty(self._info.identity)
        return self._snapshots[0].head

    def _pages(self, head: Head, through: int) -> Iterator[list[Record]]:
        page, size = [], 0
        for record in self._reader.records(head, through):
            page.append(record)
            size += len(record.payload)
            if len(page) == PAGE_ROWS or size > PAGE_BYTES or record.position == through:
                self._progress(self._reader.name, record.position, self._result.last)
                yield page
                page, size = [], 0

    def _check_not_overtaken(self) -> None:
        if self._reader.info().pruned_through != self._info.pruned_through:
            raise PrunedError(
                f"stream {self._reader.name!r} is pruned faster than it can be copied."
            )

    def _find_what_is_whole(self) -> None:
        result = self._result
        self._snapshots = [snapshot for snapshot in self._snapshots if self._is_whole(snapshot)]
        self._check_not_overtaken()
        if result.first > 1 and not self._snapshots:
            result.left_out.append(
                "everything, since no snapshot is whole and the start was pruned"
            )
            result.first, result.last, result.new_identity = 1, 0, True
        elif result.first > 1 and (base := self._snapshots[0].head.position) >= result.first:
            result.left_out.append(
                f"events {result.first} to {base}, which have no whole snapshot before them"
            )
            result.first = base + 1
        try:
            for _ in self._pages(self._start(), result.last):
                pass
        except DamageError as damage:
            result.left_out.append(
                f"events {damage.position} to {result.last}, "
                f"since at position {damage.position} {damage.problem}"
            )
            result.last, result.new_identity = damage.position - 1, True
            self._snapshots = [s for s in self._snapshots if s.head.position <= result.last]

    def _is_whole(self, snapshot: Snapshot) -> bool:
        try:
            for _ in read_parts(self._reader.database, snapshot):
                pass
        except DamageError as damage:
            self._result.left_out.append(
                f"the snapshot at position {damage.position}, which is damaged"
            )
            return False
        return True
