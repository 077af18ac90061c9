"""Optimizers

Each is one rule on plain arrays, from which its dense and sparse kernels are made, for resource
and ref variables. The order of the arithmetic is TensorFlow's, so that results round alike.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from runtime.errors import invalid
from runtime.graphs import offload
from runtime.graphs.kernels.registry import Outputs, check_alike, check_kind, kernel
from runtime.graphs.kernels.variables import ascend
from runtime.graphs.variables.transaction import Variable
from runtime.wire.tensors import Array, describe

_NODES_PER_ROUND = 16  # A round takes about as long as this many small nodes.

Updated = tuple[Array, ...]
R = TypeVar("R", bound=Callable[..., Updated])


def _optimizer(
    name: str, *, variables: int, sparse: Sequence[str], has_ref_op: bool = True
) -> Callable[[R], R]:
    """A rule's inputs are its variables, and then `grad` among scalars. It returns the variables.

    `sparse` has the prefixes of its sparse ops, which take `indices` just after `grad`.
    """

    def register(rule: R) -> R:
        signature = inspect.signature(rule)
        parameters = list(signature.parameters.values())
        parameters[:variables] = [p.replace(annotation=Variable) for p in parameters[:variables]]
        grad_at = list(signature.parameters).index("grad")

        def dense(*inputs: Any, **attrs: Any) -> Outputs:
            _check(inputs, variables, grad_at)
            check_alike(inputs[0], inputs[grad_at])
            held = inputs[:variables]
            results = rule(*(each.read() for each in held), *inputs[variables:], **attrs)
            for variable, value in zip(held, results, strict=True):
                variable.assign(np.asarray(value))
            return held[0]

        def by_rows(*given: Any, **attrs: Any) -> Outputs:
            inputs = list(given)
            indices, grad, held = inputs.pop(grad_at + 1), inputs[grad_at], given[:variables]
            _check(inputs, variables, grad_at)
            _check_rows(held[0], grad, indices)
            for positions in _rounds(indices):
                rows, inputs[grad_at] = indices[positions], grad[positions]
                results = rule(*(each.take(rows) for each in held), *inputs[variables:], **attrs)
                for variable, value in zip(held, results, strict=True):
                    variable.put(rows, value)
            return held[0]

        _declare(dense, parameters, [f"ResourceApply{name}", *[f"Apply{name}"] * has_ref_op])
        parameters.insert(grad_at + 1, parameters[grad_at].replace(name="indices"))
        _declare(by_rows, parameters, [f"{prefix}SparseApply{name}" for prefix in sparse])
        return rule

    return register


def _declare(function: Any, parameters: list[inspect.Parameter], ops: list[str]) -> None:
    function.__signature__ = inspect.Signature(parameters)
    for op in ops:
        kernel(op, outputs=int(op.startswith(("Apply", "Sparse"))), writes=True)(function)


def _check(inputs: Sequence[Any], variables: int, grad_at: int) -> None:
    check_kind(inputs[0], "f")
    check_alike(*inputs[:variables])
    for at in range(variables, len(inputs)):
        given = inputs[at]
        if at != grad_at and (given.ndim or given.dtype != inputs[0].dtype):
            raise invalid(
                f"its input {at} must be one {inputs[0].dtype}, not "
                f"{describe(given.dtype, given.shape)}."
            )


def _check_rows(variable: Variable, grad: Array, indices: Array) -> None:
    shape = (indices.size, *variable.shape[1:])
    if indices.ndim != 1 or grad.shape != shape or grad.dtype != variable.dtype:
        raise invalid(
            f"it needs a list of indices and a gradient of {describe(variable.dtype, shape)}, not "
            f"{describe(indices.dtype, indices.shape)} and {describe(grad.dtype, grad.shape)}."
        )


def _rounds(indices: Array) -> Iterator[Array | slice]:
    """Positions in `indices`, such that a row that repeats is updated once for each time."""
    if len(indices) and ascend(indices):
        yield slice(None)
        return
    order = indices.argsort(kind="stable")
    _, starts, counts = np.unique(indices[order], return_index=True, return_counts=True)
    while len(starts):
        offload.spend(_NODES_PER_ROUND * offload.NODE_BYTES)
        yield order[starts]
        starts, counts = starts[counts > 1] + 1, counts[counts > 1] - 1


_BOTH = ("", "Resource")


@_optimizer("GradientDescent", variables=1, sparse=())
def gradient_descent(var: Array, lr: Array, grad: Array) -> Updated:
    step = np.asarray(grad * lr)
    return (np.subtract(var, step, out=step),)


@_optimizer("Momentum", variables=2, sparse=_BOTH)
def momentum(
    var: Array, accum: Array, lr: Array, grad: Array, decay: Array, *, use_nesterov: bool = False
) -> Updated:
    accum = accum * decay + grad
    return var - (grad * lr + accum * decay * lr if use_nesterov else accum * lr), accum


@_optimizer("KerasMomentum", variables=2, sparse=["Resource"], has_ref_op=False)
def keras_momentum(
    var: Array, accum: Array, lr: Array, grad: Array, decay: Array, *, use_nesterov: bool = False
) -> Updated:
    accum = accum * decay - grad * lr
    return var + (accum * decay - grad * lr if use_nesterov else accum), accum


@_optimizer("Adagrad", variables=2, sparse=_BOTH)
def adagrad(
    var: Array, accum: Array, lr: Array, grad: Array, *, update_slots: bool = True
) -> Updated:
    accum = accum + grad * grad if update_slots else accum
    return var - grad * lr * np.reciprocal(np.sqrt(accum)), accum


@_optimizer("AdagradV2", variables=2, sparse=_BOTH)
def adagrad_v2(
    var: Array, accum: Array, lr: Array, epsilon: Array, grad: Array, *, update_slots: bool = True
) -> Updated:
    accum = accum + grad * grad if update_slots else accum
    return var - grad * lr / (np.sqrt(accum) + epsilon), accum


# TensorFlow has no op for Adam on rows alone, which is what a large table needs.
@_optimizer("Adam", variables=3, sparse=["Perdure"])
def adam(
    var: Array,
    m: Array,
    v: Array,
    beta1_power: Array,
    beta2_power: Array,
    lr: Array,
    beta1: Array,
    beta2: Array,
    epsilon: Array,
    grad: Array,
    *,
    use_nesterov: bool = False,
) -> Updated:
    one = var.dtype.type(1)
    rate = lr * np.sqrt(one - beta2_power) / (one - beta1_power)
    m = m + (grad - m) * (one - beta1)
    v = v + (grad * grad - v) * (one - beta2)
    direction = grad * (one - beta1) + beta1 * m if use_nesterov else m
    return var - (direction * rate) / (np.sqrt(v) + epsilon), m, v


@_optimizer("FtrlV2", variables=3, sparse=_BOTH)
def ftrl_v2(
    var: Array,
    accum: Array,
    linear: Array,
    grad: Array,
    lr: Array,
    l1: Array,
    l2: Array,
    l2_shrinkage: Array,
    lr_power: Array,
    *,
    multiply_linear_by_lr: bool = False,
) -> Updated:
    if not (lr > 0 or (multiply_linear_by_lr and lr == 0)) or min(l1, l2, l2_shrinkage) < 0:
        raise invalid("its rate must be positive, and its regularization not negative.")
    if lr_power > 0:
        raise invalid("the power of its rate must not be positive.")
    grown = accum + grad * grad
    before, after = (np.sqrt(x) if lr_power == -0.5 else x**-lr_power for x in (accum, grown))
    shrunk = grad + (l2_shrinkage + l2_shrinkage) * var
    if multiply_linear_by_lr:
        linear = linear + (shrunk * lr - (after - before) * var)
        bound, quadratic = l1 * lr, after + (l2 + l2) * lr
    else:
        linear = linear + (shrunk - (after - before) / lr * var)
        bound, quadratic = l1, after / lr + (l2 + l2)
    moved = (bound * np.sign(linear) - linear) / quadratic
    return np.where(np.abs(linear) > bound, moved, var.dtype.type(0)), grown, linear


@_optimizer("Ftrl", variables=3, sparse=_BOTH)
def ftrl(
    var: Array,
    accum: Array,
    linear: Array,
    grad: Array,
    lr: Array,
    l1: Array,
    l2: Array,
    lr_power: Array,
    *,
    multiply_linear_by_lr: bool = False,
) -> Updated:
    inputs = var, accum, linear, grad, lr, l1, l2, np.zeros_like(l2), lr_power
    return ftrl_v2(*inputs, multiply_linear_by_lr=multiply_linear_by_lr)
