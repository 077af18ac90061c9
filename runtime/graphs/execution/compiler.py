"""A graph, checked and prepared once, at registration. Running it then needs no look-ups."""

import functools
import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from google.protobuf.message import DecodeError, Message

from eventstore.status import Code, StatusError
from runtime.cluster.names import on_task, task_of
from runtime.errors import ConfigError, exhausted, invalid, quoted
from runtime.graphs.kernels import KERNELS
from runtime.graphs.kernels.control import RECEIVES, SENDS
from runtime.graphs.kernels.registry import Kernel, Outputs, Site
from runtime.graphs.keys import Key, parse_key
from runtime.graphs.values import Value
from runtime.wire import tensors
from runtime.wire.pb.core_pb2 import AttrValue, GraphDef, NodeDef
from runtime.wire.tensors import Array, DType, Shape

M = TypeVar("M", bound=Message)

MAX_NODES = 200_000
MAX_DEF_BYTES = 128 << 20
MAX_OUTPUTS = 1 << 16

# Where an attr has its value, by the kernel's annotation for it.
_ATTR_FIELDS: dict[object, str] = {
    str: "s",
    int: "i",
    float: "f",
    bool: "b",
    DType: "type",
    Shape: "shape",
    Array: "tensor",
    Sequence[int]: "list",
    Sequence[str]: "list",
    Sequence[DType]: "list",
}

_CONSTANTS = ("Const", "VarHandleOp", "VariableV2")
_LOOPS = ("Enter", "RefEnter", "Exit", "RefExit", "NextIteration", "RefNextIteration", "LoopCond")
_NO_LOOPS = (
    "It runs no while loops: place the loop on another task, and leave Keras's "
    "steps_per_execution at 1."
)


class Place(NamedTuple):
    """Where a graph runs."""

    device: str
    session: str  # Its session if that is isolated, and else empty.
    checkpoints: Path | None = None


class Transfer(NamedTuple):
    key: Key
    text: str  # The key, spelled out.
    is_callers: bool  # Whether it is a feed or a fetch, and so crosses in the RunGraph call.
    dtype: DType | None
    group: int  # Receives that share this number unblock nothing until all have come.


@dataclass(eq=False, slots=True)
class Node:
    name: str
    op: str
    kernel: Kernel
    run: Callable[..., Outputs]
    outputs: int
    sends: Transfer | None = None
    receives: Transfer | None = None
    index: int = -1  # Above that of every node that it waits for.
    inputs: list[tuple["Node", int]] = field(default_factory=list)
    controls: list["Node"] = field(default_factory=list)
    consumers: list["Node"] = field(default_factory=list)  # One for each edge.
    takes: tuple[object, ...] = ()  # The kernel's annotation for each input.
    # It is a write, or comes after one. Such nodes run in the committer.
    is_deferred: bool = False
    constant: tuple[Value] | None = None  # Its result, if that is the same in every step.
    # For the read, the receive and the assignment of a counter: the node that gives its handle.
    counter: "Node | None" = None
    seeded: Site | None = None  # For a random op whose sequence must outlive the process.

    def sources(self) -> list["Node"]:
        return [*(source for source, _ in self.inputs), *self.controls]


class CompiledGraph:
    """Raises `StatusError` for a graph that cannot run."""

    def __init__(self, graph: bytes | GraphDef, place: Place) -> None:
        definitions = _definitions(graph if isinstance(graph, GraphDef) else parse(GraphDef, graph))
        nodes = {name: _prepare(each, place) for name, each in definitions.items()}
        self.sends = _by_key(nodes, lambda node: node.sends)
        self.receives = _by_key(nodes, lambda node: node.receives)
        for name, node in nodes.items():
            _connect(node, definitions[name], nodes)
        for text in self.sends.keys() & self.receives:
            _join(self.sends[text], self.receives.pop(text))
        self.nodes = _in_order(list(nodes.values()))
        self.roots = [node for node in self.nodes if not node.sources()]
        self.writes = sum(node.kernel.writes for node in self.nodes)
        self.seeded = [node.seeded for node in self.nodes if node.seeded is not None]
        self.waits = [len(node.sources()) for node in self.nodes]
        self.uses = [0] * len(self.nodes)
        for node in self.nodes:
            for source, _ in node.inputs:
                self.uses[source.index] += 1
        self.feeds = {
            text
            for text, node in self.receives.items()
            if node.receives and node.receives.is_callers
        }

    def feeds_needed_by(self, fetches: list[str]) -> set[str]:
        seen = {self.sends[text] for text in fetches}
        for node in reversed(self.nodes):
            if node in seen:
                seen.update(node.sources())
        return {text for text in self.feeds if self.receives[text] in seen}


