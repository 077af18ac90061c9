"""Shapes"""

import math
from collections.abc import Sequence

import numpy as np

from runtime.errors import invalid
from runtime.graphs import offload
from runtime.graphs.kernels.registry import (
    Operand,
    Outputs,
    check_alike,
    check_kind,
    check_same_type,
    integer,
    integers,
    kernel,
)
from runtime.wire.tensors import Array, DType, kind_of

_INT32 = np.dtype(np.int32)


@kernel("Shape", light=True)
def shape_of(x: Operand, *, out_type: DType = _INT32) -> Outputs:
    return np.array(x.shape, out_type)


@kernel("ShapeN", outputs="inputs", light=True)
def shapes_of(*xs: Operand, out_type: DType = _INT32) -> Outputs:
    return tuple(np.array(x.shape, out_type) for x in xs)


@kernel("Size", light=True)
def size_of(x: Operand, *, out_type: DType = _INT32) -> Outputs:
    return np.array(math.prod(x.shape), out_type)


@kernel("Rank", light=True)
def rank_of(x: Operand) -> Outputs:
    return np.int32(len(x.shape))


@kernel("Reshape")
def reshape(x: Array, shape: Array) -> Outputs:
    sizes = integers(shape)
    if min(sizes, default=0) < -1:
        raise invalid(f"a tensor cannot have the shape {sizes}.")
    return x.reshape(sizes)


@kernel("ExpandDims", light=True)
def expand_dims(x: Array, axis: Array) -> Outputs:
    return np.expand_dims(x, integer(axis))


@kernel("Squeeze", light=True)
def squeeze(x: Array, *, squeeze_dims: Sequence[int] = ()) -> Outputs:
    return x.squeeze(tuple(squeeze_dims) or None)


@kernel("Transpose")
def transpose(x: Array, order: Array) -> Outputs:
    return x.transpose(integers(order))


@kernel("ReverseV2")
def reverse(x: Array, axes: Array) -> Outputs:
    return np.flip(x, tuple(integers(axes)))


