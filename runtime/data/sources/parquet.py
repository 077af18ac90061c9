"""The rows of Parquet files. A split is a row group, which is read a page at a time."""

import bisect
import functools
import itertools
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from runtime.data.errors import SourceError
from runtime.data.extras import optional
from runtime.data.files import formats
from runtime.data.files.finding import AnyFile, look_at_each
from runtime.data.files.local import Extent
from runtime.data.files.remote import RemoteFile, in_background
from runtime.data.sources.base import (
    SPLIT_SHIFT,
    Block,
    BlockLimit,
    Item,
    Streamed,
    Tracker,
    fingerprint_files,
    map_parts,
)
from runtime.wire.pb.data_pb2 import SourceMap

_TAIL_BYTES = 1 << 16  # Holds most footers whole.
_TRAILER = struct.Struct("<I4s")  # The footer's length, and the format's mark.
_OPEN_COLUMN_BYTES = 8 << 20  # A page, its dictionary, and buffers on either side of them.
_WHOLE_READS = BlockLimit(10_000, 1 << 20)


class _RowGroup(NamedTuple):
    rows: int
    size: int  # Of the wanted columns, uncompressed.
    open_bytes: int
    has_int96: bool


class ParquetRows(Streamed):
    needs_lanes = True

    def __init__(self, files: Sequence[AnyFile], columns: Sequence[str] | None) -> None:
        self._files, self._columns = files, columns
        by_file = look_at_each(files, self._row_groups)
        groups = [group for each in by_file for group in each]
        self._starts = [0, *itertools.accumulate(map(len, by_file))]
        self.splits = len(groups)
        self.counts: Sequence[int] = [group.rows for group in groups]
        self.sizes: Sequence[int] = [group.size for group in groups]
        self._with_int96 = {split for split, group in enumerate(groups) if group.has_int96}
        self.open_bytes = max([group.open_bytes for group in groups] + [1])

    def fingerprint(self) -> str:
        columns = "" if self._columns is None else f" ({', '.join(self._columns)})"
        return f"{sum(self.counts)} Parquet rows{columns} of {fingerprint_files(self._files)}"

    def name_split(self, split: int) -> str:
        file, group = self._find(split)
        return f"{file.path!r}, row group {group}"

    def locate(self, index: int) -> str:
        split, place = divmod(index, 1 << SPLIT_SHIFT)
        file, group = self._find(split)
        return f"{file.path!r}, row {sum(self.counts[split - group : split]) + place}"

    def source_map(self) -> SourceMap:
        starts = (start << SPLIT_SHIFT for start in self._starts)
        described = map_parts("row groups", [file.path for file in self._files], starts)
        described.split_records.extend(self.counts)
        return described

    def read(self, split: int, tracker: Tracker) -> Iterator[Item]:
        for block in self.blocks(split, tracker, _WHOLE_READS):
            yield from block.take(range(block.size))

    def blocks(self, split: int, tracker: Tracker, most: BlockLimit) -> Iterator[Block]:
        from runtime.data.sources.arrow_values import rows_of

        def take(batch: Any, first: int, places: Sequence[int]) -> list[Item]:
            tracker.record = first + places[0]
            is_run = isinstance(places, range)
            with self._explaining(split):
                rows = rows_of(
                    batch.slice(places[0], len(places)) if is_run else batch.take(places)
                )
            return [((first + place,), row) for place, row in zip(places, rows, strict=True)]

        first = tracker.record = split << SPLIT_SHIFT
        fitting = most.size * self.counts[split] // max(self.sizes[split], 1)
        with self._explaining(split):
            for batch in self._batches(split, max(1, min(most.records, fitting))):
                yield Block(len(batch), functools.partial(take, batch, first))
                first = tracker.record = first + len(batch)
            if first != (split << SPLIT_SHIFT) + self.counts[split]:
                raise OSError("it does not have as many rows as its footer says")

    def read_ahead(self, split: int) -> None:
        file, group = self._find(split)
        if isinstance(file, RemoteFile):
            in_background(lambda: file.open_ahead(self._extents(file, group)))

    def _batches(self, split: int, rows: int) -> Iterator[Any]:
        file, group = self._find(split)
        exact = self._read(file, group, rows, "ns")
        if split not in self._with_int96:
            return exact
        # No one unit holds every such timestamp: nanoseconds wrap outside 1677 to 2262.
        pairs = zip(exact, self._read(file, group, rows, "us"), strict=True)
        return (ns if _can_cast(us, ns.schema) else us for ns, us in pairs)

    def _read(self, file: AnyFile, group: int, rows: int, int96_unit: str) -> Iterator[Any]:
        footer = None if _comes_whole(file) else _footer(file)
        with file.open(self._extents(file, group)) as stream:
            table = _parquet().ParquetFile(
                stream,
                metadata=footer,
                buffer_size=1 << 16,
                pre_buffer=False,
                coerce_int96_timestamp_unit=int96_unit,
                page_checksum_verification=True,
            )
            for batch in table.iter_batches(rows, [group], self._columns, use_threads=False):
                # pyarrow also takes a name for the start of longer ones, as `a` for `a.b`.
                yield batch if self._columns is None else batch.select(self._columns)

    def _chunks(self, footer: Any, group: int) -> list[Any]:
        """The wanted columns of a row group. A nested column has one for each leaf."""
        described = footer.row_group(group)
        chunks = map(described.column, range(described.num_columns))
        if self._columns is None:
            return list(chunks)
        prefixes = tuple(f"{name}." for name in self._columns)
        return [chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(prefixes)]

    def _extents(self, file: AnyFile, group: int) -> list[Extent]:
        if not isinstance(file, RemoteFile):
            return []
        if _comes_whole(file):
            return [(0, file.size)]
        chunks = self._chunks(_footer(file), group)
        starts = [min(c.dictionary_page_offset or file.size, c.data_page_offset) for c in chunks]
        return [(at, at + c.total_compressed_size) for at, c in zip(starts, chunks, strict=True)]

    def _row_groups(self, file: AnyFile) -> list[_RowGroup]:
        footer = _read_footer(file)
        names = footer.schema.to_arrow_schema().names
        for name in self._columns or names:
            if names.count(name) != 1:
                raise ValueError(
                    f"{file.path!r} has {'several columns' if name in names else 'no column'} "
                    f"named {name!r}. Choose columns= from {', '.join(map(repr, names))}."
                )
        groups = []
        for number in range(footer.num_row_groups):
            chunks = self._chunks(footer, number)
            sizes = [chunk.total_uncompressed_size for chunk in chunks]
            held = sum(min(3 * size, _OPEN_COLUMN_BYTES) for size in sizes)
            has_int96 = any(chunk.physical_type == "INT96" for chunk in chunks)
            groups.append(_RowGroup(footer.row_group(number).num_rows, sum(sizes), held, has_int96))
        return groups

    def _find(self, split: int) -> tuple[AnyFile, int]:
        number = bisect.bisect_right(self._starts, split) - 1
        return self._files[number], split - self._starts[number]

    @contextmanager
    def _explaining(self, split: int) -> Iterator[None]:
        try:
            yield
        except (OSError, UnicodeError, optional("pyarrow", "Parquet").ArrowException) as error:
            raise SourceError(
                f"{self.name_split(split)} cannot be read ({str(error).strip().rstrip('.')}). "
                "Fetch the file again, or write it anew."
            ) from None


