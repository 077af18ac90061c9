"""Named variables, for those who want a durable store and no graphs."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from eventstore.status import Code, StatusError
from runtime.errors import invalid, quoted
from runtime.sessions.arrays import as_array, as_dtype
from runtime.sessions.cluster_session import ClusterSession
from runtime.sessions.graph import Graph, Node
from runtime.sessions.large_reads import LargeRead
from runtime.sessions.optimizers import Inputs, Optimizer
from runtime.sessions.steps import run_alone
from runtime.wire.tensors import STRING, Array, DType, describe

_INDEX = np.dtype(np.int64)
_WHOLE_BYTES = 128 << 20  # Sending a tensor takes the worker a few copies of it.


class Variable:
    """A tensor on one task, made by `Session.variable`.

    Each method is one step: it is applied once, and is durable when it returns.
    """

    def __init__(
        self, session: ClusterSession, task: str, name: str, dtype: DType, shape: tuple[int, ...]
    ) -> None:
        self.name, self.task, self.dtype, self.shape = name, task, dtype, shape
        self._session = session
        self._steps: dict[str, tuple[Node, list[Node]]] = {}

    def __repr__(self) -> str:
        return f"<Variable {self.name!r} {describe(self.dtype, self.shape)} on {self.task}>"

    def read(self) -> Array:
        if self.dtype == STRING or math.prod(self.shape) * self.dtype.itemsize <= _WHOLE_BYTES:
            return np.asarray(self._op("ReadVariableOp"))
        return self._large_read.run(self._session)

    def assign(self, value: Any) -> None:
        self._op("AssignVariableOp", as_array(value, self.dtype))

    def add(self, delta: Any) -> None:
        """Adds to the value that it has by then, so that concurrent calls all count."""
        self._op("AssignAddVariableOp", as_array(delta, self.dtype))

    def gather(self, indices: Any) -> Array:
        """The rows at `indices`, which may have any shape."""
        return np.asarray(self._op("ResourceGather", _as_indices(indices)))

    def scatter(self, indices: Any, rows: Any) -> None:
        """Replace the rows at `indices`."""
        self._op("ResourceScatterUpdate", _as_indices(indices), as_array(rows, self.dtype))

    def scatter_add(self, indices: Any, rows: Any) -> None:
        self._op("ResourceScatterAdd", _as_indices(indices), as_array(rows, self.dtype))

    def apply_gradient(
        self, optimizer: Optimizer, gradient: Any, *, indices: Any = None, then_gather: Any = None
    ) -> Any:
        """One optimizer step, on all of the variable or on the rows at `indices`.

        A sparse gradient is shaped like `gather(indices)`. Those of a repeated row are summed.
        Given `then_gather`, it returns those rows as they are afterwards, which saves a call.
        """
        if not isinstance(optimizer, Optimizer):
            raise invalid(f"{quoted(optimizer)} is not an optimizer. Give one such as SGD(0.1).")
        fields = {name: as_array(value, self.dtype) for name, value in vars(optimizer).items()}
        tensors = [as_array(gradient, self.dtype)]
        if indices is not None:
            tensors = self._summed_by_row(tensors[0], _as_indices(indices))
        wanted = [] if then_gather is None else [_as_indices(then_gather)]

        def build(graph: Graph, variable: Node, inputs: list[Node]) -> Node:
            slots = [self._slot(graph, *slot) for slot in optimizer._slots().items()]
            scalars = dict(zip(fields, inputs, strict=False))
            fed = inputs[len(fields) : len(fields) + len(tensors)]
            update = optimizer._build(Inputs(graph, self.name, variable, slots, scalars, fed))
            if wanted:
                return graph.op("ResourceGather", variable, inputs[-1], after=[update])
            return update

        key = f"{type(optimizer).__name__} of {len(tensors)}, for {len(wanted)}"
        rows = self._run(key, build, [*fields.values(), *tensors, *wanted], is_optional=True)
        return self.gather(wanted[0]) if wanted and rows is None else rows

    @functools.cached_property
    def _large_read(self) -> LargeRead:
        return LargeRead(self.task, self.name, self.dtype, self.shape)

    def _summed_by_row(self, gradient: Array, indices: Array) -> list[Array]:
        if gradient.shape != (shape := indices.shape + self.shape[1:]):
            raise invalid(
                f"these indices need a gradient of {describe(self.dtype, shape)}, not "
                f"{describe(self.dtype, gradient.shape)}."
            )
        order = indices.argsort(None, kind="stable")
        rows, sums = indices.take(order), gradient.reshape(len(order), *self.shape[1:])[order]
        if not (repeats := np.flatnonzero(rows[1:] == rows[:-1]) + 1).size:
            return [sums, rows]
        is_first = np.ones(len(rows), bool)
        is_first[repeats] = False
        firsts = sums[is_first]
        np.add.at(firsts, repeats - np.arange(1, len(repeats) + 1), sums[repeats])
        return [firsts, rows[is_first]]

    def _slot(self, graph: Graph, slot: str, value: float) -> Node:
        name, sizes = f"{self.name}/{slot}", np.array(self.shape, _INDEX)
        handle = graph.variable(name, self.dtype, shape=self.shape)
        filled = graph.op("Fill", sizes, graph.constant(value, self.dtype))
        run_alone(self._session, graph.op("PerdureInitializeOnce", handle, filled), None)
        return handle

    def _op(self, op: str, *values: Array) -> Any:
        return self._run(
            op, lambda graph, variable, inputs: graph.op(op, variable, *inputs), values
        )

    def _run(
        self,
        key: str,
        build: Callable[[Graph, Node, list[Node]], Node],
        values: Sequence[Array],
        *,
        is_optional: bool = False,
    ) -> Any:
        """A result that `is_optional` is not journaled, and is None if a restart has lost it."""
        if key not in self._steps:
            graph = Graph(self.task)
            inputs = [graph._feed(f"input{at}", x.dtype) for at, x in enumerate(values)]
            handle = graph.variable(self.name, self.dtype, shape=self.shape)
            self._steps.setdefault(key, (build(graph, handle, inputs), inputs))
        fetch, inputs = self._steps[key]
        feeds = dict(zip(inputs, values, strict=True))
        return run_alone(self._session, fetch, feeds, fetches_are_optional=is_optional)


def _as_indices(indices: Any) -> Array:
    if (array := as_array(indices)).dtype == _INDEX:
        return array
    if array.dtype == bool:  # It would pass for the rows 0 and 1.
        raise invalid("indices are row numbers, not a mask. Give np.flatnonzero(mask).")
    return as_array(array, _INDEX)


def open_variable(
    session: ClusterSession,
    graph: Graph,
    name: str,
    initial: Any,
    shape: Sequence[int] | None,
    dtype: DTypeLike | None,
    stddev: float,
) -> Variable:
    wanted = None if dtype is None else as_dtype(dtype)
    if initial is not None:
        if shape is not None or stddev:
            raise invalid("a variable takes an initial value, or a shape and stddev, not both.")
        initial = as_array(initial, wanted)
        wanted, shape = initial.dtype, initial.shape
    wanted = np.dtype(np.float32) if wanted is None else wanted
    handle = graph.variable(name, wanted, shape=shape)
    if shape is not None and any(size is None or size < 0 for size in shape):
        raise invalid(f"a variable's shape needs every size, and {quoted(shape)} lacks one.")
    look = graph.op("VariableShape", handle, out_type=_INDEX)
    try:
        found = tuple(run_alone(session, look, None).tolist())
    except StatusError as error:
        if error.code is not Code.FAILED_PRECONDITION or error.payloads or shape is None:
            raise
        value, feeds = _first_value(graph, initial, shape, wanted, stddev)
        run_alone(session, graph.op("PerdureInitializeOnce", handle, value), feeds)
        found = tuple(run_alone(session, look, None).tolist())
    if shape is not None and found != tuple(shape):
        raise invalid(
            f"variable {quoted(name)} exists as {describe(wanted, found)}, not "
            f"{describe(wanted, shape)}. Give that shape, or use another name."
        )
    return Variable(session, graph.task or str(session.first_task()), name, wanted, found)


def _first_value(
    graph: Graph, initial: Array | None, shape: Sequence[int], dtype: DType, stddev: float
) -> tuple[Node, dict[Node, Array]]:
    if initial is not None:
        fed = graph.placeholder("initial", dtype)
        return fed, {fed: initial}
    sizes = np.array(shape, _INDEX)
    if stddev:
        return graph.op("RandomStandardNormal", sizes, dtype=dtype) * stddev, {}
    return graph.op("Fill", sizes, np.zeros((), dtype)), {}
