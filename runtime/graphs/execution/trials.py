"""How a function sends what follows a write, and yet commits only once.

Keras reads a metric after adding to it, sends that to its worker, and counts the step when the
worker has answered. To commit before that send would leave half a step in the journal. So the
nodes that lead to it are tried out on a copy, and run again, for good, with the other writes.

A trial sees those of other open steps, so two that each add to a counter read different counts.

TensorFlow may order two uses of a variable only by way of another task. What a trial has sent can
thus be the cause of anything that comes after it. So later reads see what was tried, and nodes
keep the order in which they were first tried.
"""

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from eventstore.status import StatusError
from runtime.graphs import offload
from runtime.graphs.cancellation import Cancellation
from runtime.graphs.commit.committer import StepCommitter, Writer
from runtime.graphs.execution.compiler import Node
from runtime.graphs.execution.progress import Result, Results, inputs_of
from runtime.graphs.values import Value
from runtime.graphs.variables.tables import Handle, Name
from runtime.graphs.variables.transaction import Transaction
from runtime.wire.pb.graphs_journal_pb2 import StepRecord

T = TypeVar("T")


class Trial:
    def __init__(
        self,
        committer: StepCommitter,
        cancellation: Cancellation,
        evaluate: Callable[[Node, Results, Transaction], Result],
    ) -> None:
        self._committer, self._cancellation, self._evaluate = committer, cancellation, evaluate
        self._tried: dict[Node, None] = {}  # In order.
        self._finished: Results = []
        self._written: set[Name] = set()

    def has_new_sends(self, batch: Sequence[Node]) -> bool:
        return any(node.sends is not None and node not in self._tried for node in batch)

    def has_written(self, inputs: Sequence[Value]) -> bool:
        return any(isinstance(each, Handle) and each.name in self._written for each in inputs)

    def in_order(self, batch: Sequence[Node]) -> list[Node]:
        """For the commit. Only what was tried can have led to others through another task."""
        return [*self._tried, *(node for node in batch if node not in self._tried)]

    async def run(self, batch: Sequence[Node], finished: Results) -> dict[str, Result]:
        """What each send of the batch would carry, by key."""
        self._tried |= dict.fromkeys(_leading_to({n for n in batch if n.sends is not None}))
        self._finished = finished.copy()
        results = await self._then(lambda results, _: results)
        for write in (node for node in self._tried if node.kernel.writes):
            inputs = inputs_of(write, results) or ()
            self._written.update(each.name for each in inputs if isinstance(each, Handle))
        return {node.sends.text: results[node.index] for node in self._tried if node.sends}

    async def look(self, read: Callable[[Transaction], Result]) -> Result:
        """At the variables as this step's writes have left them so far."""
        return await self._then(lambda _, transaction: read(transaction))

    def end(self) -> None:
        self._committer.trials.pop(self, None)
        self._tried, self._finished, self._written = {}, [], set()

    async def _then(self, go_on: Callable[[Results, Transaction], T]) -> T:
        trials = self._committer.trials
        # Here and not in `work`, which may run on a thread that outlasts a failed step.
        play = trials[self] = functools.partial(self._play, list(self._tried), self._finished)

        def work(transaction: Transaction, record: StepRecord) -> T:
            """With its record left empty, the committer keeps nothing."""
            for owner, earlier in list(trials.items()):
                if owner is self:
                    break
                with suppress(StatusError):  # That step meets its own error when it commits.
                    earlier(transaction)
            return go_on(play(transaction), transaction)

        return await self._committer.commit(work, Writer(self._cancellation))

    def _play(self, nodes: list[Node], finished: Results, transaction: Transaction) -> Results:
        offload.spend(len(nodes) * offload.NODE_BYTES)
        results = finished.copy()
        for node in nodes:
            results[node.index] = self._evaluate(node, results, transaction)
        return results


def _leading_to(sends: set[Node]) -> list[Node]:
    found, unvisited = set(sends), list(sends)
    while unvisited:
        for source in unvisited.pop().sources():
            if source.is_deferred and source not in found:
                found.add(source)
                unvisited.append(source)
    return sorted(found, key=lambda node: node.index)
