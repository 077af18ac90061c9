"""What every source offers.

Every record has a source index. For an indexable source that is its place in the source. For a
streamed one it is the split's number times 2**32, plus the record's place within the split.
"""

import ctypes
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from runtime.data.copies import private_copy
from runtime.data.files.finding import AnyFile, portable_names
from runtime.data.sources.content import describe_files
from runtime.wire.pb.data_pb2 import SourceMap

T = TypeVar("T")

SPLIT_SHIFT = 32

# A value on its way through the pipeline, with the indices of the records that went into it.
Item = tuple[tuple[int, ...], Any]

NO_RECORD = -1


class Block(NamedTuple):
    """Consecutive records of a split, read but not yet parsed. Shuffling draws from one block."""

    size: int
    take: Callable[[Sequence[int]], Iterable[Item]]  # The records at those places in it.

    @classmethod
    def of(cls, items: Sequence[Item]) -> "Block":
        return cls(len(items), lambda places: map(items.__getitem__, places))


class BlockLimit(NamedTuple):
    records: int
    size: int  # In bytes, roughly.


class Tracker(ctypes.Structure):
    """Where a pipeline has got to. A runner keeps it in shared memory, to outlive a crash."""

    _fields_ = (("record", ctypes.c_int64), ("lines_end", ctypes.c_int64))
    record: int  # The source index being worked on, so that a failure can name it.
    lines_end: int  # From a source of lines: the index that follows a split's last line.
    # Records that the reader will drop. An error in one is passed over, and its value is None.
    excused: frozenset[int] = frozenset()

    @property
    def is_excused(self) -> bool:
        return self.record in self.excused


class Source(ABC):
    _files: Sequence[AnyFile] = ()
    needs_lanes = False  # Whether it came after release 0.1.0, and so has no other order to keep.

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
        return describe_files(self._files)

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
    sizes: Sequence[int] | None = None  # Of each split: bytes, unless it runs user code.
    counts: Sequence[int] | None = None  # The records in each split.
    runs_user_code = False
    open_bytes = 4 << 20  # What a data worker holds for a large split that is being read.

    @abstractmethod
    def read(self, split: int, tracker: Tracker) -> Iterator[Item]: ...

    def read_copies(self, split: int, tracker: Tracker) -> Iterator[Item]:
        """As `read`, for a step that may change records in place."""
        return self.read(split, tracker)

    def blocks(self, split: int, tracker: Tracker, most: BlockLimit) -> Iterator[Block]:
        """The same records in blocks. Saved positions depend on where those end."""
        items = self.read(split, tracker)
        if self.runs_user_code:
            items = held(items)
        return map(Block.of, gathered(items, lambda item: _weigh(item[1]), most))

    def read_ahead(self, split: int) -> None:
        """Begin to fetch a split whose turn comes soon, if that is worth it."""

    @abstractmethod
    def name_split(self, split: int) -> str: ...


def held(items: Iterable[Item]) -> Iterator[Item]:
    """Items that are safe to keep and to change, whatever their source does with its own."""
    return ((indices, private_copy(value)) for indices, value in items)


def gathered(
    records: Iterable[T], weigh: Callable[[T], int], most: BlockLimit
) -> Iterator[list[T]]:
    block, size = [], 0
    for record in records:
        block.append(record)
        size += weigh(record)
        if size >= most.size or len(block) >= most.records:
            yield block
            block, size = [], 0
    if block:
        yield block


def _weigh(value: Any, depth: int = 0) -> int:
    """Roughly its bytes, and the same on every worker."""
    if isinstance(value, str | bytes | bytearray):
        return len(value)
    if isinstance(value, Mapping) and depth < 8:
        return sum(_weigh(item, depth + 1) for item in value.values())
    if isinstance(value, tuple | list) and value and depth < 8:
        sample = value[:8]
        return sum(_weigh(item, depth + 1) for item in sample) * len(value) // len(sample)
    if isinstance(size := getattr(value, "nbytes", None), int):
        return size
    return 32 if value is None or isinstance(value, int | float) else 1 << 14


def fingerprint_files(files: Sequence[AnyFile]) -> str:
    described = (f"{name} {f.size}" for name, f in zip(portable_names(files), files, strict=True))
    return f"{len(files)} files, {sum(file.size for file in files)} bytes, {digest_of(described)}"


def map_parts(kind: str, names: Iterable[str], starts: Iterable[int]) -> SourceMap:
    parts = (
        SourceMap.Part(name=name.encode(errors="backslashreplace").decode(), first_index=start)
        for name, start in zip(names, starts, strict=False)
    )
    return SourceMap(kind=kind, parts=parts)


def digest_of(names: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(names).encode(errors="surrogatepass")).hexdigest()[:12]
