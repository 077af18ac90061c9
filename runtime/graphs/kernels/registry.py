"""The table of kernels.

A kernel is a plain function, and its signature is its declaration. Positional parameters are the
node's inputs, and keyword-only ones its attrs. An input annotated `Array` gets a tensor, and a
variable that arrives there is read. One annotated `Variable` gets the variable itself, and one
annotated `Operand` gets whichever came.

Kernels never change their inputs, which others share. Before making a tensor that may be larger
than its inputs, a kernel calls `claim`.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from runtime.errors import invalid
from runtime.graphs.variables.transaction import Variable
from runtime.wire.tensors import Array, bfloat16, describe, is_bfloat16, kind_of, widened

_FLOAT32 = np.dtype(np.float32)

Operand = Array | Variable
# An array or a NumPy scalar. For several outputs a tuple of them, and for none, anything.
Outputs = object

F = TypeVar("F", bound=Callable[..., Outputs])


class Site(NamedTuple):
    """Where a node is. A kernel that has the parameter `site` gets this, and no attr."""

    node: str
    session: str  # Its session if that is isolated, and else empty.
    memory: dict[str, Any]  # The node's own, for as long as the process has the graph.
    checkpoints: Path | None  # The one folder in which it may open files.


@dataclass(frozen=True)
class Kernel:
    function: Callable[..., Outputs]
    inputs: tuple[object, ...]  # Their annotations.
    is_variadic: bool  # Whether the last input may be repeated.
    attrs: Mapping[str, inspect.Parameter]
    outputs: int | str  # How many, or the attr that says so, or "inputs" for one each.
    writes: bool
    is_light: bool  # Whether it takes no longer on large inputs than on small ones.
    is_stateful: bool  # Whether running it twice differs from running it once, variables aside.


KERNELS: dict[str, Kernel] = {}


def kernel(
    *ops: str,
    outputs: int | str = 1,
    writes: bool = False,
    light: bool = False,
    stateful: bool = False,
) -> Callable[[F], F]:
    def register(function: F) -> F:
        parameters = inspect.signature(function).parameters.values()
        inputs = [each for each in parameters if each.kind is not each.KEYWORD_ONLY]
        attrs = [each for each in parameters if each.kind is each.KEYWORD_ONLY]
        for op in ops:
            if op in KERNELS:
                raise ValueError(f"{op} already has a kernel")
            KERNELS[op] = Kernel(
                function=function,
                inputs=tuple(each.annotation for each in inputs),
                is_variadic=any(each.kind is each.VAR_POSITIONAL for each in inputs),
                attrs={each.name: each for each in attrs},
                outputs=outputs,
                writes=writes,
                is_light=light,
                is_stateful=stateful,
            )
        return function

    return register


def arithmetic(*ops: str, outputs: int = 1) -> Callable[[F], F]:
    """A kernel on tensors alone. It computes bfloat16 in float32, and each result rounds once."""

    def register(function: F) -> F:
        @functools.wraps(function)
        def run(*inputs: Array, **attrs: Any) -> Outputs:
            types = [each.dtype for each in inputs]
            # A mix is the kernel's to refuse.
            if _FLOAT32 in types or not any(map(is_bfloat16, types)):
                return function(*inputs, **attrs)
            results = function(*map(widened, inputs), **attrs)
            return tuple(map(_narrowed, results)) if type(results) is tuple else _narrowed(results)

        kernel(*ops, outputs=outputs)(run)
        return function

    return register


def _narrowed(result: Any) -> Any:
    return result.astype(bfloat16()) if result.dtype == _FLOAT32 else result


def check_same_type(first: Operand, *others: Operand) -> None:
    """NumPy would promote one of them, where TensorFlow refuses."""
    for other in others:
        if other.dtype != first.dtype:
            raise invalid(f"its inputs must have one type, and are {_both(first, other)}.")


def check_alike(first: Operand, *others: Operand) -> None:
    for other in others:
        if other.dtype != first.dtype or other.shape != first.shape:
            raise invalid(
                f"its inputs must match in type and shape, and are {_both(first, other)}."
            )


def check_kind(array: Operand, kinds: str) -> None:
    """`kinds` are NumPy's letters, such as "f" for floating point."""
    if kind_of(array.dtype) not in kinds:
        raise invalid(f"it cannot take a {describe(array.dtype, array.shape)}.")


def integers(array: Array) -> list[int]:
    """A shape or a list of axes. A scalar counts as a list of one."""
    if array.dtype.kind not in "iu" or array.ndim > 1 or array.size > 1 << 16:
        raise invalid(
            f"it needs a short list of integers, not {describe(array.dtype, array.shape)}."
        )
    return list(array.reshape(-1).tolist())


def integer(array: Array) -> int:
    if array.dtype.kind not in "iu" or array.size != 1:
        raise invalid(f"it needs one integer, not {describe(array.dtype, array.shape)}.")
    return int(array.item())


def _both(first: Operand, other: Operand) -> str:
    return f"{describe(first.dtype, first.shape)} and {describe(other.dtype, other.shape)}"
