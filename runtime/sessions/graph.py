"""Building small graphs, each for one task."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from runtime.cluster.names import Task, parse_task
from runtime.errors import invalid, invalid_argument, quoted
from runtime.graphs.kernels import KERNELS
from runtime.sessions.arrays import as_array, as_dtype
from runtime.wire import tensors
from runtime.wire.pb.core_pb2 import AttrValue, NodeDef
from runtime.wire.tensors import DType, Shape

# Ops whose result has a type of its own, whatever their first input's.
_RESULT_TYPES: dict[str, DTypeLike] = {
    **dict.fromkeys(["Shape", "Size", "Rank", "VariableShape"], np.int32),
    **dict.fromkeys(["ArgMax", "ArgMin", "Where"], np.int64),
}
_TYPE_ATTRS = ("dtype", "DstT", "out_type", "output_type", "tensor_type")
_TYPED_BY_SECOND_INPUT = ("Fill", "Select", "SelectV2")
_Operator = Callable[["Node", Any], "Node"]


@dataclass(eq=False, repr=False)
class Operation:
    definition: NodeDef  # It lacks what only a session knows: devices and their incarnations.
    sources: Sequence["Operation"]
    dtype: DType | None  # The likely type of its result, for the Python numbers that it meets.
    peer: Task | None = None  # The other end of a transfer. None if that is the caller.
    is_placeholder: bool = False

    @property
    def has_value(self) -> bool:
        kernel = KERNELS.get(self.definition.op)
        return self.definition.op != "_Send" and (kernel is None or kernel.outputs != 0)


def _operators(op: str) -> tuple[_Operator, _Operator]:
    """For a node on the left of the sign, and on its right."""
    return lambda x, y: x._with(op, x, y), lambda x, y: x._with(op, y, x)


@dataclass(frozen=True)
class Node:
    """An op of a `Graph`, standing for its result. `+ - * / @` and negation add further ops."""

    graph: "Graph"
    _operation: Operation = field(repr=False)
    _output: int = 0

    __array_ufunc__ = None  # So that `array * node` comes here, and is not done by element.

    @property
    def name(self) -> str:
        return self._operation.definition.name

    def output(self, index: int) -> "Node":
        """Another result of an op that has several."""
        return replace(self, _output=index)

    def __repr__(self) -> str:
        return f"<Node {self.name!r} on {self.graph.task}>"

    __add__, __radd__ = _operators("AddV2")
    __sub__, __rsub__ = _operators("Sub")
    __mul__, __rmul__ = _operators("Mul")
    __truediv__, __rtruediv__ = _operators("RealDiv")
    __matmul__, __rmatmul__ = _operators("MatMul")

    def __neg__(self) -> "Node":
        return self.graph.op("Neg", self)

    def _with(self, op: str, *inputs: Any) -> "Node":
        dtype = self._operation.dtype
        nodes = (x if isinstance(x, Node) else self.graph.constant(x, dtype) for x in inputs)
        return self.graph.op(op, *nodes)


class Graph:
    """Ops for one task, such as `ps:0`. With no task, it is for a session's first.

    It belongs to no session, and may grow after it has been run.
    """

    def __init__(self, task: str | None = None) -> None:
        self._task = None if task is None else _task(task)
        self._names: set[str] = set()
        self._numbers = itertools.count()

    @property
    def task(self) -> str | None:
        return None if self._task is None else str(self._task)

    def op(
        self,
        op: str,
        *inputs: Any,
        name: str | None = None,
        after: Iterable[Node] = (),
        **attrs: Any,
    ) -> Node:
        """Add an op, by TensorFlow's name and with its attrs. It runs only `after` those nodes.

        An input that is not a `Node` becomes a constant.
        """
        known = (x._operation.dtype for x in inputs if isinstance(x, Node))
        floats = next(
            (dtype for dtype in known if dtype is not None and tensors.kind_of(dtype) == "f"), None
        )
        nodes = [
            x if isinstance(x, Node) else self.constant(x, floats if type(x) is float else None)
            for x in inputs
        ]
        controls = list(after)
        for node in (*nodes, *controls):
            if not isinstance(node, Node) or node.graph is not self:
                raise invalid(f"{node!r} is not of this graph. Join graphs with send and receive.")
        definition = NodeDef(
            name=self._name(name, op),
            op=op,
            input=[*(f"{x.name}:{x._output}" for x in nodes), *(f"^{x.name}" for x in controls)],
            attr={key: attr_value(key, value) for key, value in attrs.items()},
        )
        sources = [node._operation for node in (*nodes, *controls)]
        return Node(self, Operation(definition, sources, _likely_type(op, nodes, attrs)))

    def constant(self, value: Any, dtype: DTypeLike | None = None) -> Node:
        array = as_array(value, None if dtype is None else as_dtype(dtype))
        return self.op("Const", value=array, dtype=array.dtype)

    def placeholder(
        self, name: str, dtype: DTypeLike = np.float32, *, shape: Sequence[int | None] | None = None
    ) -> Node:
        """An input, which each run feeds. In `shape`, None is any size."""
        received = self.op("_Recv", tensor_type=as_dtype(dtype), tensor_name=name)
        node = self.op("EnsureShape", received, name=name, shape=shape)
        node._operation.is_placeholder = True
        return node

    def _feed(self, name: str, dtype: DType) -> Node:
        """A placeholder of any shape, which is one node less for each step to run."""
        node = self.op("_Recv", tensor_type=dtype, tensor_name=name)
        node._operation.is_placeholder = True
        return node

    def variable(
        self, name: str, dtype: DTypeLike = np.float32, *, shape: Sequence[int] | None = None
    ) -> Node:
        """The task's variable of that name. An op that needs a tensor reads it when it runs."""
        if not (isinstance(name, str) and name):
            raise invalid(f"{quoted(name)} is not a variable's name. Give a string.")
        return self.op("VarHandleOp", shared_name=name, dtype=as_dtype(dtype), shape=shape)

    def send(self, value: Any, name: str, *, to: str) -> Node:
        """When run, offers a tensor to the task `to`, for its `receive` in the same `Step`."""
        node = self.op("_Send", value, tensor_name=name)
        node._operation.peer = _task(to)
        return node

    def receive(self, name: str, dtype: DTypeLike = np.float32, *, source: str) -> Node:
        node = self.op("_Recv", tensor_type=as_dtype(dtype), tensor_name=name)
        node._operation.peer = _task(source)
        return node

    def _name(self, name: str | None, op: str) -> str:
        if name is None:
            name = f"{op}#{next(self._numbers)}"
        elif not name or name in self._names or set(name) & set(":;^#"):
            raise invalid(
                f"{quoted(name)} cannot name a node. Use a name that this graph does not yet "
                "have, without any of :;^#"
            )
        else:
            self._names.add(name)
        return name


