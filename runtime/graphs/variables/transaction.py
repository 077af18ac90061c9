"""Variables as kernels see them. Writes stay in the transaction, which reads them back."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from eventstore.status import Code, StatusError
from runtime.errors import invalid, quoted
from runtime.graphs import offload
from runtime.graphs.variables.tables import Handle, Name, Table
from runtime.wire.tensors import Array, DType, describe, fits

Lookup = Callable[[Name], Table | None]


class Change(NamedTuple):
    name: Name
    rows: Array | None  # Ascending, or None if `value` replaces all.
    value: Array
    updates: int
    updates_lost: int = 0  # By initialising it again.
    copy_of: Name | None = None  # A variable whose stored value is `value`.


class Variable:
    def __init__(self, handle: Handle, table: Table | None) -> None:
        self.handle = handle
        self._table = table
        self._updates_before = 0 if table is None else table.updates
        self._is_replaced = False
        self._is_initial = False
        self._copy_of: Name | None = None
        self._rows: Table | None = None  # New values of the rows in `_indices`, over `_table`.
        self._indices: Array = np.empty(0, np.int64)

    @property
    def exists(self) -> bool:
        return self._table is not None

    @property
    def dtype(self) -> DType:
        return self._stored().array.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._stored().array.shape

    def read(self) -> Array:
        table = self._stored()
        if table.is_open or self._rows is not None:
            offload.spend(table.array.nbytes)
        value = table.whole()
        if self._rows is not None:
            value = value if table.is_open else value.copy()
            value[self._indices] = self._rows.array
        return value

    def take(self, rows: Array) -> Array:
        """A copy of some rows, given their indices in one dimension."""
        table = self._stored()
        if not table.array.ndim:
            raise invalid(f"variable {self._quoted} is a scalar, and has no rows.")
        check_indices(rows, len(table.array))
        offload.claim(table.array.dtype, (len(rows), *table.array.shape[1:]))
        values = np.ascontiguousarray(table.take(rows))
        if self._rows is not None:
            at = np.searchsorted(self._indices, rows).clip(max=len(self._indices) - 1)
            written = self._indices[at] == rows
            values[written] = self._rows.take(at[written])
        return values

    def assign(self, value: Array, *, initial: bool = False, any_shape: bool = False) -> None:
        handle = self.handle
        if value.dtype != handle.dtype or not (any_shape or fits(value.shape, handle.shape)):
            raise invalid(
                f"variable {self._quoted} is {describe(handle.dtype, handle.shape)}, and cannot "
                f"be assigned a {describe(value.dtype, value.shape)}."
            )
        self._is_initial = initial or not self.exists
        self._table, self._is_replaced = Table(value, 0), True
        self._rows, self._indices = None, self._indices[:0]

    def hold(self, value: "Array | Variable") -> None:
        """Begin afresh with a value of any type. A variable's need not be journaled again."""
        if isinstance(value, Variable):
            if not value._is_replaced and value._rows is None:
                self._copy_of = value.handle.name
            value = value.read()
        self.handle, self._updates_before = Handle(self.handle.name, value.dtype, None), 0
        self.assign(value, initial=True)

    def put(self, rows: Array, values: Array) -> None:
        """Replace rows that `take` has checked. Their indices ascend, with no repeats."""
        if not len(rows):
            return
        if self._rows is not None:
            rows, first = np.unique(np.concatenate([rows, self._indices]), return_index=True)
            values = np.concatenate([values, self._rows.array])[first]
        self._rows, self._indices = Table(values, 0), rows.astype(np.int64, copy=False)
        self._is_initial = False

    def change(self) -> Change | None:
        name, before = self.handle.name, self._updates_before
        if self._is_initial:
            return Change(name, None, self.read(), 0, updates_lost=before, copy_of=self._copy_of)
        if self._is_replaced:
            return Change(name, None, self.read(), before + 1)
        if self._rows is not None:
            return Change(name, self._indices, self._rows.array, before + 1)
        return None

    @property
    def _quoted(self) -> str:
        return quoted(self.handle.name.name)

    def _stored(self) -> Table:
        if self._table is None:
            raise StatusError(
                Code.FAILED_PRECONDITION,
                f"variable {self._quoted} is not initialised. Run its initializer first.",
            )
        if (array := self._table.array).dtype != self.handle.dtype:
            raise invalid(
                f"variable {self._quoted} holds {describe(array.dtype, array.shape)}, and the "
                f"graph takes it for {self.handle.dtype}. Declare it with the dtype that it "
                "holds, or use another name."
            )
        return self._table


class Transaction:
    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        self._variables: dict[Name, Variable] = {}

    def variable(self, handle: Handle) -> Variable:
        variable = self._variables.get(handle.name)
        if variable is None:
            variable = self._variables[handle.name] = Variable(handle, self._lookup(handle.name))
        variable.handle = handle  # Two nodes may declare one variable differently.
        return variable

    def changes(self) -> list[Change]:
        changes = (variable.change() for variable in self._variables.values())
        return [change for change in changes if change is not None]


def check_indices(indices: Array, size: int) -> None:
    """NumPy would count a negative index from the end, which TensorFlow refuses."""
    if indices.dtype.kind not in "iu":
        raise invalid(f"indices must be integers, and these are {indices.dtype}.")
    if indices.size and not (indices.min() >= 0 and indices.max() < size):
        stray = indices[(indices < 0) | (indices >= size)].flat[0]
        raise invalid(f"the index {stray} is not in [0, {size}).")
