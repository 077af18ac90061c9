"""A variable's value in memory.

A value that was written whole is sealed: it never changes, so readers share it. The first write
to some of its rows opens it, as a private copy that changes in place from then on. So a sparse
update costs what its rows cost, whatever the size of the table.
"""

import weakref
from typing import NamedTuple

import numpy as np

from runtime.wire.pb import graphs_journal_pb2 as pb
from runtime.wire.tensors import Array, DType, Shape

# The container of the tensors that an eager caller holds, which are stored as variables are.
HELD = "(held)"


class Name(NamedTuple):
    name: str
    container: str = ""
    session: str = ""  # The isolated session that owns the variable, if one does.

    @classmethod
    def of(cls, proto: pb.VariableName) -> "Name":
        return cls(proto.name, proto.container, proto.session)

    def proto(self) -> pb.VariableName:
        return pb.VariableName(name=self.name, container=self.container, session=self.session)


class Handle(NamedTuple):
    """Stands for a variable, whether the graph calls it a resource or a ref."""

    name: Name
    dtype: DType
    shape: Shape


def container_named(name: str) -> str:
    """TensorFlow has two names for the default container."""
    return "" if name == "localhost" else name


class Table:
    def __init__(self, array: Array, updates: int, *, is_open: bool = False) -> None:
        self.array = array
        self.updates = updates
        self.is_open = is_open
        # A cache, and no part of the state: the copy that `put` needs to open the table, if a
        # thread has had time to make it beforehand.
        self.spare_copy: Array | None = None
        self._frozen: weakref.WeakSet[Frozen] | None = None

    def whole(self) -> Array:
        """The value, which later writes leave alone."""
        return self.span(0, len(self.array)) if self.is_open else self.array

    def seal(self) -> Array:
        """The value, with no copy. The next write to some rows makes that."""
        self.is_open = False
        return self.array

    def span(self, start: int, stop: int) -> Array:
        return self.array[start:stop].copy()

    def take(self, rows: Array) -> Array:
        return self.array[rows]

    def put(self, rows: Array, values: Array) -> None:
        if not self.is_open:
            self.array = self.array.copy() if self.spare_copy is None else self.spare_copy
            self.is_open, self.spare_copy = True, None
        for frozen in self._frozen or ():
            frozen.keep(rows)
        self.array[rows] = values

    def freeze(self) -> "Table":
        """The table as it is now, for another thread to read while this one goes on changing."""
        if not self.is_open:
            return Table(self.array, self.updates)
        frozen = Frozen(self.array, self.updates)
        if self._frozen is None:
            self._frozen = weakref.WeakSet()
        self._frozen.add(frozen)
        return frozen


class Frozen(Table):
    """Copy on write, by row.

    The writer keeps a row here before it changes it, and the reader looks here after it has
    copied. So any change that the reader caught, whole or torn, is undone, with no lock.
    """

    def __init__(self, array: Array, updates: int) -> None:
        super().__init__(array, updates, is_open=True)
        self._kept: dict[int, Array] = {}

    def keep(self, rows: Array) -> None:
        new = [row for row in rows.tolist() if row not in self._kept]
        self._kept.update(zip(new, self.array[new], strict=True))

    def span(self, start: int, stop: int) -> Array:
        values, rows = super().span(start, stop), range(start, stop)
        for row in rows if len(rows) < len(self._kept) else list(self._kept):
            if row in self._kept and row in rows:
                values[row - start] = self._kept[row]
        return values

    def take(self, rows: Array) -> Array:
        values = super().take(rows)
        if self._kept:
            for at, row in enumerate(np.asarray(rows).tolist()):
                if row in self._kept:
                    values[at] = self._kept[row]
        return values
