"""Layers and losses"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eventstore.status import Code, StatusError
from runtime.errors import invalid
from runtime.graphs.kernels.maths import FLOATS, REALS, claim_broadcast, mat_mul
from runtime.graphs.kernels.registry import (
    KERNELS,
    Outputs,
    arithmetic,
    check_alike,
    check_kind,
    check_same_type,
)
from runtime.graphs.variables.transaction import check_indices
from runtime.wire.tensors import Array

_ACTIVATIONS: dict[str, Callable[[Array], Any]] = {}


def _activation(op: str, forward: Callable[[Array], Any], kinds: str = FLOATS) -> None:
    def run(x: Array) -> Outputs:
        check_kind(x, kinds)
        return np.asarray(forward(x), x.dtype)

    _ACTIVATIONS[op] = arithmetic(op)(run)


def _gradient(op: str, backward: Callable[[Array, Array], Any]) -> None:
    def run(first: Array, second: Array) -> Outputs:
        check_alike(first, second)
        check_kind(first, REALS)
        return np.asarray(backward(first, second), first.dtype)

    arithmetic(op)(run)


def _sigmoid(x: Array) -> Any:
    return np.reciprocal(1 + np.exp(-x))


_activation("Relu", lambda x: np.maximum(x, 0), REALS)
_activation("Relu6", lambda x: np.clip(x, 0, 6), REALS)
_activation("Elu", lambda x: np.where(x < 0, np.expm1(x), x))
_activation("Softplus", lambda x: np.logaddexp(x, 0))
_activation("Sigmoid", _sigmoid)
_activation("Tanh", np.tanh)
_gradient("ReluGrad", lambda grad, x: grad * (x > 0))
_gradient("Relu6Grad", lambda grad, x: grad * ((x > 0) & (x < 6)))
_gradient("EluGrad", lambda grad, y: np.where(y < 0, grad * (y + 1), grad))
_gradient("SoftplusGrad", lambda grad, x: grad * _sigmoid(x))
_gradient("SigmoidGrad", lambda y, grad: grad * y * (1 - y))
_gradient("TanhGrad", lambda y, grad: grad * (1 - y * y))


@arithmetic("LeakyRelu")
def leaky_relu(x: Array, *, alpha: float = 0.2) -> Outputs:
    return leaky_relu_grad(x, x, alpha=alpha)


@arithmetic("LeakyReluGrad")
def leaky_relu_grad(grad: Array, x: Array, *, alpha: float = 0.2) -> Outputs:
    check_alike(grad, x)
    check_kind(x, FLOATS)
    return np.where(x > 0, grad, grad * x.dtype.type(alpha))


def _channel_axis(x: Array, data_format: str) -> int:
    if x.ndim < 2:
        raise invalid(f"it needs two dimensions or more, not {list(x.shape)}.")
    return 1 if data_format == "NCHW" else x.ndim - 1


@arithmetic("BiasAdd")
def bias_add(x: Array, bias: Array, *, data_format: str = "NHWC") -> Array:
    check_same_type(x, bias)
    axis = _channel_axis(x, data_format)
    if bias.shape != (x.shape[axis],):
        raise invalid(f"a bias of {list(bias.shape)} does not fit {list(x.shape)}.")
    return np.asarray(x + bias.reshape(-1, *[1] * (x.ndim - 1 - axis)))


@arithmetic("BiasAddGrad")
def bias_add_grad(grad: Array, *, data_format: str = "NHWC") -> Outputs:
    axis = _channel_axis(grad, data_format)
    return grad.sum(tuple(a for a in range(grad.ndim) if a != axis), grad.dtype)


@arithmetic("_FusedMatMul")
def fused_mat_mul(
    a: Array,
    b: Array,
    *extras: Array,
    fused_ops: Sequence[str] = (),
    transpose_a: bool = False,
    transpose_b: bool = False,
    leakyrelu_alpha: float = 0.2,
) -> Outputs:
    x: Any = mat_mul(a, b, transpose_a=transpose_a, transpose_b=transpose_b)
    operands = list(extras)
    for op in fused_ops:
        if op == "BiasAdd":
            x = bias_add(x, operands.pop(0))
        elif op == "Add":
            check_alike(x, operands[0])
            x = x + operands.pop(0)
        elif op == "LeakyRelu":
            x = leaky_relu(x, alpha=leakyrelu_alpha)
        elif op in _ACTIVATIONS:
            x = _ACTIVATIONS[op](x)
        else:
            raise StatusError(Code.UNIMPLEMENTED, f"a Perdure worker cannot fuse {op!r}.")
    return x


@arithmetic("_UnaryOpsComposition")
def compose(x: Array, *, op_names: Sequence[str]) -> Outputs:
    """TensorFlow's optimizer makes one of any chain, such as Adadelta's root and its negation."""
    result: Any = x
    for op in op_names:
        if (step := KERNELS.get(op)) is None or step.inputs != (Array,) or step.outputs != 1:
            raise StatusError(Code.UNIMPLEMENTED, f"a Perdure worker cannot fuse {op!r}.")
        result = np.asarray(step.function(result))
    return result


def _shifted(logits: Array) -> tuple[Array, Array, Array]:
    """The logits less their largest, the exponentials of those, and their sums."""
    check_kind(logits, FLOATS)
    shifted = logits - logits.max(-1, keepdims=True)
    exponentials = np.exp(shifted)
    return shifted, exponentials, exponentials.sum(-1, keepdims=True)


@arithmetic("Softmax")
def softmax(logits: Array) -> Outputs:
    _, exponentials, sums = _shifted(logits)
    return exponentials / sums


@arithmetic("LogSoftmax")
def log_softmax(logits: Array) -> Outputs:
    shifted, _, sums = _shifted(logits)
    return shifted - np.log(sums)


@arithmetic("SoftmaxCrossEntropyWithLogits", outputs=2)
def cross_entropy(logits: Array, labels: Array) -> Outputs:
    check_same_type(logits, labels)
    claim_broadcast(logits, labels)
    shifted, exponentials, sums = _shifted(logits)
    return (labels * (np.log(sums) - shifted)).sum(-1), exponentials / sums - labels


@arithmetic("SparseSoftmaxCrossEntropyWithLogits", outputs=2)
def sparse_cross_entropy(logits: Array, labels: Array) -> Outputs:
    if logits.ndim != 2 or labels.shape != logits.shape[:1]:
        raise invalid(f"labels of {list(labels.shape)} do not fit logits of {list(logits.shape)}.")
    check_indices(labels, logits.shape[1])
    shifted, exponentials, sums = _shifted(logits)
    chosen, backprop = (np.arange(len(labels)), labels), exponentials / sums
    backprop[chosen] -= 1
    return np.log(sums[:, 0]) - shifted[chosen], backprop


@arithmetic("L2Loss")
def l2_loss(x: Array) -> Outputs:
    check_kind(x, FLOATS)
    return np.square(x).sum() * x.dtype.type(0.5)
