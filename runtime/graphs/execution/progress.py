"""How far one execution of a graph has come, and running a single node."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from runtime.errors import invalid
from runtime.graphs import offload
from runtime.graphs.execution.compiler import NODE_ERRORS, CompiledGraph, Node, node_error
from runtime.graphs.kernels.control import MERGES
from runtime.graphs.values import DEAD, Dead, Value, decode_value, encode_value
from runtime.graphs.variables.tables import Handle
from runtime.graphs.variables.transaction import Transaction, Variable
from runtime.wire.pb.graphs_journal_pb2 import StepRecord
from runtime.wire.tensors import Array

# A node's outputs. They are dropped, leaving (), once no node needs them.
Result = tuple[Value, ...] | Dead
# By node. None for one that has not finished.
Results = list[Any]


class Progress:
    """A node that is not deferred becomes `ready` when its inputs have finished.

    A deferred one joins the `batch` when each input has finished or is itself in the batch. The
    batch is what could run, in the committer, with nothing more from outside.
    """

    def __init__(self, compiled: CompiledGraph) -> None:
        self.results: Results = [None] * len(compiled.nodes)
        self.unfinished = len(compiled.nodes)
        self.ready = deque(node for node in compiled.roots if not node.is_deferred)
        self.batch: list[Node] = []
        self.writes_reached: set[int] = set()  # Those in the batch, or committed.
        self._compiled = compiled
        self._waits = compiled.waits.copy()
        self._uses = compiled.uses.copy()
        for node in compiled.roots:
            if node.is_deferred:
                self.batch.append(node)
                self._release(node)

    def finish(self, node: Node, result: Result) -> None:
        results, uses = self.results, self._uses
        results[node.index] = result if uses[node.index] or result is DEAD else ()
        self.unfinished -= 1
        for source, _ in node.inputs:
            uses[source.index] -= 1
            if not uses[source.index] and results[source.index] is not DEAD:
                results[source.index] = ()
        if not node.is_deferred:
            self._release(node)

    def take_batch(self) -> list[Node]:
        batch, self.batch = sorted(self.batch, key=lambda node: node.index), []
        return batch

    def resume(self, record: StepRecord) -> None:
        """Go to where a step was at its last commit."""
        if record.complete:
            self.unfinished = 0
            return
        for each in record.finished:
            result: Result = DEAD if each.dead else tuple(map(decode_value, each.outputs))
            self.finish(self._compiled.nodes[each.index], result)
        self.ready = deque(node for node in self.ready if self.results[node.index] is None)
        self.batch = [node for node in self.batch if self.results[node.index] is None]

    def _release(self, node: Node) -> None:
        waits, released = self._waits, [node]
        while released:
            for consumer in released.pop().consumers:
                waits[consumer.index] -= 1
                if waits[consumer.index]:
                    continue
                if not consumer.is_deferred:
                    self.ready.append(consumer)
                    continue
                self.batch.append(consumer)
                released.append(consumer)
                if consumer.kernel.writes:
                    self.writes_reached.add(consumer.index)


def note_finished(compiled: CompiledGraph, results: Results, record: StepRecord) -> None:
    """The inverse of `Progress.resume`."""
    record.complete = all(result is not None for result in results)
    for node, result in () if record.complete else zip(compiled.nodes, results, strict=True):
        if result is None:
            continue
        entry = record.finished.add(index=node.index, dead=result is DEAD)
        waiting = (each for each in node.consumers if results[each.index] is None)
        if result is not DEAD and any(s is node for each in waiting for s, _ in each.inputs):
            for value in result:
                encode_value(value, entry.outputs.add())


def inputs_of(node: Node, results: Results) -> Sequence[Value] | None:
    """None if the node is on a branch that was not taken."""
    inputs = [
        DEAD if (result := results[source.index]) is DEAD else result[slot]
        for source, slot in node.inputs
    ]
    if node.op in MERGES:
        return None if all(value is DEAD for value in inputs) else inputs
    for value in inputs:
        if value is DEAD:
            return None
    for source in node.controls:
        if results[source.index] is DEAD:
            return None
    return inputs


def evaluate(node: Node, inputs: Sequence[Value] | None, transaction: Transaction) -> Result:
    if inputs is None:
        return DEAD
    try:
        outputs = node.run(*_arguments(node, inputs, transaction))
    except NODE_ERRORS as error:
        raise node_error(node.name, node.op, error) from None
    if not node.outputs:
        return ()
    return tuple(map(_value, outputs)) if type(outputs) is tuple else (_value(outputs),)


def _arguments(node: Node, inputs: Iterable[Value], transaction: Transaction) -> list[Any]:
    arguments: list[Any] = []
    size = 0
    for value, wanted in zip(inputs, node.takes, strict=True):
        argument: Any = value
        if isinstance(value, Handle):
            argument = transaction.variable(value)
            if wanted is Array:
                argument = argument.read()
        elif wanted is Variable:
            raise invalid(f"its input {len(arguments)} must be a variable, and is a tensor.")
        if wanted is Array:
            size += argument.nbytes
        arguments.append(argument)
    if not node.kernel.is_light:
        offload.spend(size)
    return arguments


def _value(output: Any) -> Value:
    if isinstance(output, np.ndarray | Handle) or output is DEAD:
        return output
    if isinstance(output, Variable):
        return output.handle
    return np.asarray(output, object if type(output) is bytes else None)
