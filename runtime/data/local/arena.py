"""The shared memory of one worker: it fills blocks, and the trainer reads them in place.

It is an anonymous file, so /dev/shm's size does not matter and nothing outlasts a SIGKILL. Blocks
are used again once the trainer lets go of them, since new pages cost more than copying does.
"""

import ctypes
import mmap
import os
import weakref
from collections import defaultdict, deque

import numpy as np
from numpy.typing import NDArray

from runtime.data.sources.base import Tracker

LOADING, IDLE = -1, 0  # In place of the number of a read.
_FIRST_BYTES = 16 << 20
_MOST_IDLE_BYTES = 256 << 20

Bytes = NDArray[np.uint8]


class Header(ctypes.Structure):
    """What the trainer can learn of a worker that is stuck or dead."""

    _fields_ = (
        ("tracker", Tracker),
        ("read", ctypes.c_int64),
        ("pid", ctypes.c_int64),
        ("status", ctypes.c_int64),
    )
    tracker: Tracker
    read: int
    pid: int
    status: int  # Its exit status, or minus the signal.


def header_of(descriptor: int) -> Header:
    return Header.from_buffer(mmap.mmap(descriptor, mmap.PAGESIZE))


class _Mapping:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._map = mmap.mmap(descriptor, 0)

    def view(self, start: int, size: int) -> Bytes:
        if start + size > len(self._map):
            self._map = mmap.mmap(self._descriptor, 0)  # Earlier views keep the earlier map.
        return np.frombuffer(self._map, np.uint8, size, start)

    def _give_back(self, start: int, size: int) -> None:
        if size > 0 and hasattr(mmap, "MADV_REMOVE"):
            self.view(start, size)
            self._map.madvise(mmap.MADV_REMOVE, start, size)


class Allocator(_Mapping):
    """The worker's side. Sizes are powers of two, whose unused ends take no memory."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor)
        self._end = mmap.PAGESIZE
        self._sizes: dict[int, int] = {}  # Of each block, by its start.
        self._warm: dict[int, list[int]] = defaultdict(list)
        self._cold: dict[int, list[int]] = defaultdict(list)  # Their pages have been given back.
        self._warm_bytes = 0

    def allocate(self, size: int) -> tuple[int, Bytes]:
        rounded = max(1 << (size - 1).bit_length(), mmap.PAGESIZE)
        if self._warm[rounded]:
            start = self._warm[rounded].pop()
            self._warm_bytes -= rounded
        elif self._cold[rounded]:
            start = self._cold[rounded].pop()
        else:
            start, self._end = self._end, self._end + rounded
            self._sizes[start] = rounded
            if self._end > os.fstat(self._descriptor).st_size:
                os.ftruncate(self._descriptor, max(2 * self._end, _FIRST_BYTES))
        return start, self.view(start, size)

    def free(self, start: int) -> None:
        size = self._sizes[start]
        if self._warm_bytes < _MOST_IDLE_BYTES:
            self._warm[size].append(start)
            self._warm_bytes += size
        else:
            self._give_back(start, size)
            self._cold[size].append(start)


class Leases(_Mapping):
    """The trainer's side. A block stays as it is for as long as any view of it lives."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor)
        self.returned: deque[int] = deque()  # Any thread may drop the last view.
        self._lent: dict[int, tuple[int, weakref.ref[Bytes]]] = {}

    def lease(self, start: int, size: int) -> Bytes:
        block, returned = self.view(start, size), self.returned
        self._lent[start] = size, weakref.ref(block, lambda _: returned.append(start))
        return block

    def give_back_the_rest(self) -> None:
        """Once the worker has ended, so that a batch that is kept holds only its own memory."""
        lent = [(start, size) for start, (size, block) in self._lent.items() if block() is not None]
        place = mmap.PAGESIZE
        for start, size in sorted([*lent, (os.fstat(self._descriptor).st_size, 0)]):
            self._give_back(place, start - place)
            place = start + -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
