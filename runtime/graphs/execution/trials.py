"""How a function sends what follows a write, and yet commits only once.

Keras reads a metric after adding to it, sends that to its worker, and counts the step when the
worker has answered. To commit before that send would leave half a step in the journal. So the
nodes that lead to it are tried out on a copy, and run again, for good, with the other writes.

A trial sees those of other open steps, so two that each add to a counter read different counts.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress

from eventstore.status import StatusError
from runtime.graphs import offload
from runtime.graphs.cancellation import Cancellation
from runtime.graphs.commit.committer import StepCommitter, Writer
from runtime.graphs.execution.compiler import Node
from runtime.graphs.execution.progress import Result, Results
from runtime.graphs.variables.transaction import Transaction
from runtime.wire.pb.graphs_journal_pb2 import StepRecord


class Trial:
    def __init__(
        self, committer: StepCommitter, evaluate: Callable[[Node, Results, Transaction], Result]
    ) -> None:
        self._committer, self._evaluate = committer, evaluate
        self._sends: set[Node] = set()

    def has_new_sends(self, batch: Sequence[Node]) -> bool:
        return any(node.sends is not None and node not in self._sends for node in batch)

    async def run(
        self, batch: Sequence[Node], finished: Results, cancellation: Cancellation
    ) -> dict[str, Result]:
        """What each send of the batch would carry, by key."""
        self._sends = {node for node in batch if node.sends is not None}
        nodes, finished, trials = _leading_to(self._sends), finished.copy(), self._committer.trials

        def play(transaction: Transaction) -> dict[str, Result]:
            offload.spend(len(nodes) * offload.NODE_BYTES)
            results = finished.copy()
            for node in nodes:
                results[node.index] = self._evaluate(node, results, transaction)
            return {node.sends.text: results[node.index] for node in nodes if node.sends}

        def work(transaction: Transaction, record: StepRecord) -> dict[str, Result]:
            """With its record left empty, the committer keeps nothing."""
            trials.setdefault(self, play)
            for owner, earlier in list(trials.items()):
                if owner is self:
                    break
                with suppress(StatusError):  # That step meets its own error when it commits.
                    earlier(transaction)
            trials[self] = play
            return play(transaction)

        return await self._committer.commit(work, Writer(cancellation))

    def end(self) -> None:
        self._committer.trials.pop(self, None)


def _leading_to(sends: set[Node]) -> list[Node]:
    found, unvisited = set(sends), list(sends)
    while unvisited:
        for source in unvisited.pop().sources():
            if source.is_deferred and source not in found:
                found.add(source)
                unvisited.append(source)
    return sorted(found, key=lambda node: node.index)
