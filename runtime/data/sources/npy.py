"""The rows of `.npy` files."""

import bisect
import functools
import io
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from runtime.data.errors import DataError
from runtime.data.files import formats
from runtime.data.files.finding import AnyFile, look_at_each
from runtime.data.files.ranges import request_threads
from runtime.data.files.remote import RemoteFile
from runtime.data.sources.base import (
    Indexable,
    Item,
    Tracker,
    fingerprint_files,
    map_parts,
)
from runtime.wire.pb.data_pb2 import SourceMap

_READ_BYTES = 1 << 20
_LONGEST_HEADER = 1 << 14  # NumPy reads no longer one.


class _Header(NamedTuple):
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: Any
    start: int  # Of the data.
    row_bytes: int


class NpyRows(Indexable):
    def __init__(self, files: Sequence[AnyFile]) -> None:
        self._files = files
        self._starts = [0, *itertools.accumulate(header.shape[0] for header in self._headers)]
        self.length = self._starts[-1]

    @functools.cached_property
    def _headers(self) -> list[_Header]:
        """Not set in `__init__`, since the pickles of release 0.1.0 lack them."""
        return look_at_each(self._files, _read_header)

    def fingerprint(self) -> str:
        return f"{self.length} rows of {fingerprint_files(self._files)}"

    def locate(self, index: int) -> str:
        number, row = self._find(index)
        return f"{self._files[number].path!r}, row {row}"

    def source_map(self) -> SourceMap:
        return map_parts("rows", [file.path for file in self._files], self._starts)

    def read(self, indices: Sequence[int], tracker: Tracker) -> Iterator[Item]:
        runs = list(self._runs(indices))
        fetched: Any = map(self._read_run, runs)
        if isinstance(self._files[0], RemoteFile):
            fetched = request_threads().map(self._read_run, runs)
        remaining = iter(indices)
        for _, _, count in runs:
            tracker.record = index = next(remaining)
            rows = next(fetched)
            yield (index,), rows[0, ...].copy()[()]
            for place in range(1, count):
                tracker.record = index = next(remaining)
                yield (index,), rows[place, ...].copy()[()]

    def _runs(self, indices: Sequence[int]) -> Iterator[tuple[int, int, int]]:
        """Each stretch that one read can fetch: its file's number, its first row and its rows."""
        place = 0
        while place < len(indices):
            number, row = self._find(indices[place])
            count = 1
            if isinstance(indices, range):
                header = self._headers[number]
                most = _READ_BYTES // (header.row_bytes or 1) + 1
                count = min(len(indices) - place, header.shape[0] - row, most)
            yield number, row, count
            place += count

    def _read_run(self, run: tuple[int, int, int]) -> Any:
        number, row, count = run
        file, header = self._files[number], self._headers[number]
        if header.is_fortran:
            file.read_each([])  # Checks it first, since a map of a file that shrank is a bus error.
            return _mapped(file)[row : row + count]
        start = header.start + row * header.row_bytes
        (data,) = file.read_each([(start, start + count * header.row_bytes)])
        return np.ndarray((count, *header.shape[1:]), header.dtype, data)

    def _find(self, index: int) -> tuple[int, int]:
        number = bisect.bisect_right(self._starts, index) - 1
        return number, index - self._starts[number]


@functools.lru_cache(maxsize=256)
def _mapped(file: AnyFile) -> Any:
    return np.asarray(np.lib.format.open_memmap(file.path, mode="r"))


def _read_header(file: AnyFile) -> _Header:
    (head,) = file.read_each([(0, _LONGEST_HEADER)])
    stream, npy = io.BytesIO(head), np.lib.format
    try:
        version = npy.read_magic(stream)
        read = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
        shape, is_fortran, dtype = read(stream)
        if version == (3, 0):  # NumPy's only public reader of it takes a path.
            dtype = _mapped(file).dtype
        if math.prod(shape) * dtype.itemsize > file.size - stream.tell() and not dtype.hasobject:
            raise ValueError("it holds fewer rows than it says")
    except (ValueError, OSError) as error:
        raise formats.refusal(file.path, head, formats.NPY, error) from None
    is_fortran = is_fortran and len(shape) > 1
    if dtype.hasobject or (is_fortran and isinstance(file, RemoteFile)):
        raise DataError(
            f"{file.path!r} cannot be read row by row. It must be an array of plain values, and at "
            "a URL in C order. Use `Dataset.from_shards` for other forms."
        )
    if not shape:
        raise DataError(f"{file.path!r} holds a single value, so it has no rows.")
    return _Header(shape, is_fortran, dtype, stream.tell(), math.prod(shape[1:]) * dtype.itemsize)
