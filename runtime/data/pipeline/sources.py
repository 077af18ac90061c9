"""Where records come from.

Every record has a source index. For an indexable source that is its place in the source. For a
streamed one it is the split's number times 2**32, plus the record's place within the split.
"""

import bisect
import ctypes
import functools
import hashlib
import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from runtime.data.errors import DataError
from runtime.data.pipeline.files import File, portable_names
from runtime.wire.pb.data_pb2 import SourceMap

SPLIT_SHIFT = 32

# A value on its way through the pipeline, with the indices of the records that went into it.
Item = tuple[tuple[int, ...], Any]


NO_RECORD = -1


class Tracker(ctypes.Structure):
    """Where a pipeline has got to. A runner keeps it in shared memory, to outlive a crash."""

    _fields_ = (("record", ctypes.c_int64), ("lines_end", ctypes.c_int64))
    record: int  # The source index being worked on, so that a failure can name it.
    lines_end: int  # From a source of lines: the index that follows a split's last line.


class Source(ABC):
    @abstractmethod
    def fingerprint(self) -> str:
        """Readable, and the same wherever the data is mounted."""

    @abstractmethod
    def locate(self, index: int) -> str:
        """Name a record for a person."""

    @abstractmethod
    def source_map(self) -> SourceMap: ...


class Indexable(Source):
    length: int
    keeps_records = False

    @abstractmethod
    def read(self, indices: Iterable[int], tracker: Tracker) -> Iterator[Item]: ...

    def locate(self, index: int) -> str:
        return f"record {index}"


class Streamed(Source):
    splits: int

    @abstractmethod
    def read(self, split: int, tracker: Tracker) -> Iterator[Item]: ...

    @abstractmethod
    def name_split(self, split: int) -> str: ...


class Items(Indexable):
    def __init__(self, items: Any) -> None:
        self.items = items
        self.length = len(items)
        self.keeps_records = not isinstance(items, range)

    def fingerprint(self) -> str:
        return repr(self.items) if isinstance(self.items, range) else f"{self.length} items"

    def source_map(self) -> SourceMap:
        return SourceMap(kind="items")

    def read(self, indices: Iterable[int], tracker: Tracker) -> Iterator[Item]:
        items = self.items
        for index in indices:
            tracker.record = index
            yield (index,), items[index]


class NpyRows(Indexable):
    def __init__(self, files: Sequence[File]) -> None:
        self._files = files
        self._starts = [0, *itertools.accumulate(len(_map_array(file)) for file in files)]
        self.length = self._starts[-1]

    def fingerprint(self) -> str:
        return f"{self.length} rows of {fingerprint_files(self._files)}"

    def locate(self, index: int) -> str:
        file, row = self._find(index)
        return f"{file.path!r}, row {row}"

    def source_map(self) -> SourceMap:
        return map_parts("rows", [file.path for file in self._files], self._starts)

    def read(self, indices: Iterable[int], tracker: Tracker) -> Iterator[Item]:
        for index in indices:
            tracker.record = index
            file, row = self._find(index)
            file.check_unchanged()  # Before, since a file that shrank would be a bus error.
            yield (index,), np.array(_map_array(file)[row])[()]

    def _find(self, index: int) -> tuple[File, int]:
        number = bisect.bisect_right(self._starts, index) - 1
        return self._files[number], index - self._starts[number]


@functools.lru_cache(maxsize=256)
def _map_array(file: File) -> Any:
    try:
        array = np.lib.format.open_memmap(file.path, mode="r")
    except ValueError as error:
        raise DataError(
            f"{file.path!r} cannot be read row by row: {error}. It must be one uncompressed array "
            "of plain values, as `numpy.save` writes. Use `Dataset.from_shards` for other forms."
        ) from None
    if array.ndim == 0:
        raise DataError(f"{file.path!r} holds a single value, so it has no rows.")
    return array


class Shards(Streamed):
    def __init__(self, shards: Sequence[Any], read: Callable[[Any], Iterable[Any]]) -> None:
        self._shards = shards
        self._read = read
        self.splits = len(shards)

    def fingerprint(self) -> str:
        return f"{self.splits} shards, {_digest(_portable_names(self._shards))}"

    def name_split(self, split: int) -> str:
        shard = self._shards[split]
        label = os.fspath(shard) if isinstance(shard, os.PathLike) else shard
        return f"shard {split}" + (f" ({label!r:.200})" if isinstance(label, str | int) else "")

    def locate(self, index: int) -> str:
        split, place = divmod(index, 1 << SPLIT_SHIFT)
        return f"{self.name_split(split)}, record {place}"

    def source_map(self) -> SourceMap:
        starts = range(0, self.splits << SPLIT_SHIFT, 1 << SPLIT_SHIFT)
        return map_parts("shards", map(self.name_split, range(self.splits)), starts)

    def read(self, split: int, tracker: Tracker) -> Iterator[Item]:
        index = tracker.record = split << SPLIT_SHIFT
        for value in self._read(self._shards[split]):
            yield (index,), value
            index = tracker.record = index + 1


def _portable_names(shards: Sequence[Any]) -> list[str]:
    """The strings and numbers in the shards, less the folder that all their paths share."""
    names = [name for shard in shards for name in (*_names_in(shard), "")]
    levels = zip(*(name.split("/")[:-1] for name in names if "/" in name), strict=False)
    shared = [level[0] for level in itertools.takewhile(lambda level: len(set(level)) == 1, levels)]
    return [name.removeprefix("".join(f"{folder}/" for folder in shared)) for name in names]


def _names_in(value: Any) -> Iterator[str]:
    # Other objects are left out: they may print an address, which differs from run to run.
    if isinstance(value, os.PathLike):
        yield str(os.fspath(value))
    elif isinstance(value, str | int | float | range | np.number):
        yield str(value)
    elif isinstance(value, tuple | list | dict):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _names_in(item)


def fingerprint_files(files: Sequence[File]) -> str:
    described = (f"{name} {f.size}" for name, f in zip(portable_names(files), files, strict=True))
    return f"{len(files)} files, {sum(file.size for file in files)} bytes, {_digest(described)}"


def map_parts(kind: str, names: Iterable[str], starts: Iterable[int]) -> SourceMap:
    parts = (
        SourceMap.Part(name=name.encode(errors="backslashreplace").decode(), first_index=start)
        for name, start in zip(names, starts, strict=False)
    )
    return SourceMap(kind=kind, parts=parts)


def _digest(names: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(names).encode(errors="surrogatepass")).hexdigest()[:12]
