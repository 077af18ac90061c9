"""Maths"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from runtime.errors import invalid
from runtime.graphs import offload
from runtime.graphs.kernels.registry import (
    Outputs,
    arithmetic,
    check_alike,
    check_kind,
    check_same_type,
    kernel,
)
from runtime.wire.tensors import Array, DType, describe

FLOATS, REALS, NUMBERS, ANY = "f", "iuf", "iufc", "biufcO"

# Roughly how many multiplications take as long as passing over one byte.
_PRODUCTS_PER_BYTE = 16


def _unary(op: str, function: Callable[[Array], Any], kinds: str) -> None:
    def run(x: Array) -> Outputs:
        check_kind(x, kinds)
        return function(x)

    arithmetic(op)(run)


def _binary(op: str, function: Callable[[Array, Array], Any], kinds: str) -> None:
    def run(x: Array, y: Array) -> Outputs:
        check_same_type(x, y)
        check_kind(x, kinds)
        claim_broadcast(x, y)
        return function(x, y)

    arithmetic(op)(run)


def claim_broadcast(first: Array, *others: Array) -> None:
    if any(other.ndim and other.shape != first.shape for other in others):
        offload.claim(first.dtype, np.broadcast_shapes(first.shape, *(x.shape for x in others)))


def _whole_division(function: Callable[[Array, Array], Any]) -> Callable[[Array, Array], Any]:
    def divide(x: Array, y: Array) -> Any:
        if x.dtype.kind in "iu" and not y.all():
            raise invalid("it divides an integer by zero.")
        return function(x, y)

    return divide


def _divide(x: Array, y: Array) -> Any:
    """Integers round towards zero."""
    return (x - np.fmod(x, y)) // y if x.dtype.kind in "iu" else x / y


def _unless_zero(test: Array, value: Any) -> Any:
    return np.where(test == 0, test.dtype.type(0), value)


_unary("Neg", np.negative, NUMBERS)
_unary("Abs", np.abs, REALS)
_unary("Sign", np.sign, REALS)
_unary("Square", np.square, NUMBERS)
_unary("Sqrt", np.sqrt, FLOATS)
_unary("Rsqrt", lambda x: np.reciprocal(np.sqrt(x)), FLOATS)
_unary("Reciprocal", np.reciprocal, FLOATS)
_unary("Inv", np.reciprocal, FLOATS)
_unary("Exp", np.exp, FLOATS)
_unary("Expm1", np.expm1, FLOATS)
_unary("Log", np.log, FLOATS)
_unary("Log1p", np.log1p, FLOATS)
_unary("Sin", np.sin, FLOATS)
_unary("Cos", np.cos, FLOATS)
_unary("Floor", np.floor, FLOATS)
_unary("Ceil", np.ceil, FLOATS)
_unary("Round", np.round, REALS)
_unary("IsNan", np.isnan, FLOATS)
_unary("IsInf", np.isinf, FLOATS)
_unary("IsFinite", np.isfinite, FLOATS)
_unary("LogicalNot", np.logical_not, "b")

_binary("Add", np.add, NUMBERS + "O")
_binary("AddV2", np.add, NUMBERS)
_binary("Sub", np.subtract, NUMBERS)
_binary("Mul", np.multiply, NUMBERS)
_binary("RealDiv", np.divide, "fc")
_binary("Div", _whole_division(_divide), NUMBERS)
_binary("FloorDiv", _whole_division(np.floor_divide), REALS)
_binary("FloorMod", _whole_division(np.mod), REALS)
_binary("DivNoNan", lambda x, y: _unless_zero(y, x / y), FLOATS)
_binary("MulNoNan", lambda x, y: _unless_zero(y, x * y), FLOATS)
_binary("Pow", np.power, NUMBERS)
_binary("Maximum", np.maximum, REALS)
_binary("Minimum", np.minimum, REALS)
_binary("SquaredDifference", lambda x, y: np.square(x - y), REALS)
_binary("SqrtGrad", lambda y, grad: grad * y.dtype.type(0.5) / y, FLOATS)
_binary("RsqrtGrad", lambda y, grad: grad * y.dtype.type(-0.5) * y * y * y, FLOATS)
_binary("ReciprocalGrad", lambda y, grad: -grad * y * y, FLOATS)
_binary("Equal", np.equal, ANY)
_binary("NotEqual", np.not_equal, ANY)
_binary("Less", np.less, REALS)
_binary("LessEqual", np.less_equal, REALS)
_binary("Greater", np.greater, REALS)
_binary("GreaterEqual", np.greater_equal, REALS)
_binary("LogicalAnd", np.logical_and, "b")
_binary("LogicalOr", np.logical_or, "b")


@arithmetic("AddN")
def add_n(first: Array, *others: Array) -> Outputs:
    check_alike(first, *others)
    check_kind(first, NUMBERS)
    return functools.reduce(np.add, others, first)


@kernel("Cast")
def cast(x: Array, *, DstT: DType) -> Outputs:
    check_kind(x, "biufc")
    if DstT.kind == "O":
        raise invalid("it cannot cast a number to a string.")
    offload.claim(DstT, x.shape)
    return (x.real if DstT.kind != "c" else x).astype(DstT)


@arithmetic("ClipByValue")
def clip(x: Array, low: Array, high: Array) -> Outputs:
    check_same_type(x, low, high)
    claim_broadcast(x, low, high)
    return np.maximum(np.minimum(x, high), low)


@arithmetic("SelectV2")
def select_v2(condition: Array, x: Array, y: Array) -> Outputs:
    check_kind(condition, "b")
    check_same_type(x, y)
    claim_broadcast(x, y, condition)
    return np.where(condition, x, y)


@arithmetic("Select")
def select(condition: Array, x: Array, y: Array) -> Outputs:
    """A vector of conditions chooses whole rows."""
    check_alike(x, y)
    if condition.shape not in ((), x.shape, x.shape[:1]):
        raise invalid(f"a condition of {list(condition.shape)} cannot choose in {list(x.shape)}.")
    return select_v2(condition.reshape(condition.shape + (1,) * (x.ndim - condition.ndim)), x, y)


@arithmetic("MatMul")
def mat_mul(a: Array, b: Array, *, transpose_a: bool = False, transpose_b: bool = False) -> Array:
    if a.ndim != 2 or b.ndim != 2:
        raise invalid(f"it multiplies matrices, not {list(a.shape)} and {list(b.shape)}.")
    return _product(a.T if transpose_a else a, b.T if transpose_b else b)


@arithmetic("BatchMatMul", "BatchMatMulV2")
def batch_mat_mul(a: Array, b: Array, *, adj_x: bool = False, adj_y: bool = False) -> Outputs:
    return _product(
        a.conj().swapaxes(-1, -2) if adj_x else a, b.conj().swapaxes(-1, -2) if adj_y else b
    )


@arithmetic("Qr", outputs=2)
def qr(x: Array, *, full_matrices: bool = False) -> Outputs:
    """For orthogonal initializers."""
    check_kind(x, FLOATS)
    offload.claim(x.dtype, (*x.shape[:-1], x.shape[-2] if full_matrices else x.shape[-1]))
    offload.spend(x.size * min(x.shape[-2:]) // _PRODUCTS_PER_BYTE)
    return tuple(np.linalg.qr(x, "complete" if full_matrices else "reduced"))


def _product(a: Array, b: Array) -> Array:
    check_same_type(a, b)
    check_kind(a, NUMBERS)
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-2]:
        raise invalid(
            f"it cannot multiply {describe(a.dtype, a.shape)} by {describe(b.dtype, b.shape)}."
        )
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    offload.claim(a.dtype, (*batch, a.shape[-2], b.shape[-1]))
    offload.spend(a.size * b.shape[-1] // _PRODUCTS_PER_BYTE)
    return np.asarray(a @ b)
