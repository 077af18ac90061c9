"""Elements as columns: the same leaf of each, stacked. A batch is then a slice of every column.

A `Node` describes an element. Its leaves are columns of numbers or of text, or *loose*: ragged
arrays and whatever else travels element by element. Batches come out
exactly as `collate` would make them.
"""

import importlib
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from runtime.data.collate import collate

# (kind, keys, children) for a structure. (kind, number) for a leaf, among those of its sort.
Node = tuple[Any, ...]
DICT, TUPLE, LIST, LOOSE, ARRAY, TENSOR, SCALAR, NUMBER, NUMBERS, TEXT = range(10)

# Less than this is copied out of shared memory, so that keeping a label does not keep its images.
VIEW_BYTES = 128 << 10
_ALIGNMENT = 64


class Shape(NamedTuple):
    root: Node
    columns: tuple[tuple[str, tuple[int, ...]], ...]  # The dtype and shape of a row of each.

    @property
    def has_loose(self) -> bool:
        nodes = [self.root]
        for node in nodes:
            nodes += node[2] if node[0] <= LIST else ()
        return any(node[0] == LOOSE for node in nodes)

    def row_bytes(self) -> list[int]:
        return [np.dtype(dtype).itemsize * math.prod(shape) for dtype, shape in self.columns]

    def block_bytes(self, capacity: int) -> int:
        return self._starts(capacity)[-1]

    def arrays_in(self, block: NDArray[np.uint8], capacity: int) -> list[NDArray[Any]]:
        places = zip(self.columns, self._starts(capacity), strict=False)
        return [np.ndarray((capacity, *shape), dtype, block, at) for (dtype, shape), at in places]

    def _starts(self, capacity: int) -> list[int]:
        sizes = (-(-size * capacity // _ALIGNMENT) * _ALIGNMENT for size in self.row_bytes())
        return [0, *itertools.accumulate(sizes)]


@dataclass(eq=False, slots=True)
class Table:
    """The first `count` rows of its columns are filled. The others are room to finish a batch."""

    shape: Shape
    columns: list[NDArray[Any]]
    texts: list[list[str]]
    loose: Sequence[Any]
    count: int

    def element(self, row: int, node: Node) -> Any:
        if (kind := node[0]) <= LIST:
            return _structure(node, [self.element(row, child) for child in node[2]])
        if kind == TEXT:
            return self.texts[node[1]][row]
        if kind == LOOSE:
            return self.loose[row][node[1]]
        column = self.columns[node[1]]
        if kind > TENSOR:
            return column[row] if kind == SCALAR else column[row].tolist()
        array = column[row, ...]
        array = array if array.nbytes >= VIEW_BYTES else array.copy()
        return array if kind == ARRAY else _tensor(array)


class Stretch(Sequence[Any]):
    """Consecutive elements of a table, which are not built unless someone looks at them."""

    __slots__ = ("start", "stop", "table")

    def __init__(self, table: Table, start: int, stop: int) -> None:
        self.table, self.start, self.stop = table, start, stop

    def __len__(self) -> int:
        return self.stop - self.start

    @overload
    def __getitem__(self, place: int) -> Any: ...

    @overload
    def __getitem__(self, place: slice) -> "Stretch": ...

    def __getitem__(self, place: int | slice) -> Any:
        if type(place) is int and 0 <= place < self.stop - self.start:
            return self.table.element(self.start + place, self.table.shape.root)
        rows = range(self.start, self.stop)[place]
        if isinstance(rows, range):
            return Stretch(self.table, rows.start, rows.stop)
        return self.table.element(rows, self.table.shape.root)

    def __iter__(self) -> Iterator[Any]:
        table = self.table
        return (table.element(row, table.shape.root) for row in range(self.start, self.stop))


def collate_parts(parts: Sequence[Sequence[Any]], transpose: bool) -> Any:
    """`collate` of all their elements. It copies nothing if they lie together in one table."""
    joined: list[Stretch] = []
    for part in parts:
        if type(part) is not Stretch:
            break
        if joined and part.table is joined[-1].table and part.start == joined[-1].stop:
            joined[-1].stop = part.stop
        elif not joined or part.table.shape == joined[0].table.shape:
            joined.append(Stretch(part.table, part.start, part.stop))
        else:
            break
    else:
        return _batch(joined, joined[0].table.shape.root, transpose)
    return collate([element for part in parts for element in part], transpose)


def _batch(stretches: list[Stretch], node: Node, transpose: bool) -> Any:
    if (kind := node[0]) <= LIST:
        return _structure(node, [_batch(stretches, child, transpose) for child in node[2]])
    if kind == TEXT:
        return [text for s in stretches for text in s.table.texts[node[1]][s.start : s.stop]]
    if kind == LOOSE:
        rows = (row for each in stretches for row in each.table.loose[each.start : each.stop])
        return collate([row[node[1]] for row in rows], transpose)
    array = _joined(stretches, node[1])
    if kind == NUMBERS and transpose:
        return list(array.T.copy())
    return _tensor(array) if kind == TENSOR else array


def _joined(stretches: list[Stretch], number: int) -> NDArray[Any]:
    first, *others = stretches
    column = first.table.columns[number]
    if not others:
        return column[first.start : first.stop]
    rest = [each.table.columns[number][each.start : each.stop] for each in others]
    stop = first.stop + sum(map(len, rest))
    if first.stop < first.table.count or stop > len(column):
        return np.concatenate([column[first.start : first.stop], *rest])
    np.concatenate(rest, out=column[first.stop : stop])
    return column[first.start : stop]


def _structure(node: Node, children: list[Any]) -> Any:
    if node[0] == DICT:
        return dict(zip(node[1], children, strict=True))
    return tuple(children) if node[0] == TUPLE else children


def _tensor(array: NDArray[Any]) -> Any:
    return importlib.import_module("torch").from_numpy(array)
