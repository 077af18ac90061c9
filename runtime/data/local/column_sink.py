"""Writing elements straight into their rows of columns, as each is computed.

Each is copied at once, since its dataset may use the same buffer for the next.
"""

import ctypes
import math
import operator
import struct
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runtime.data.collate import tensor_type
from runtime.data.encoding.rows import CHUNK_ELEMENTS, MAX_ELEMENT_BYTES, RowSink
from runtime.data.local import columns as kinds
from runtime.data.local.arena import Allocator
from runtime.data.local.columns import Node, Shape

_MAX_DEPTH = 8
_MAX_LEAVES = 256
_MAX_BLOCK_BYTES = 1 << 30
_LONGEST_TEXT, _MOST_TEXT = 1 << 22, 1 << 25  # Characters, in a column's row and in a chunk.
_NUMBER_TYPES = {int: "q", float: "d", bool: "?"}

Path = tuple[int, ...]  # From the root to a node.
_Write = Callable[[Any, int], None]  # Takes a value and its row.


class _MisfitError(Exception):
    def __init__(self, path: Path) -> None:
        self.path = path


class Block(NamedTuple):
    """What a chunk's frame says of its columns."""

    shape: Shape
    start: int
    capacity: int
    rows: int  # The chunk's first elements. Any others are whole in its frame.
    texts: list[list[str]]


