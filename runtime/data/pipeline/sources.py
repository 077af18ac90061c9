"""Where records come from.

Every record has a source index. For an indexable source that is its place in the source. For a
streamed one it is the split's number times 2**32, plus the record's place within the split.
"""

import bisect
import ctypes
import dataclasses
import functools
import hashlib
import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from types import SimpleNamespace
from typing import Any

import numpy as np

from runtime.data.copies import attributes_of, private_copy
from runtime.data.errors import DataError
from runtime.data.pipeline.content import describe_columns, describe_content, describe_files
from runtime.data.pipeline.fetching import GROUP_RECORDS, fetch_group, fetches_groups
from runtime.data.pipeline.files import File, portable_names
from runtime.wire.pb.data_pb2 import SourceMap

SPLIT_SHIFT = 32

_STORES = (list, np.ndarray)  # Their records outlive a reading of them.
_UNNAMED = "..."
_LABEL_LENGTH, _LABEL_ITEMS, _MAX_PATH = 200, 8, 4096

# A value on its way through the pipeline, with the indices of the records that went into it.
Item = tuple[tuple[int, ...], Any]


NO_RECORD = -1


class Tracker(ctypes.Structure):
    """Where a pipeline has got to. A runner keeps it in shared memory, to outlive a crash."""

    _fields_ = (("record", ctypes.c_int64), ("lines_end", ctypes.c_int64))
    record: int  # The source index being worked on, so that a failure can name it.
    lines_end: int  # From a source of lines: the index that follows a split's last line.


class Source(ABC):
    _files: Sequence[File] = ()

    @abstractmethod
    def fingerprint(self) -> str:
        """Readable, and the same wherever the data is mounted."""

    @abstractmethod
    def locate(self, index: int) -> str:
        """Name a record for a person."""

    @abstractmethod
    def source_map(self) -> SourceMap: ...

    def content(self) -> dict[str, str]:
        """What tells this data from other data with the same fingerprint."""
        return {"content": describe_files(self._files)}

    def user_objects(self) -> dict[str, Any]:
        return {}

    def datasets(self) -> Sequence[Any]:
        """What PyTorch would call the dataset: one for each split, one for all, or none."""
        return ()

    @property
    def reads_groups(self) -> bool:
        return False


class Indexable(Source):
    length: int
    keeps_records = False

    @abstractmethod
    def read(self, indices: Sequence[int], tracker: Tracker) -> Iterator[Item]: ...

    def locate(self, index: int) -> str:
        return f"record {index}"


class Streamed(Source):
    splits: int

    @abstractmethod
    def read(self, split: int, tracker: Tracker) -> Iterator[Item]: ...

    def read_copies(self, split: int, tracker: Tracker) -> Iterator[Item]:
        """As `read`, for a step that may change records in place."""
        return self.read(split, tracker)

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

    def content(self) -> dict[str, str]:
        if isinstance(self.items, range):
            return {}
        return {"content": describe_content(self.items), "columns": describe_columns(self.items)}

    def user_objects(self) -> dict[str, Any]:
        return {"items": self.items}

    def datasets(self) -> Sequence[Any]:
        return (self.items,)

    @property
    def reads_groups(self) -> bool:
        return self.keeps_records and fetches_groups(self.items)

    def read(self, indices: Sequence[int], tracker: Tracker) -> Iterator[Item]:
        return (self._read_groups if self.reads_groups else self._read_each)(indices, tracker)

    def _read_each(self, indices: Sequence[int], tracker: Tracker) -> Iterator[Item]:
        items = self.items
        for index in indices:
            tracker.record = index
            yield (index,), items[index]

    def _read_groups(self, indices: Sequence[int], tracker: Tracker) -> Iterator[Item]:
        for start in range(0, len(indices), GROUP_RECORDS):
            group = indices[start : start + GROUP_RECORDS]
            records = fetch_group(self.items, group)
            for index in group:
                tracker.record = index
                yield (index,), next(records)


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

    def read(self, indices: Sequence[int], tracker: Tracker) -> Iterator[Item]:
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
        label = _label(shard := self._shards[split])
        if label in (_UNNAMED, ""):
            return f"shard {split}"
        return f"shard {split} " + (label if isinstance(shard, tuple) else f"({label})")

    def content(self) -> dict[str, str]:
        return {"content": describe_content(self._shards)}

    def user_objects(self) -> dict[str, Any]:
        return {"read": self._read, "shards": self._shards}

    def datasets(self) -> Sequence[Any]:
        return self._shards

    def locate(self, index: int) -> str:
        split, place = divmod(index, 1 << SPLIT_SHIFT)
        return f"{self.name_split(split)}, record {place}"

    def source_map(self) -> SourceMap:
        starts = range(0, self.splits << SPLIT_SHIFT, 1 << SPLIT_SHIFT)
        return map_parts("shards", map(self.name_split, range(self.splits)), starts)

    def read(self, split: int, tracker: Tracker) -> Iterator[Item]:
        return self._records(split, tracker, copy_stored=False)

    def read_copies(self, split: int, tracker: Tracker) -> Iterator[Item]:
        return self._records(split, tracker, copy_stored=True)

    def _records(self, split: int, tracker: Tracker, *, copy_stored: bool) -> Iterator[Item]:
        index = tracker.record = split << SPLIT_SHIFT
        records = self._read(shard := self._shards[split])
        if copy_stored and (isinstance(shard, _STORES) or isinstance(records, _STORES)):
            records = map(private_copy, records)
        for value in records:
            yield (index,), value
            index = tracker.record = index + 1


def _label(shard: Any, depth: int = 0) -> str:
    """Short, and without what may print an address or a lot of data."""
    if isinstance(shard, os.PathLike):
        shard = os.fspath(shard)
    if isinstance(shard, np.generic):
        shard = shard.item()
    if shard is None or isinstance(shard, str | bytes | int | float | range | slice | date):
        text = repr(shard[:_MAX_PATH] if isinstance(shard, str | bytes) else shard)
        half = _LABEL_LENGTH // 2
        return text if len(text) <= _LABEL_LENGTH else f"{text[:half]}...{text[-half:]}"
    if dataclasses.is_dataclass(type(shard)) or isinstance(shard, SimpleNamespace):
        shard = attributes_of(shard)
    if not isinstance(shard, tuple | list | dict) or depth > 2:
        return _UNNAMED
    if isinstance(shard, dict):
        labels = (f"{key}={_label(item, depth + 1)}" for key, item in shard.items())
    else:
        labels = (_label(item, depth + 1) for item in shard)
    shown = [*itertools.islice(labels, _LABEL_ITEMS), *[_UNNAMED] * (len(shard) > _LABEL_ITEMS)]
    return f"({', '.join(shown)})" if depth or isinstance(shard, tuple) else ", ".join(shown)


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
