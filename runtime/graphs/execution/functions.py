"""A function of TensorFlow 2, or one op alone, as a graph for the one executor.

Its arguments become feeds. Each result is written to a slot, whose handle is fed as well, so it
commits with the function's other writes.
"""

from collections.abc import Mapping, Sequence

from eventstore.status import Code, StatusError
from runtime.errors import invalid, quoted
from runtime.graphs.execution.compiler import CompiledGraph, Node, Place, count_outputs, parse
from runtime.graphs.keys import Key
from runtime.wire.pb.core_pb2 import AttrValue, GraphDef
from runtime.wire.pb.eager_pb2 import FunctionDef

_RESOURCE = 20  # TensorFlow's number for that type.
# A function names an op's outputs, where a graph numbers them. These names come second.
_SECOND_OUTPUTS = {
    "BroadcastGradientArgs": "r1",
    "Merge": "value_index",
    "Qr": "r",
    "SoftmaxCrossEntropyWithLogits": "backprop",
    "SparseSoftmaxCrossEntropyWithLogits": "backprop",
    "StatelessRandomGetKeyCounter": "counter",
    "Switch": "output_true",
    "Unique": "idx",
}


class CompiledFunction(CompiledGraph):
    """`arguments` and `slots` have the keys to feed, in order."""

    def __init__(self, builder: "_Builder") -> None:
        super().__init__(builder.graph, builder.place)
        self.arguments, self.slots = builder.arguments, builder.slots
        if self.writes:
            _defer_what_can_wait(self.nodes)
            _group_receives(self.nodes)
            _find_counters([self.receives[key] for key in self.arguments])


def compile_function(function_def: bytes, place: Place) -> CompiledFunction:
    function, builder = parse(FunctionDef, function_def), _Builder(place)
    signature, ops = function.signature, {node.name: node.op for node in function.node_def}
    arguments = {argument.name: builder.argument() for argument in signature.input_arg}

    def source(given: str) -> str:
        name, *output = given.removeprefix("^").split(":")
        if not output:
            return "^" * given.startswith("^") + arguments.get(name, name)
        if len(output) != 2:
            raise invalid(f"{quoted(given)} is not an input. Write it like NODE:OUTPUT:INDEX.")
        return f"{name}:{1 if output[0] == _SECOND_OUTPUTS.get(ops.get(name, '')) else output[1]}"

    for given in function.node_def:
        node = builder.graph.node.add()
        node.CopyFrom(given)
        node.input[:] = map(source, given.input)
        node.device = _placed(given.device, place)
    for result in signature.output_arg:
        if result.type == _RESOURCE:
            message = "a function on a Perdure worker cannot return a variable. Return its value."
            raise StatusError(Code.UNIMPLEMENTED, message)
        builder.result(source(function.ret.get(result.name, "")))
    return CompiledFunction(builder)


def compile_op(
    op: str, attrs: Mapping[str, AttrValue], inputs: int, place: Place
) -> CompiledFunction:
    builder = _Builder(place)
    arguments = [builder.argument() for _ in range(inputs)]
    if op == "ReadVariableOp" and arguments:  # So that the journal need not hold the value twice.
        builder.result(arguments[0])
        return CompiledFunction(builder)
    # Ops with the same seeds share one sequence, as they share one kernel on a stock task.
    name = "/".join([op, *(str(attrs[seed].i) for seed in ("seed", "seed2") if seed in attrs)])
    node = builder.graph.node.add(
        name=name, op=op, input=arguments, device=place.device, attr=attrs
    )
    for output in range(count_outputs(node)):
        builder.result(f"{name}:{output}")
    return CompiledFunction(builder)


def _defer_what_can_wait(nodes: list[Node]) -> None:
    """What only writes need is put off with them, and so sees the values that they see."""
    for node in reversed(nodes):
        is_prompt = node.sends or node.receives or node.kernel.is_stateful
        if not is_prompt and all(consumer.is_deferred for consumer in node.consumers):
            node.is_deferred = True


def _group_receives(nodes: list[Node]) -> None:
    """By what waits for them: which sends, and whether the commit."""
    leads_to, groups = dict[Node, int](), dict[int, int]()
    for node in reversed(nodes):
        bits = 2 << node.index if node.sends else int(node.kernel.writes)
        for consumer in node.consumers:
            bits |= leads_to[consumer]
        leads_to[node] = bits
        if node.receives is not None:
            group = groups.setdefault(bits, node.receives.group)
            node.receives = node.receives._replace(group=group)


def _find_counters(arguments: list[Node]) -> None:
    """Variables that are read for another task, and whose one write assigns what comes back."""
    for variable in arguments:
        reads = [n for n in variable.consumers if _is_prompt_read(n, variable)]
        writes = [n for n in variable.consumers if n.kernel.writes]
        if reads and [write.op for write in writes] == ["AssignVariableOp"]:
            (target, _), (source, _) = writes[0].inputs
            if target is variable and source.receives and not source.receives.is_callers:
                for node in (*reads, source, *writes):
                    node.counter = variable


def _is_prompt_read(node: Node, variable: Node) -> bool:
    return node.op == "ReadVariableOp" and node.inputs[0][0] is variable and not node.is_deferred


def _placed(device: str, place: Place) -> str:
    """A device that is named in part, or not at all, is ours if all that is named fits."""
    ours = place.device.lower().replace("device:", "").split("/")
    parts = device.lower().replace("device:", "").replace("cpu:*", "cpu:0").split("/")
    return place.device if set(parts) <= set(ours) else device


class _Builder:
    def __init__(self, place: Place) -> None:
        self.graph, self.place = GraphDef(), place
        self.arguments: list[str] = []
        self.slots: list[str] = []

    def argument(self) -> str:
        return self._feed(f"argument {len(self.arguments)}", self.arguments)

    def result(self, source: str) -> None:
        name, device = f"result {len(self.slots)}", self.place.device
        inputs: Sequence[str] = self._feed(f"slot {len(self.slots)}", self.slots), source
        self.graph.node.add(name=name, op="PerdureHold", input=inputs, device=device)

    def _feed(self, name: str, keys: list[str]) -> str:
        device = self.place.device
        node = self.graph.node.add(name=name, op="_Recv", device=device)
        node.attr["send_device"].s = node.attr["recv_device"].s = device.encode()
        node.attr["send_device_incarnation"].i = 0
        node.attr["tensor_name"].s = name.encode()
        node.attr["client_terminated"].b = True
        keys.append(str(Key(device, 0, device, name)))
        return name