def parse(kind: type[M], data: bytes) -> M:
    if len(data) > MAX_DEF_BYTES:
        raise _too_large(f"{MAX_DEF_BYTES:,} bytes. Feed large values, and keep constants small")
    try:
        return kind.FromString(data)
    except DecodeError:
        raise invalid(f"the graph is not a well-formed {kind.__name__}.") from None


def _definitions(graph: GraphDef) -> dict[str, NodeDef]:
    if len(graph.node) > MAX_NODES:
        raise _too_large(f"{MAX_NODES:,} nodes")
    if unknown := sorted({node.op for node in graph.node} - KERNELS.keys()):
        advice = "Place such ops on another task." if set(unknown).isdisjoint(_LOOPS) else _NO_LOOPS
        named = ", ".join(map(quoted, unknown[:20]))
        raise StatusError(Code.NOT_FOUND, f"a Perdure worker has no kernel for {named}. {advice}")
    definitions: dict[str, NodeDef] = {}
    constant_bytes = 0
    for node in graph.node:
        if not node.name or node.name in definitions:
            raise invalid(f"each node needs a name of its own, and {quoted(node.name)} is not one.")
        definitions[node.name] = node
        if "value" in node.attr and node.attr["value"].HasField("tensor"):
            constant_bytes += tensors.decoded_bytes(node.attr["value"].tensor)
    if constant_bytes > tensors.MAX_TENSOR_BYTES:
        raise _too_large(f"{tensors.MAX_TENSOR_BYTES:,} bytes of constants")
    return definitions


def _too_large(limit: str) -> StatusError:
    return exhausted(f"a graph may have at most {limit}.")


def node_error(name: str, op: str, error: Exception) -> StatusError:
    """An error, as that of a node. NumPy's own are about shapes, types and indices."""
    where = f"node {quoted(name)} ({op})"
    if isinstance(error, StatusError):
        return StatusError(error.code, f"{where}: {error.message}", error.payloads)
    if isinstance(error, MemoryError):
        return exhausted(f"{where}: the worker is out of memory.")
    return invalid(f"{where}: {error}")


NODE_ERRORS = (StatusError, ValueError, TypeError, LookupError, ArithmeticError, MemoryError)


def _prepare(definition: NodeDef, place: Place) -> Node:
    kernel = KERNELS[definition.op]
    try:
        if _full_name(definition.device) != place.device:
            raise invalid(
                f"it is placed on {quoted(definition.device)}, and this is {place.device}."
            )
        attrs = _attrs(definition, kernel, place)
        run: Callable[..., Any] = functools.partial(kernel.function, **attrs)
        node = Node(definition.name, definition.op, kernel, run, count_outputs(definition))
        if definition.op in _CONSTANTS and not definition.input:
            node.constant = (run(),)
        if kernel.is_stateful and (attrs.get("seed") or attrs.get("seed2")):
            node.seeded = attrs["site"]
        if definition.op in SENDS:
            node.sends = transfer_of(definition)
            _check_own(node.sends.key.source, place)
        elif definition.op in RECEIVES:
            node.receives = transfer_of(definition)
            _check_own(node.receives.key.destination, place)
    except NODE_ERRORS as error:
        raise node_error(definition.name, definition.op, error) from None
    return node


def count_outputs(definition: NodeDef) -> int:
    """0 for an op that we lack."""
    kernel = KERNELS.get(definition.op)
    count = 0 if kernel is None else kernel.outputs
    if count == "inputs":
        count = sum(not name.startswith("^") for name in definition.input)
    elif isinstance(count, str):
        attr = definition.attr.get(count, AttrValue())
        count = len(attr.list.type) if attr.HasField("list") else _attr(definition, count, int)
    if not (isinstance(count, int) and 0 <= count <= MAX_OUTPUTS):
        raise invalid(f"it cannot have {quoted(count)} outputs.")
    return count


@functools.lru_cache(maxsize=256)
def _full_name(device: str) -> str:
    try:
        return on_task(device, str(task_of(device)))
    except ConfigError:
        return ""


def _check_own(device: str, place: Place) -> None:
    if device != place.device:
        raise invalid(f"its own end is {quoted(device)}, and this is {place.device}.")


