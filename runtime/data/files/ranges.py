"""A seekable stream over ranged requests, which are sent before their bytes are needed."""

import bisect
import functools
import io
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from runtime.data.files.local import Extent

REQUESTS_AT_ONCE = 64
_HELD_BYTES = 2 << 20  # By one stream, over all its extents.
_SMALLEST_REQUEST = 1 << 17


@functools.cache
def request_threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(REQUESTS_AT_ONCE, "perdure-request")


os.register_at_fork(after_in_child=request_threads.cache_clear)


class RangeStream(io.RawIOBase):
    """Each extent is read from start to stop, perhaps in turns with the others, as columns are.

    Bytes outside them cost a request when they are read.
    """

    def __init__(self, fetch: Callable[[int, int], bytes], size: int, extents: Sequence[Extent]):
        self._fetch, self._size, self._place = fetch, size, 0
        self._extents = _joined(extents)
        self._step = max(_HELD_BYTES // 2 // max(len(self._extents), 1), _SMALLEST_REQUEST)
        self._requests: list[dict[int, Future[bytes]]] = [{} for _ in self._extents]
        for number, (start, _) in enumerate(self._extents):
            self._request(number, start)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._place = offset + (0, self._place, self._size)[whence]
        return self._place

    def readinto(self, buffer: Any) -> int:
        place = self._place
        stop = min(place + len(buffer), self._size)
        number = bisect.bisect_right(self._extents, (place, self._size)) - 1
        if number >= 0 and place < self._extents[number][1]:
            start = place - (place - self._extents[number][0]) % self._step
            data = memoryview(self._request(number, start).result())[place - start : stop - start]
        else:
            data = memoryview(self._fetch(place, stop) if place < stop else b"")
        buffer[: len(data)] = data
        self._place += len(data)
        return len(data)

    def _request(self, number: int, start: int) -> Future[bytes]:
        """Also asks for the block after that one, and forgets all others of the extent."""
        stop, sent = self._extents[number][1], self._requests[number]
        self._requests[number] = {
            at: sent.get(at)
            or request_threads().submit(self._fetch, at, min(at + self._step, stop))
            for at in (start, start + self._step)
            if at < stop
        }
        return self._requests[number][start]


def _joined(extents: Sequence[Extent]) -> list[Extent]:
    """Neighbours become one where a single request can fetch them."""
    joined: list[Extent] = []
    for start, stop in sorted(extent for extent in extents if extent[0] < extent[1]):
        if joined and start - joined[-1][1] < 1024 and stop - joined[-1][0] <= _SMALLEST_REQUEST:
            start = joined.pop()[0]
        joined.append((start, stop))
    return joined