def _parquet() -> Any:
    return optional("pyarrow.parquet", "Dataset.parquet")


def _comes_whole(file: AnyFile) -> bool:
    """One request then brings its rows with its footer."""
    return isinstance(file, RemoteFile) and file.size <= _TAIL_BYTES


def _can_cast(batch: Any, schema: Any) -> bool:
    try:
        batch.cast(schema)
    except ValueError:  # A value is out of range.
        return False
    return True


def _read_footer(file: AnyFile) -> Any:
    parquet, arrow = _parquet(), optional("pyarrow", "Dataset.parquet")
    (tail,) = file.read_each([(max(file.size - _TAIL_BYTES, 0), file.size)])
    try:
        length, mark = _TRAILER.unpack(tail[-_TRAILER.size :])
        start = file.size - _TRAILER.size - length
        if mark != b"PAR1" or start < 0:
            raise OSError("it is encrypted" if mark == b"PARE" else "its footer is missing")
        if start < file.size - len(tail):
            (tail,) = file.read_each([(start, file.size)])
        return parquet.read_metadata(arrow.BufferReader(tail))
    except (OSError, struct.error, arrow.ArrowException) as error:
        (head,) = file.read_each([(0, formats.HEAD_BYTES)])
        raise formats.refusal(file.path, head, formats.PARQUET, error) from None


_footer = functools.lru_cache(maxsize=64)(_read_footer)
