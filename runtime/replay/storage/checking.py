"""Checking events that nobody needs to see, several times faster than reading them.

Each checksum is a CRC that goes on from the one before. So a run of rows has the checksum of its
last if the database joins them, as `records.chain` would, and we take one CRC of the whole.
"""

from contextlib import suppress

import sqlalchemy as sa
from zlib_ng.zlib_ng import crc32

from eventstore.errors import CorruptDatabaseError, DamageError
from eventstore.history.reader import PAGE_BYTES, PAGE_ROWS, StreamReader
from eventstore.records import Head

_COLUMNS = "position, epoch, time, kind, subjects, cause"
_ROWS = "FROM events WHERE stream = :stream AND position > :after AND position <= :through"
_SIZE = sa.text(f"SELECT sum(length(payload)) {_ROWS}")
_JOINED = {
    # One flipped bit turns text into a blob, which joins alike but which a search would miss.
    "sqlite": sa.text(
        "SELECT CAST(group_concat("
        f"printf('%d\n%d\n%d\n%s\n%s\n%s\n', {_COLUMNS}) || payload, '') AS BLOB) "
        f"{_ROWS} AND kind < x'' AND subjects < x''"
    ),
    "postgresql": sa.text(
        f"SELECT string_agg(convert_to(concat_ws('\n', {_COLUMNS}, ''), 'UTF8') || payload, "
        f"''::bytea ORDER BY position) {_ROWS}"
    ),
}


class Checker:
    """Finds a stream's first damaged event, in one pass however many searches ask."""

    def __init__(self, reader: StreamReader, first: int) -> None:
        self._reader = reader
        self._first = first
        self._head: Head | None = None  # Events are sound up to here.
        self._damage: DamageError | None = None

    def first_damage(self, through: int) -> DamageError | None:
        try:
            while self._damage is None:
                head = self._head = self._head or self._reader.head_at(self._first)
                if head.position >= through:
                    break
                self._head = self._advance(head, min(head.position + PAGE_ROWS, through))
        except DamageError as damage:
            self._damage = damage
        return self._damage if self._damage and self._damage.position <= through else None

    def _advance(self, head: Head, through: int) -> Head:
        reader = self._reader
        values = {"stream": reader.name, "after": head.position, "through": through}
        with suppress(CorruptDatabaseError):
            with reader.database.reading() as connection:
                is_small = (connection.scalar(_SIZE, values) or 0) <= PAGE_BYTES
                joined = is_small and connection.scalar(_JOINED[connection.dialect.name], values)
            if joined and (checksum := crc32(joined, head.checksum)) == reader.checksum_at(through):
                return Head(through, checksum, 0)
        # Large rows gain nothing by being joined, and damage has to be pinned to its row.
        for record in reader.records(head, through):
            head = Head(record.position, record.checksum, 0)
        return head
