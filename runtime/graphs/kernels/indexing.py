"""Indexing"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from runtime.errors import invalid
from runtime.graphs import offload
from runtime.graphs.kernels.registry import (
    Operand,
    Outputs,
    check_alike,
    check_same_type,
    integer,
    integers,
    kernel,
)
from runtime.graphs.variables.transaction import Variable, check_indices
from runtime.wire.tensors import Array, DType

_INT32 = np.dtype(np.int32)


@kernel("ResourceGather", "Gather", light=True)
def gather_rows(x: Operand, indices: Array, *, batch_dims: int = 0) -> Outputs:
    if batch_dims < 0:
        raise invalid(f"batch_dims is {batch_dims}, and cannot be negative for this op.")
    return gather(x, indices, np.array(batch_dims, np.int32), batch_dims=batch_dims)


@kernel("GatherV2", light=True)
def gather(x: Operand, indices: Array, axis: Array, *, batch_dims: int = 0) -> Outputs:
    """From a variable, it reads only the rows that it needs."""
    if not -len(x.shape) <= (along := integer(axis)) < len(x.shape):
        raise invalid(f"the shape {list(x.shape)} has no axis {along}.")
    along %= len(x.shape)
    batch = indices.shape[:batch_dims]
    if abs(batch_dims) > indices.ndim or batch != x.shape[: min(len(batch), along)]:
        raise invalid(
            f"the shapes {list(x.shape)} and {list(indices.shape)} do not begin with "
            f"{batch_dims} batch dimensions in common, before axis {along}."
        )
    before, each, after = x.shape[:along], indices.shape[len(batch) :], x.shape[along + 1 :]
    shape = before + each + after
    offload.spend(indices.nbytes)
    if isinstance(x, Variable) and along == 0:
        return x.take(indices.reshape(-1)).reshape(shape)
    offload.claim(x.dtype, shape)
    check_indices(indices, x.shape[along])
    array = x.read() if isinstance(x, Variable) else x
    if batch:
        between = [1] * (along - len(batch))
        picks = indices.reshape(*batch, *between, math.prod(each), *[1] * len(after))
        return np.take_along_axis(array, picks, along).reshape(shape)
    index: Any = (*[slice(None)] * along, indices.reshape(-1))
    return array[index].reshape(shape)


@kernel("Slice")
def slice_of(x: Array, begin: Array, size: Array) -> Outputs:
    spans: list[Any] = []
    for start, count, total in zip(integers(begin), integers(size), x.shape, strict=True):
        stop = total if count == -1 else start + count
        if not 0 <= start <= stop <= total:
            raise invalid(f"the slice {start}:{stop} is not within [0, {total}].")
        spans.append(slice(start, stop))
    return x[tuple(spans)]


def _strided_index(begin: Array, end: Array, strides: Array, *masks: int) -> tuple[Any, ...]:
    index: list[Any] = []
    spans = zip(integers(begin), integers(end), integers(strides), strict=True)
    for at, (start, stop, step) in enumerate(spans):
        no_start, no_stop, is_ellipsis, is_new, is_single = (mask >> at & 1 for mask in masks)
        if is_ellipsis or is_new:
            index.append(... if is_ellipsis else None)
        elif is_single:
            index.append(start)
        else:
            index.append(slice(None if no_start else start, None if no_stop else stop, step))
    return tuple(index) if ... in index else (*index, ...)


@kernel("StridedSlice")
def strided_slice(
    x: Array,
    begin: Array,
    end: Array,
    strides: Array,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Outputs:
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    return x[_strided_index(begin, end, strides, *masks)]


@kernel("StridedSliceGrad")
def strided_slice_grad(
    shape: Array,
    begin: Array,
    end: Array,
    strides: Array,
    grad: Array,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Outputs:
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    offload.claim(grad.dtype, integers(shape))
    result = np.zeros(integers(shape), grad.dtype)
    result[_strided_index(begin, end, strides, *masks)] = grad
    return result


@kernel("ResourceStridedSliceAssign", outputs=0, writes=True)
def assign_slice(
    variable: Variable,
    begin: Array,
    end: Array,
    strides: Array,
    value: Array,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Outputs:
    check_same_type(variable, value)
    offload.claim(variable.dtype, variable.shape)
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    result = variable.read().copy()
    result[_strided_index(begin, end, strides, *masks)] = value
    variable.assign(result)
    return None


def _places(indices: Array, shape: Sequence[int]) -> tuple[Array, ...]:
    """The last axis of `indices` holds one index for each of the first axes of `shape`."""
    if not indices.ndim or not 0 < indices.shape[-1] <= len(shape):
        raise invalid(f"indices of {list(indices.shape)} do not point into {list(shape)}.")
    places = tuple(indices[..., axis] for axis in range(indices.shape[-1]))
    for place, size in zip(places, shape, strict=False):
        check_indices(place, size)
    return places


@kernel("GatherNd", "ResourceGatherNd")
def gather_nd(x: Array, indices: Array) -> Outputs:
    places = _places(indices, x.shape)
    offload.claim(x.dtype, indices.shape[:-1] + x.shape[len(places) :])
    return x[places]


def _scattered(combine: Callable[..., None], x: Array, indices: Array, updates: Array) -> Array:
    check_same_type(x, updates)
    places = _places(indices, x.shape)
    if updates.shape != (shape := indices.shape[:-1] + x.shape[len(places) :]):
        raise invalid(f"these indices need updates of {list(shape)}, not {list(updates.shape)}.")
    offload.claim(x.dtype, x.shape)
    combine(result := x.copy(), places, updates)
    return result


@kernel("ScatterNd")
def scatter_nd(indices: Array, updates: Array, shape: Array) -> Outputs:
    offload.claim(updates.dtype, integers(shape))
    return _scattered(np.add.at, np.zeros(integers(shape), updates.dtype), indices, updates)


def _scatter_nd(suffix: str, combine: Callable[..., None]) -> None:
    def into_copy(x: Array, indices: Array, updates: Array) -> Outputs:
        return _scattered(combine, x, indices, updates)

    def into_variable(variable: Variable, indices: Array, updates: Array) -> Outputs:
        """Only the rows that it touches are read and journaled."""
        rows, positions = np.unique(_places(indices, variable.shape)[0], return_inverse=True)
        among_rows = indices.copy()
        among_rows[..., 0] = positions.reshape(indices.shape[:-1])
        variable.put(rows, _scattered(combine, variable.take(rows), among_rows, updates))
        return None

    kernel(f"TensorScatter{suffix}")(into_copy)
    kernel(f"ResourceScatterNd{suffix}", outputs=0, writes=True)(into_variable)


_scatter_nd("Update", np.ndarray.__setitem__)
_scatter_nd("Add", np.add.at)
_scatter_nd("Sub", np.subtract.at)
_scatter_nd("Min", np.minimum.at)
_scatter_nd("Max", np.maximum.at)


@kernel("Unique", outputs=2)
def unique(x: Array, *, out_idx: DType = _INT32) -> Outputs:
    """In order of first appearance, where NumPy sorts."""
    if x.ndim != 1:
        raise invalid(f"it needs a vector, not {list(x.shape)}.")
    _, first, positions = np.unique(x, return_index=True, return_inverse=True)
    order = first.argsort()
    return x[first[order]], order.argsort()[positions].astype(out_idx)


@kernel("Where")
def where(condition: Array) -> Outputs:
    offload.claim(np.dtype(np.int64), (int(np.count_nonzero(condition)), condition.ndim))
    return np.argwhere(condition).astype(np.int64)


@kernel("OneHot")
def one_hot(indices: Array, depth: Array, on: Array, off: Array, *, axis: int = -1) -> Outputs:
    check_alike(on, off)
    offload.claim(on.dtype, (*indices.shape, integer(depth)))
    hot = indices[..., None] == np.arange(integer(depth))
    return np.moveaxis(np.where(hot, on.reshape(()), off.reshape(())), -1, axis)


@kernel("DynamicPartition", outputs="num_partitions")
def dynamic_partition(x: Array, partitions: Array, *, num_partitions: int) -> Outputs:
    check_indices(partitions, num_partitions)
    offload.spend(partitions.nbytes * num_partitions)
    return tuple(x[partitions == part] for part in range(num_partitions))


@kernel("DynamicStitch", "ParallelDynamicStitch")
def dynamic_stitch(*inputs: Array) -> Outputs:
    indices, parts = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
    check_same_type(*parts)
    row = parts[0].shape[indices[0].ndim :]
    count = 1 + max(int(each.max(initial=-1)) for each in indices)
    offload.claim(parts[0].dtype, [count * math.prod(row)])
    result = np.zeros((count, *row), parts[0].dtype)
    for each, part in zip(indices, parts, strict=True):
        check_indices(each, count)
        result[each.reshape(-1)] = part.reshape(each.size, *row)
    return result
