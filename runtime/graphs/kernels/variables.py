"""Variables"""

from collections.abc import Callable

import numpy as np

from runtime.errors import invalid
from runtime.graphs import offload
from runtime.graphs.kernels.registry import (
    Operand,
    Outputs,
    Site,
    check_alike,
    check_kind,
    check_same_type,
    kernel,
)
from runtime.graphs.variables.tables import Handle, Name, container_named
from runtime.graphs.variables.transaction import Variable
from runtime.wire.tensors import Array, DType, Shape, describe

_INT32 = np.dtype(np.int32)


@kernel("VarHandleOp", "VariableV2")
def handle(
    *, site: Site, dtype: DType, shape: Shape = None, container: str = "", shared_name: str = ""
) -> Outputs:
    name = Name(shared_name or site.node, container_named(container), site.session)
    return Handle(name, dtype, shape)


@kernel("ReadVariableOp")
def read(variable: Variable) -> Outputs:
    return variable.read()


@kernel("DisableCopyOnRead", outputs=0)
def disable_copy_on_read(variable: Variable) -> Outputs:
    """A hint about memory, with which TensorFlow begins a save."""
    return None


@kernel("VarIsInitializedOp", "IsVariableInitialized")
def is_initialised(variable: Variable) -> Outputs:
    return np.bool_(variable.exists)


@kernel("VariableShape")
def variable_shape(variable: Variable, *, out_type: DType = _INT32) -> Outputs:
    return np.array(variable.shape, out_type)


@kernel("Assign", writes=True)
def assign(variable: Variable, value: Array, *, site: Site, validate_shape: bool = True) -> Outputs:
    # All that marks an initializer is the name that TensorFlow gives it.
    initial = site.node == f"{variable.handle.name.name}/Assign"
    variable.assign(value, initial=initial, any_shape=not validate_shape)
    return variable


@kernel("AssignVariableOp", outputs=0, writes=True)
def assign_resource(variable: Variable, value: Array, *, site: Site) -> Outputs:
    return assign(variable, value, site=site)


@kernel("PerdureInitializeOnce", outputs=0, writes=True)
def initialise_once(variable: Variable, value: Array) -> Outputs:
    """A test and an assignment as one write, so that of two trainers only the first sets it."""
    if not variable.exists:
        variable.assign(value)
    return None


@kernel("PerdureHold", outputs=0, writes=True, light=True)
def hold(slot: Variable, value: Operand) -> Outputs:
    """Keeps a result for an eager caller."""
    slot.hold(value)
    return None


def _dense(suffix: str, combine: np.ufunc) -> None:
    def update(variable: Variable, value: Array) -> Outputs:
        check_alike(variable, value)
        check_kind(value, "iufc")
        variable.assign(np.asarray(combine(variable.read(), value)))
        return variable

    kernel(f"Assign{suffix}", writes=True)(update)
    kernel(f"Assign{suffix}VariableOp", outputs=0, writes=True)(update)


def _scatter(suffix: str, combine: np.ufunc | None) -> None:
    """With no way to combine them, updates replace their rows."""

    def update(variable: Variable, indices: Array, updates: Array) -> Outputs:
        check_same_type(variable, updates)
        shape = indices.shape + variable.shape[1:]
        if updates.ndim and updates.shape != shape:
            raise invalid(
                f"these indices need updates of {describe(variable.dtype, shape)}, not "
                f"{describe(updates.dtype, updates.shape)}."
            )
        offload.claim(updates.dtype, shape)
        rows = indices.reshape(-1)
        flat = updates.reshape(len(rows), *shape[indices.ndim :]) if updates.ndim else updates
        if combine is not None and ascend(rows):
            values = variable.take(rows)
            combine(values, flat, out=values)
        else:
            rows, positions = np.unique(rows, return_inverse=True)
            values = variable.take(rows)
            if combine is None:
                values[positions] = flat
            else:
                at_rows(combine)(values, positions, flat)
        variable.put(rows, values)
        return variable

    kernel(f"Scatter{suffix}", writes=True)(update)
    kernel(f"ResourceScatter{suffix}", outputs=0, writes=True)(update)


def ascend(rows: Array) -> bool:
    """Whether they need no sorting, and none repeats. Our own client sends them so."""
    return bool((rows[1:] > rows[:-1]).all())


def at_rows(combine: np.ufunc) -> Callable[[Array, Array, Array], None]:
    """`combine.at` on whole rows, in order. It is fast only on arrays of one dimension."""

    def apply(values: Array, positions: Array, updates: Array) -> None:
        width = values[:1].size
        elements = positions.astype(np.intp)[:, None] * width + np.arange(width)
        combine.at(values.reshape(-1), elements.reshape(-1), updates.reshape(-1))

    return apply


_dense("Add", np.add)
_dense("Sub", np.subtract)
_scatter("Update", None)
_scatter("Add", np.add)
_scatter("Sub", np.subtract)
_scatter("Mul", np.multiply)
_scatter("Div", np.divide)
_scatter("Min", np.minimum)
_scatter("Max", np.maximum)
