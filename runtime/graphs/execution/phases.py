"""Where a graph's writes cannot all commit together.

A send that comes after a write leaves only once that write is committed. If another write waits
for a tensor that some other task makes from that very send, the step must commit in two phases.
With two parameter servers, stock `minimize` does this to `global_step`.

A task sees only its own part of the graph, and there a tensor that waits on its send looks like
one that is merely slow. Splitting wherever there might be such a wait would split `run([train,
counter.assign_add(1)])`, which has none. So the graph's first steps find out. They hold the send
back: if the tensor comes all the same, it does not depend on it. The finding is journaled.
"""

from collections.abc import Set

from runtime.wire.pb import graphs_journal_pb2 as pb

FIRST_WAIT_SECONDS = 0.5
# Only a branch on another task could make a later step wait where the first ones did not.
SETTLED_WAIT_SECONDS = 60.0


class Phases:
    def __init__(self, found: pb.PhasesFound | None) -> None:
        self._cuts = None if found is None else [frozenset(p.writes) for p in found.phases]
        self._second_wait: float | None = None

    def patience(self, reached: Set[int], committed: Set[int]) -> float:
        """How long to hold a send back, with the writes `reached` ready and others not."""
        if self._cuts is None:
            return self._second_wait or FIRST_WAIT_SECONDS
        is_due = any(cut <= reached and not cut <= committed for cut in self._cuts)
        return 0 if is_due else SETTLED_WAIT_SECONDS

    def learn(self, cuts: list[frozenset[int]], longest_wait: float) -> list[pb.Phase] | None:
        """From a step that held a send back, and gave up at `cuts`. Returns any new finding."""
        if self._cuts is not None:
            return None
        if cuts and self._second_wait is None:
            # The other task may only have been slow. Allow it twice the time that it took.
            self._second_wait = 2 * max(longest_wait, FIRST_WAIT_SECONDS)
            return None
        self._cuts = cuts
        return [pb.Phase(writes=sorted(cut)) for cut in cuts]