@kernel("DiagPart")
def diagonal(x: Array) -> Outputs:
    half = x.shape[: x.ndim // 2]
    if not half or x.shape != half * 2:
        raise invalid(f"the shape {list(x.shape)} has no diagonal.")
    return x.reshape(math.prod(half), math.prod(half)).diagonal().reshape(half)


@kernel("MatrixDiagPartV3")
def matrix_diagonal(x: Array, offset: Array, padding: Array) -> Outputs:
    """One diagonal, and not a band."""
    return x.diagonal(integer(offset), -2, -1)


@kernel("Bitcast")
def bitcast(x: Array, *, type: DType) -> Outputs:
    """A wider type takes up the last axis, and a narrower one adds an axis."""
    check_kind(x, "iufc")
    if kind_of(type) not in "iufc":
        raise invalid(f"it cannot take bits for a {type}.")
    ratio = x.dtype.itemsize / type.itemsize
    shape = x.shape[:-1] if ratio < 1 else x.shape + (int(ratio),) * (ratio > 1)
    return np.ascontiguousarray(x).reshape(-1).view(type).reshape(shape)


@kernel("InvertPermutation")
def invert_permutation(order: Array) -> Outputs:
    if sorted(integers(order)) != list(range(order.size)):
        raise invalid("its input is not a permutation.")
    return order.argsort().astype(order.dtype)


@kernel("BroadcastTo")
def broadcast_to(x: Array, shape: Array) -> Outputs:
    offload.claim(x.dtype, integers(shape))
    return np.broadcast_to(x, integers(shape))


@kernel("Fill")
def fill(shape: Array, value: Array) -> Outputs:
    return broadcast_to(value.reshape(()), shape)


@kernel("ZerosLike")
def zeros_like(x: Array) -> Outputs:
    check_kind(x, "biufc")
    return np.zeros(x.shape, x.dtype)


@kernel("OnesLike")
def ones_like(x: Array) -> Outputs:
    check_kind(x, "biufc")
    return np.ones(x.shape, x.dtype)


@kernel("Range")
def number_range(start: Array, limit: Array, delta: Array) -> Outputs:
    check_alike(start, limit, delta)
    span, step = limit.item() - start.item(), delta.item()
    if step == 0 or span * step < 0:
        raise invalid(f"steps of {delta} do not lead from {start} to {limit}.")
    count = (
        int(-(-span // step)) if start.dtype.kind in "iu" else math.ceil((limit - start) / delta)
    )
    offload.claim(start.dtype, [count])
    return start + np.arange(count, dtype=start.dtype) * delta


@kernel("Tile")
def tile(x: Array, multiples: Array) -> Outputs:
    counts = integers(multiples)
    if len(counts) != x.ndim:
        raise invalid(f"the multiples {counts} do not fit the shape {list(x.shape)}.")
    offload.claim(x.dtype, [size * count for size, count in zip(x.shape, counts, strict=True)])
    return np.tile(x, counts)


@kernel("Pad")
def pad(x: Array, paddings: Array) -> Outputs:
    if paddings.shape != (x.ndim, 2):
        raise invalid(f"paddings of {list(paddings.shape)} do not fit the shape {list(x.shape)}.")
    offload.claim(
        x.dtype, [n + sum(ends) for n, ends in zip(x.shape, paddings.tolist(), strict=True)]
    )
    return np.pad(x, paddings) if x.ndim else x


@kernel("Pack")
def pack(first: Array, *others: Array, axis: int = 0) -> Outputs:
    check_alike(first, *others)
    offload.claim(first.dtype, (1 + len(others), *first.shape))
    return np.stack([first, *others], axis)


@kernel("Unpack", outputs="num")
def unpack(x: Array, *, num: int, axis: int = 0) -> Outputs:
    if x.shape[axis] != num:
        raise invalid(f"axis {axis} of {list(x.shape)} does not have {num} parts.")
    return tuple(np.moveaxis(x, axis, 0)[at, ...] for at in range(num))


@kernel("ConcatV2")
def concat(first: Array, *rest: Array) -> Outputs:
    *others, axis = rest
    check_same_type(first, *others)
    offload.claim(first.dtype, [first.size + sum(x.size for x in others)])
    return np.concatenate([first, *others], integer(axis))


@kernel("ConcatOffset", outputs="N")
def concat_offset(axis: Array, *shapes: Array, N: int) -> Outputs:
    offsets = np.zeros((N, len(shapes[0])), shapes[0].dtype)
    offsets[1:, integer(axis)] = np.cumsum([shape[integer(axis)] for shape in shapes[:-1]])
    return tuple(offsets)


@kernel("Split", outputs="num_split")
def split(axis: Array, x: Array, *, num_split: int) -> Outputs:
    return tuple(np.split(x, num_split, integer(axis)))


@kernel("SplitV", outputs="num_split")
def split_by_sizes(x: Array, sizes: Array, axis: Array, *, num_split: int) -> Outputs:
    given, total = integers(sizes), x.shape[integer(axis)]
    parts = [total - sum(given) - 1 if size == -1 else size for size in given]
    if len(parts) != num_split or sum(parts) != total or min(parts) < 0:
        raise invalid(f"{total} elements cannot be split into {given}.")
    return tuple(np.split(x, np.cumsum(parts[:-1], dtype=np.int64), integer(axis)))


@kernel("BroadcastGradientArgs", outputs=2)
def broadcast_gradient_args(first: Array, second: Array) -> Outputs:
    """For each of two shapes, the axes along which broadcasting stretched it."""
    shapes = [integers(first), integers(second)]
    rank = len(np.broadcast_shapes(*shapes))
    padded = [[1] * (rank - len(shape)) + shape for shape in shapes]
    differ = shapes[0] != shapes[1]
    return tuple(
        np.array([axis for axis, size in enumerate(shape) if size == 1 and differ], first.dtype)
        for shape in padded
    )
