"""The rows of a SQLite file, read from its pages without SQLite.

SQLite reaches a row through trees whose inner pages can lie anywhere in the file, so a file that
lacks its last tenth may yield no row at all. The leaves that hold the rows describe themselves.
This follows SQLite's "Database File Format", for the types of value that a journal stores.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

Row = tuple[int | str | bytes, ...]

_MAGIC = b"SQLite format 3\0"
_TABLE_LEAF = b"\x0d"
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_WAL_HEADER = struct.Struct(">16x8s8x")  # Its salt.
_FRAME_HEADER = struct.Struct(">II8s8x")  # A page's number, the pages in all at a commit, a salt.


class Pages:
    """A SQLite file and its WAL. A row may be stale or damaged, which only its checksum tells."""

    def __init__(self, file: BinaryIO, wal: BinaryIO | None) -> None:
        """Raises `ValueError` if the file is not SQLite's."""
        header = file.read(32)
        size = int.from_bytes(header[16:18])
        self.size = 65_536 if size == 1 else size
        if len(header) < 32 or not header.startswith(_MAGIC) or self.size < 512:
            raise ValueError("not a SQLite file")
        self.count = int.from_bytes(header[28:32])  # How many there should be.
        self._usable = self.size - header[20]
        self._file, self._file_bytes = file, os.fstat(file.fileno()).st_size
        self._newer: dict[int, tuple[BinaryIO, int]] = {}
        if wal is not None:
            self._read_wal(wal)

    def numbers(self) -> list[int]:
        """Of the pages that are there, whole or in part."""
        return sorted({*range(1, -(-self._file_bytes // self.size) + 1), *self._newer})

    def is_cut_short(self) -> bool:
        beyond = range(self._file_bytes // self.size + 1, self.count + 1)
        return any(number not in self._newer for number in beyond)

    def rows(self, number: int) -> Iterator[Row]:
        """Those of one page that are whole, whatever their table."""
        page = self._read(number)
        if page.startswith(_TABLE_LEAF):
            for at in range(8, min(len(page), 8 + 2 * int.from_bytes(page[3:5])), 2):
                with suppress(IndexError, ValueError):
                    yield _decode(self._record(page, int.from_bytes(page[at : at + 2])))

    def _read(self, number: int) -> bytes:
        file, offset = self._newer.get(number) or (self._file, (number - 1) * self.size)
        return os.pread(file.fileno(), self._usable, offset)

    def _read_wal(self, wal: BinaryIO) -> None:
        uncommitted = {}
        with suppress(struct.error):  # The WAL's end.
            (salt,) = _WAL_HEADER.unpack(wal.read(_WAL_HEADER.size))
            while True:
                number, count, its_salt = _FRAME_HEADER.unpack(wal.read(_FRAME_HEADER.size))
                uncommitted[number] = wal, wal.tell()
                if its_salt != salt or len(wal.read(self.size)) < self.size:
                    return
                if count:
                    self._newer |= uncommitted
                    self.count, uncommitted = count, {}

    def _record(self, page: bytes, at: int) -> bytes:
        size, at = _varint(page, at)
        _, at = _varint(page, at)
        local, most = size, self._usable - 35
        if size > most:
            least = (self._usable - 12) * 32 // 255 - 23
            local = least + (size - least) % (self._usable - 4)
            local = local if local <= most else least
        if size > self.count * self.size or len(page) < at + local + 4 * (local < size):
            raise ValueError("the cell is not whole")
        parts, link = [page[at : at + local]], page[at + local : at + local + 4]
        for left in range(size - local, 0, 4 - self._usable):
            number = int.from_bytes(link)
            overflow = self._read(number) if number else b""
            if len(overflow) < min(4 + left, self._usable):
                raise ValueError("the rest of the row is lost")
            link = overflow[:4]
            parts.append(overflow[4 : 4 + left])
        return b"".join(parts)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number = 0
    for end in range(at, at + 8):
        number = number << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return number, end + 1
    return number << 8 | data[at + 8], at + 9


def _decode(record: bytes) -> Row:
    header_end, at = _varint(record, 0)
    values, start = list[int | str | bytes](), header_end
    while at < header_end:
        serial, at = (record[at], at + 1) if record[at] < 0x80 else _varint(record, at)
        if serial >= 12:
            end = start + (serial - 12) // 2
            values.append(record[start:end].decode() if serial % 2 else record[start:end])
        elif serial in _INTEGER_BYTES:
            end = start + _INTEGER_BYTES[serial]
            values.append(int.from_bytes(record[start:end], signed=True))
        elif serial in (8, 9):
            end = start
            values.append(serial - 8)
        else:
            raise ValueError("a journal stores no such value")
        start = end
    return tuple(values)