class ColumnSink:
    """Takes its shape from the first element. It ends only where a batch does, if it can.

    `ragged` has the nodes that have proved to differ among elements, and are loose from then on.
    """

    def __init__(
        self,
        rows: RowSink,
        allocator: Allocator,
        ragged: set[Path],
        *,
        batch_size: int,
        left_in_batch: int,
        chunk_bytes: int,
        seconds: float,
    ) -> None:
        self.is_full = False
        self._rows, self._allocator, self._ragged = rows, allocator, ragged
        self._batch_size, self._boundary = batch_size, left_in_batch
        self._chunk_bytes, self._deadline = chunk_bytes, time.monotonic() + seconds
        self._block: Block | None = None
        self._write: _Write | None = self._begin  # None once an element has not fitted.
        self._loose: list[Any] = []
        self._count = self._filled = 0
        self._wrote_row = False
        self._characters = 0

    def block(self) -> Block | None:
        if self._block is None:
            return None
        texts = [column[: self._filled] for column in self._block.texts]
        self._write = (
            None  # Its closures hold this sink, which would keep its text for the collector.
        )
        return self._block._replace(rows=self._filled, texts=texts)

    def add(self, value: Any, digest: int) -> int:
        row, write = self._count, self._write
        self._count = row + 1
        if write is not None:
            try:
                write(value, row)
            except _MisfitError as misfit:
                self._ragged.add(misfit.path)
                self._write = None
        if self._write is None:
            self._add_row(value)
        else:
            if self._loose:
                self._add_row(self._loose)
            self._filled = row + 1  # Not sooner, since a loose leaf may be refused.
        if row + 1 >= self._boundary:
            self._boundary += self._batch_size
            has_room = self._block is None or self._boundary <= self._block.capacity
            if not has_room or self._characters > self._chunk_bytes:
                self.is_full = True
            elif self._deadline < math.inf:
                self.is_full |= time.monotonic() > self._deadline
        return 0

    def undo(self) -> None:
        self._count -= 1
        self._filled, self.is_full = min(self._filled, self._count), False
        if self._count + 1 == self._boundary - self._batch_size:
            self._boundary -= self._batch_size
        if self._wrote_row:
            self._rows.undo()

    def _add_row(self, value: Any) -> None:
        self._rows.add(value, 0)
        self._wrote_row = True
        self.is_full |= self._rows.is_full
        self._loose.clear()

    def _begin(self, value: Any, row: int) -> None:
        shaper = _Shaper(self._ragged)
        shape = Shape(shaper.node(value, ()), tuple(shaper.columns))
        size = max(sum(shape.row_bytes()), 1)
        if not (shape.columns or shaper.texts) or size > MAX_ELEMENT_BYTES:
            self._write = None
            return
        self._boundary = min(self._boundary, _MAX_BLOCK_BYTES // size)
        self._batch_size = min(self._batch_size, _MAX_BLOCK_BYTES // size)
        spare = max(min(self._chunk_bytes // size, CHUNK_ELEMENTS) - self._boundary, 0)
        capacity = self._boundary + spare - spare % self._batch_size
        start, block = self._allocator.allocate(shape.block_bytes(capacity) or 1)
        self._block = Block(
            shape, start, capacity, 0, [[""] * capacity for _ in range(shaper.texts)]
        )
        self._columns = shape.arrays_in(block, capacity)
        self._write = self._writer(shape.root, ())
        self._write(value, row)

    def _writer(self, node: Node, path: Path) -> _Write:
        """A function made for the node, since this is the cost that every element pays."""
        if node[0] <= kinds.LIST:
            children = [self._writer(child, (*path, n)) for n, child in enumerate(node[2])]
            return _structure_writer(node, path, children)
        if node[0] == kinds.LOOSE:
            return lambda value, row: self._loose.append(value)
        if node[0] != kinds.TEXT:
            return _LEAF_WRITERS[node[0]](self._columns[node[1]], path)
        assert self._block is not None
        column = self._block.texts[node[1]]

        def write_text(value: Any, row: int) -> None:
            if type(value) is not str or len(value) > _LONGEST_TEXT:
                raise _MisfitError(path)
            column[row] = value  # It cannot change, so it needs no copy yet.
            self._characters += len(value)
            if self._characters > _MOST_TEXT:
                self.is_full = True

        return write_text


class _Shaper:
    def __init__(self, ragged: set[Path]) -> None:
        self.columns: list[tuple[str, tuple[int, ...]]] = []
        self._ragged, self._loose, self.texts = ragged, 0, 0

    def node(self, value: Any, path: Path) -> Node:
        is_open = path not in self._ragged and len(self.columns) < _MAX_LEAVES
        if is_open and type(value) is str and self.texts < _MAX_LEAVES:
            self.texts += 1
            return kinds.TEXT, self.texts - 1
        if is_open and (leaf := _leaf(value)) is not None:
            self.columns.append((leaf[1].dtype.str, leaf[1].shape))
            return leaf[0], len(self.columns) - 1
        if is_open and len(path) < _MAX_DEPTH and (kind := self._kind_of(value, path)) is not None:
            keys, items = (tuple(value), value.values()) if kind == kinds.DICT else ((), value)
            return kind, keys, tuple(self.node(item, (*path, n)) for n, item in enumerate(items))
        self._loose += 1
        return kinds.LOOSE, self._loose - 1

    def _kind_of(self, value: Any, path: Path) -> int | None:
        if not isinstance(value, Mapping | tuple | list) or not 0 < len(value) <= _MAX_LEAVES:
            return None
        if isinstance(value, Mapping):
            return kinds.DICT if all(type(key) in (str, int) for key in value) else None
        if isinstance(value, tuple):
            return kinds.TUPLE
        # `collate` takes a list for a structure only if it holds an array, so that must be sure.
        leaves = (_leaf(item) for n, item in enumerate(value) if (*path, n) not in self._ragged)
        return kinds.LIST if any(leaf and leaf[0] <= kinds.TENSOR for leaf in leaves) else None


def _leaf(value: Any) -> tuple[int, NDArray[Any]] | None:
    """Its kind, and an array like a row of its column, if it can have one."""
    own, kind = type(value), kinds.ARRAY
    if own in _NUMBER_TYPES:
        return kinds.NUMBER, np.empty((), _NUMBER_TYPES[own])
    if own is list and value and type(value[0]) in _NUMBER_TYPES:
        return kinds.NUMBERS, np.empty(len(value), _NUMBER_TYPES[type(value[0])])
    if own is tensor_type():
        try:
            value, kind = value.numpy(), kinds.TENSOR
        except (TypeError, RuntimeError):  # It has a type, a layout or a device that NumPy lacks.
            return None
    elif isinstance(value, np.generic):
        value, kind = np.asarray(value), kinds.SCALAR
    elif own not in (np.ndarray, np.memmap):
        return None
    is_plain = value.dtype.kind in "biufc" and value.dtype.isnative and value.size
    return (kind, value) if is_plain else None


def _structure_writer(node: Node, path: Path, children: list[_Write]) -> _Write:
    kind: Any = (Mapping, tuple, list)[node[0]]
    keys, count = node[1], len(children)

    def write_mapping(value: Any, row: int) -> None:
        if (type(value) is not dict and not isinstance(value, kind)) or tuple(value) != keys:
            raise _MisfitError(path)
        for write, item in zip(children, value.values()):  # noqa: B905 (`strict` costs time)
            write(item, row)

    def write_sequence(value: Any, row: int) -> None:
        if not isinstance(value, kind) or len(value) != count:
            raise _MisfitError(path)
        for write, item in zip(children, value):  # noqa: B905
            write(item, row)

    def write_pair(value: Any, row: int) -> None:
        if not isinstance(value, kind) or len(value) != 2:
            raise _MisfitError(path)
        children[0](value[0], row)
        children[1](value[1], row)

    return write_mapping if node[0] == kinds.DICT else write_pair if count == 2 else write_sequence


def _array_writer(column: NDArray[Any], path: Path) -> _Write:
    shape, dtype, own = column.shape[1:], column.dtype, (np.ndarray, np.memmap)

    def write(value: Any, row: int) -> None:
        if type(value) not in own or value.shape != shape or value.dtype != dtype:
            raise _MisfitError(path)
        column[row] = value

    return write


def _tensor_writer(column: NDArray[Any], path: Path) -> _Write:
    """Making an array of a small tensor costs more than all these checks and its copy together."""
    torch = sys.modules["torch"]
    tensor, shape, dtype = torch.Tensor, column.shape[1:], torch.from_numpy(column).dtype
    cells, is_real = column.data, column.dtype.kind != "c"
    raw_row = ctypes.c_ubyte * column[0].nbytes
    rows, row_at = (raw_row * len(column)).from_address(column.ctypes.data), raw_row.from_address

    def write(value: Any, row: int) -> None:
        try:
            if type(value) is not tensor or value.dtype is not dtype or value.shape != shape:
                raise _MisfitError(path)
            is_plain = is_real and value.is_cpu and value.is_contiguous() and not value.is_neg()
            if is_plain and (start := value.data_ptr()):
                rows[row] = row_at(start)
            elif value.is_cpu:
                column[row] = value.numpy(force=True)
            else:
                raise _MisfitError(path)
        except (TypeError, RuntimeError):  # It is sparse or nested.
            raise _MisfitError(path) from None

    def write_label(value: Any, row: int) -> None:
        try:
            if type(value) is not tensor or value.dtype is not dtype or value.ndim:
                raise _MisfitError(path)
            cells[row] = value.item()
        except RuntimeError:
            raise _MisfitError(path) from None

    return write_label if not shape and column.dtype.kind in "biu" else write


def _scalar_writer(column: NDArray[Any], path: Path) -> _Write:
    dtype = column.dtype

    def write(value: Any, row: int) -> None:
        if not isinstance(value, np.generic) or value.dtype != dtype:
            raise _MisfitError(path)
        column[row] = value

    return write


def _number_writer(column: NDArray[Any], path: Path) -> _Write:
    own = type(column.dtype.type().item())

    def write(value: Any, row: int) -> None:
        if type(value) is not own:
            raise _MisfitError(path)
        try:
            column[row] = value
        except OverflowError:
            raise _MisfitError(path) from None

    return write


def _numbers_writer(column: NDArray[Any], path: Path) -> _Write:
    own, count = type(column.dtype.type().item()), column.shape[1]
    layout, memory = struct.Struct(f"{count}{_NUMBER_TYPES[own]}"), column.data.cast("B")

    def write(value: Any, row: int) -> None:
        if type(value) is not list or operator.countOf(map(type, value), own) != len(value):
            raise _MisfitError(path)
        try:
            layout.pack_into(memory, row * layout.size, *value)
        except struct.error:  # It has another length, or a number that is too large.
            raise _MisfitError(path) from None

    return write


_LEAF_WRITERS = {
    kinds.ARRAY: _array_writer,
    kinds.TENSOR: _tensor_writer,
    kinds.SCALAR: _scalar_writer,
    kinds.NUMBER: _number_writer,
    kinds.NUMBERS: _numbers_writer,
}