def _attrs(definition: NodeDef, kernel: Kernel, place: Place) -> dict[str, Any]:
    attrs: dict[str, Any] = {}
    for name, declared in kernel.attrs.items():
        if name == "site":
            attrs[name] = Site(definition.name, place.session, {}, place.checkpoints)
        elif declared.default is declared.empty or name in definition.attr:
            attrs[name] = _attr(definition, name, declared.annotation)
    return attrs


def _attr(definition: NodeDef, name: str, annotation: object) -> Any:
    value, wanted = definition.attr.get(name, AttrValue()), _ATTR_FIELDS[annotation]
    if value.WhichOneof("value") != wanted:
        raise invalid(f"it lacks the attr {name!r}, with a value in the field {wanted!r}.")
    match wanted:
        case "s":
            return value.s.decode()
        case "type":
            return tensors.dtype_of(value.type)
        case "shape":
            return tensors.decode_shape(value.shape)
        case "tensor":
            return tensors.decode(value.tensor)
        case "list" if value.list.type:
            return list(map(tensors.dtype_of, value.list.type))
        case "list":
            return [*(text.decode() for text in value.list.s), *value.list.i, *value.list.f]
        case scalar:
            return getattr(value, scalar)


def transfer_of(definition: NodeDef) -> Transfer:
    type_attr = "T" if definition.op in SENDS else "tensor_type"
    source, destination, name = (
        _attr(definition, attr, str) for attr in ("send_device", "recv_device", "tensor_name")
    )
    incarnation = _attr(definition, "send_device_incarnation", int)
    text = str(Key(source, incarnation % 2**64, destination, name))
    is_callers = definition.attr.get("client_terminated", AttrValue()).b
    dtype = _attr(definition, type_attr, DType) if type_attr in definition.attr else None
    return Transfer(parse_key(text), text, is_callers, dtype, hash(text))


def _by_key(nodes: dict[str, Node], end: Callable[[Node], Transfer | None]) -> dict[str, Node]:
    found: dict[str, Node] = {}
    for node in nodes.values():
        if (transfer := end(node)) and found.setdefault(transfer.text, node) is not node:
            raise invalid(f"two nodes transfer {quoted(transfer.key.name)}. Name each its own way.")
    return found


def _connect(node: Node, definition: NodeDef, nodes: dict[str, Node]) -> None:
    for given in definition.input:
        name, colon, output = given.removeprefix("^").partition(":")
        source = nodes.get(name)
        slot = int(output) if output.isdecimal() and len(output) < 8 else MAX_OUTPUTS * bool(colon)
        if source is None or (not given.startswith("^") and slot >= source.outputs):
            problem = f"its input {quoted(given)} is not an output of any node."
            raise node_error(node.name, node.op, invalid(problem))
        if not given.startswith("^"):
            node.inputs.append((source, slot))
        elif node.receives is None:  # Receiving has no effect that could need to wait.
            node.controls.append(source)
    declared, count = node.kernel.inputs, len(node.inputs)
    if count < len(declared) - 1 if node.kernel.is_variadic else count != len(declared):
        problem = f"it has {count} inputs, and needs {len(declared)}."
        raise node_error(node.name, node.op, invalid(problem))
    node.takes = (declared + declared[-1:] * count)[:count]


def _join(send: Node, receive: Node) -> None:
    """A transfer within one graph is an edge like any other."""
    receive.kernel, receive.run, receive.takes = send.kernel, send.run, send.takes
    receive.receives, receive.inputs = None, [(send, 0)]


def _in_order(nodes: list[Node]) -> list[Node]:
    """The journal refers to nodes by their place in this order, so it must never change."""
    given = {node: at for at, node in enumerate(nodes)}
    waits = {node: len(node.sources()) for node in nodes}
    for node in nodes:
        for source in node.sources():
            source.consumers.append(node)
    ready = [given[node] for node in nodes if not waits[node]]
    ordered: list[Node] = []
    while ready:
        node = nodes[heapq.heappop(ready)]
        node.index = len(ordered)
        node.is_deferred = node.kernel.writes or any(s.is_deferred for s in node.sources())
        ordered.append(node)
        for consumer in node.consumers:
            waits[consumer] -= 1
            if not waits[consumer]:
                heapq.heappush(ready, given[consumer])
    if len(ordered) < len(nodes):
        raise invalid(f"the graph has a cycle through node {quoted(_on_a_cycle(nodes).name)}.")
    return ordered


def _on_a_cycle(nodes: list[Node]) -> Node:
    seen: set[Node] = set()
    node = next(node for node in nodes if node.index < 0)
    while node not in seen:
        seen.add(node)
        node = next(source for source in node.sources() if source.index < 0)
    return node
