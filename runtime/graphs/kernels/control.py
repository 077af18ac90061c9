"""Constants, control flow and transfers"""

from typing import Any

import numpy as np

from runtime.errors import invalid
from runtime.graphs.kernels.registry import Operand, Outputs, kernel
from runtime.graphs.values import DEAD
from runtime.wire.tensors import Array, Shape, describe, fits

SENDS = ("_Send", "_HostSend")
RECEIVES = ("_Recv", "_HostRecv")
MERGES = ("Merge", "RefMerge")


@kernel("Const")
def const(*, value: Array) -> Outputs:
    return value


@kernel("NoOp", outputs=0)
def no_op() -> Outputs:
    return None


@kernel("Identity", "RefIdentity", "_EagerConst", light=True)
def identity(x: Operand) -> Outputs:
    """A variable passes through unread, as TensorFlow's shares its buffer."""
    return x


@kernel("IdentityN", outputs="inputs", light=True)
def identity_n(*xs: Operand) -> Outputs:
    return xs


@kernel("Snapshot", "StopGradient", "PreventGradient", "PlaceholderWithDefault", *SENDS, light=True)
def snapshot(x: Array) -> Outputs:
    """For a send, this is the value to send. The executor does the rest."""
    return x


@kernel(*RECEIVES)
def receive() -> Outputs:
    """The executor finds the tensor, and never calls this."""
    raise invalid("nothing feeds it.")


@kernel("Switch", "RefSwitch", outputs=2, light=True)
def switch(x: Operand, predicate: Array) -> Outputs:
    if predicate.dtype != bool or predicate.ndim:
        raise invalid(f"it switches on one bool, not {describe(predicate.dtype, predicate.shape)}.")
    return (DEAD, x) if predicate else (x, DEAD)


@kernel(*MERGES, outputs=2, light=True)
def merge(*xs: Operand) -> Outputs:
    """The one kernel that is given dead inputs, though never only those."""
    inputs: tuple[Any, ...] = xs
    return next((x, np.int32(at)) for at, x in enumerate(inputs) if x is not DEAD)


@kernel("EnsureShape", light=True)
def ensure_shape(x: Array, *, shape: Shape) -> Outputs:
    if not fits(x.shape, shape):
        raise invalid(f"it expects {describe(x.dtype, shape)}, not {describe(x.dtype, x.shape)}.")
    return x


@kernel("CheckNumerics")
def check_numerics(x: Array, *, message: str) -> Outputs:
    if not np.isfinite(x).all():
        raise invalid(f"{message}: the tensor has {'NaN' if np.isnan(x).any() else 'Inf'} values.")
    return x


@kernel("Assert", outputs=0)
def assert_true(condition: Array, *data: Array, summarize: int = 3) -> Outputs:
    if not condition.all():
        raise invalid(f"assertion failed: {[each.ravel()[:summarize].tolist() for each in data]}")
    return None
