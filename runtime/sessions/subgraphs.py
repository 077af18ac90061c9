"""The part of a `Graph` that some fetches need, as a worker registers it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from runtime.cluster.names import Task
from runtime.errors import invalid
from runtime.graphs.keys import Key
from runtime.sessions.arrays import as_array
from runtime.sessions.client import signed
from runtime.sessions.graph import Node, Operation, attr_value
from runtime.sessions.results import Device
from runtime.wire import tensors
from runtime.wire.pb import worker_pb2 as stock
from runtime.wire.pb.core_pb2 import GraphDef, NodeDef
from runtime.wire.tensors import Array

Feeds = Mapping[Node, Any]


class Subgraph:
    """`device_of` gives each task's device, as the session names it."""

    def __init__(
        self, fetches: Sequence[Node], task: Task, device_of: Callable[[Task], Device]
    ) -> None:
        self.task = task
        self.tasks = {task}  # With those that it sends to or receives from.
        self.handle = ""  # Once it is registered.
        self.was_light = False  # Whether its last run had a small answer, and soon.
        self.graph_def = GraphDef()
        self.feed_keys: dict[Operation, str] = {}
        self._device, self._device_of = device_of(task), device_of
        keys = {operation: self._add(operation) for operation in _needed_by(fetches)}
        for operation in keys:
            if operation.is_placeholder:
                self.feed_keys[operation] = keys[operation] or keys[operation.sources[0]]
        self.fetch_keys = {node: self._add_fetch(node) for node in dict.fromkeys(fetches)}

    def request(self, fetches: Iterable[Node], feeds: Feeds) -> stock.RunGraphRequest:
        """Feeds that nothing here needs are left out."""
        keys = [self.fetch_keys[node] for node in fetches]
        request = stock.RunGraphRequest(graph_handle=self.handle, recv_key=keys)
        arrays = {}
        for node, value in feeds.items():
            if not (isinstance(node, Node) and node._operation.is_placeholder):
                raise invalid(f"{node!r} is not a placeholder, so it cannot be fed.")
            if (key := self.feed_keys.get(node._operation)) is not None:
                arrays[key] = as_array(value, node._operation.dtype)
        tensors.check_fits_message(arrays.values(), "the feeds")
        for key, array in arrays.items():
            tensors.encode(array, request.send.add(name=key).tensor)
        return request

    def _add(self, operation: Operation) -> str:
        """Returns the key, if it is a transfer."""
        node = self.graph_def.node.add()
        node.CopyFrom(operation.definition)
        node.device = self._device.name
        return self._address(node, operation.peer) if node.op in ("_Send", "_Recv") else ""

    def _add_fetch(self, fetch: Node) -> str:
        name, add = f"{fetch.name}#{fetch._output}", self.graph_def.node.add
        source = f"{fetch.name}:{fetch._output}"
        if not fetch._operation.has_value:  # A token stands in, to say that it has run.
            source = f"{name}#done"
            token = add(name=source, op="Const", input=[f"^{fetch.name}"], device=self._device.name)
            token.attr["value"].CopyFrom(attr_value("value", True))
        node = add(name=f"{name}#fetch", op="_Send", input=[source], device=self._device.name)
        node.attr["tensor_name"].s = name.encode()
        return self._address(node, None)

    def _address(self, node: NodeDef, peer: Task | None) -> str:
        self.tasks.add(peer or self.task)
        ends = self._device, self._device if peer is None else self._device_of(peer)
        source, destination = ends if node.op == "_Send" else reversed(ends)
        node.attr["send_device"].s = source.name.encode()
        node.attr["send_device_incarnation"].i = signed(source.incarnation)
        node.attr["recv_device"].s = destination.name.encode()
        node.attr["client_terminated"].b = peer is None
        name = node.attr["tensor_name"].s.decode()
        return str(Key(source.name, source.incarnation, destination.name, name))


def results(fetches: Sequence[Node], response: stock.RunGraphResponse) -> list[Array | None]:
    """Copies, so that the caller may change them. Optional fetches may all be missing."""
    if not response.recv:
        return [None] * len(fetches)
    return [
        tensors.decode(given.tensor).copy() if node._operation.has_value else None
        for node, given in zip(fetches, response.recv, strict=True)
    ]


def _needed_by(fetches: Sequence[Node]) -> list[Operation]:
    found = dict.fromkeys(node._operation for node in fetches)
    unvisited = list(found)
    while unvisited:
        for source in unvisited.pop().sources:
            if source not in found:
                found[source] = None
                unvisited.append(source)
    return list(found)