def _task(name: str) -> Task:
    with invalid_argument():
        return parse_task(name)


def _likely_type(op: str, inputs: Sequence[Node], attrs: Mapping[str, Any]) -> DType | None:
    declared = next((attrs[name] for name in _TYPE_ATTRS if name in attrs), _RESULT_TYPES.get(op))
    if declared is not None:
        return as_dtype(declared)
    return next((node._operation.dtype for node in inputs[op in _TYPED_BY_SECOND_INPUT :]), None)


def attr_value(name: str, value: Any) -> AttrValue:
    if name == "shape":
        return AttrValue(shape=tensors.encode_shape(_shape(value)))
    if name == "value":
        return AttrValue(tensor=tensors.encode(as_array(value)))
    if name in _TYPE_ATTRS or isinstance(value, type | np.dtype):
        return AttrValue(type=tensors.number_of(as_dtype(value)))
    match value.item() if isinstance(value, np.generic) else value:
        case bool(flag):
            return AttrValue(b=flag)
        case int(number):
            return AttrValue(i=number)
        case float(real):
            return AttrValue(f=real)
        case str(text):
            return AttrValue(s=text.encode())
        case [*items] if all(isinstance(item, int) for item in items):
            return AttrValue(list=AttrValue.ListValue(i=items))
        case [*items] if all(isinstance(item, str) for item in items):
            return AttrValue(list=AttrValue.ListValue(s=[item.encode() for item in items]))
    raise invalid(f"the attr {name} cannot be {quoted(value)}.")


def _shape(sizes: Any) -> Shape:
    if sizes is None:
        return None
    try:
        return tuple(-1 if size is None else size.__index__() for size in sizes)
    except (TypeError, AttributeError):
        raise invalid(f"{quoted(sizes)} is not a shape. Give a tuple of sizes.") from None
