"""Writing a chunk's elements one after another."""

import mmap
from typing import Any

from xxhash import xxh3_64_intdigest

from runtime.data.encoding.elements import encode
from runtime.data.errors import DataError

CHUNK_BYTES = 2 << 20
CHUNK_ELEMENTS = 4096
MAX_ELEMENT_BYTES = 256 << 20
BUFFER_BYTES = 2 * MAX_ELEMENT_BYTES  # Only the part in use takes memory.


class RowSink:
    """Writes from where the buffer stands."""

    def __init__(self, buffer: mmap.mmap, chunk_bytes: int) -> None:
        self._buffer = buffer
        self._view = memoryview(buffer)
        self._write = buffer.write
        self._start = self._end = buffer.tell()  # Of the last element.
        self._full_at = self._start + min(chunk_bytes or CHUNK_BYTES, CHUNK_BYTES)
        self._count = 0
        self.is_full = False

    def add(self, value: Any, digest: int) -> int:
        start = self._start = self._end
        try:
            encode(value, self._write)
            end = self._end = self._buffer.tell()
        except BaseException as error:
            self._buffer.seek(start)
            if str(error) != "data out of range":  # mmap's word for having no more room.
                raise
            end = BUFFER_BYTES
        if end - start > MAX_ELEMENT_BYTES:
            self._buffer.seek(start)
            raise DataError(f"an element is over {MAX_ELEMENT_BYTES >> 20} MiB. Cut it into parts.")
        self._count += 1
        self.is_full = end >= self._full_at or self._count >= CHUNK_ELEMENTS
        return xxh3_64_intdigest(self._view[start:end], digest) & 0xFFFFFFFF

    def undo(self) -> None:
        self._buffer.seek(self._start)
        self._end = self._start
        self._count -= 1
        self.is_full = False
