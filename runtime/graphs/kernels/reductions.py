"""Reductions"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from runtime.errors import invalid
from runtime.graphs import offload
from runtime.graphs.kernels.maths import NUMBERS, REALS
from runtime.graphs.kernels.registry import (
    Outputs,
    arithmetic,
    check_kind,
    integer,
    integers,
)
from runtime.graphs.kernels.variables import at_rows
from runtime.graphs.variables.transaction import check_indices
from runtime.wire.tensors import Array, DType

_INT64 = np.dtype(np.int64)

Axes = tuple[int, ...]


def _reduction(op: str, reduce: Callable[[Array, Axes], Any], kinds: str) -> None:
    def run(x: Array, axes: Array, *, keep_dims: bool = False) -> Outputs:
        check_kind(x, kinds)
        over = tuple(integers(axes))
        result = np.asarray(reduce(x, over), x.dtype)
        return np.expand_dims(result, over) if keep_dims else result

    arithmetic(op)(run)


def _mean(x: Array, axes: Axes) -> Any:
    total, count = x.sum(axes, x.dtype), math.prod(x.shape[axis] for axis in axes)
    if x.dtype.kind in "iu":  # Rounded towards zero.
        return (total - np.fmod(total, count or 1)) // (count or 1)
    return total / x.dtype.type(count)


def _extremes(x: Array) -> tuple[Any, Any]:
    """What the largest and the smallest of no values are."""
    if x.dtype.kind == "f":
        return -np.inf, np.inf
    return np.iinfo(x.dtype).min, np.iinfo(x.dtype).max


_reduction("Sum", lambda x, axes: x.sum(axes, x.dtype), NUMBERS)
_reduction("Prod", lambda x, axes: x.prod(axes, x.dtype), NUMBERS)
_reduction("Mean", _mean, NUMBERS)
_reduction("Max", lambda x, axes: x.max(axes, initial=_extremes(x)[0]), REALS)
_reduction("Min", lambda x, axes: x.min(axes, initial=_extremes(x)[1]), REALS)
_reduction("All", lambda x, axes: x.all(axes), "b")
_reduction("Any", lambda x, axes: x.any(axes), "b")


@arithmetic("ArgMax")
def arg_max(x: Array, axis: Array, *, output_type: DType = _INT64) -> Outputs:
    return x.argmax(integer(axis)).astype(output_type)


@arithmetic("ArgMin")
def arg_min(x: Array, axis: Array, *, output_type: DType = _INT64) -> Outputs:
    return x.argmin(integer(axis)).astype(output_type)


@arithmetic("Cumsum")
def cumsum(x: Array, axis: Array, *, exclusive: bool = False, reverse: bool = False) -> Outputs:
    check_kind(x, NUMBERS)
    order = slice(None, None, -1 if reverse else 1)
    sums = np.moveaxis(x, integer(axis), 0)[order].cumsum(0, x.dtype)
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[order], 0, integer(axis))


@arithmetic("UnsortedSegmentSum")
def unsorted_segment_sum(x: Array, segments: Array, count: Array) -> Outputs:
    """Rows with a negative segment are dropped."""
    check_kind(x, NUMBERS)
    if x.shape[: segments.ndim] != segments.shape:
        raise invalid(f"segments of {list(segments.shape)} do not fit data of {list(x.shape)}.")
    row = x.shape[segments.ndim :]
    offload.claim(x.dtype, (integer(count), *row))
    sums, kept = np.zeros((integer(count), *row), x.dtype), segments.reshape(-1) >= 0
    positions = segments.reshape(-1)[kept]
    check_indices(positions, len(sums))
    at_rows(np.add)(sums, positions, x.reshape(segments.size, *row)[kept])
    return sums
