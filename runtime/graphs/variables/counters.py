"""Counters that go up by way of another task, as those of Keras 3 do.

Its step reads `iterations`, has its worker add one, and assigns the sum. A stock task assigns at
once. Ours would only at the step's commit, so all steps that overlap would count as one. Instead a
sum is announced as soon as it comes. Such steps read the latest one, and commit that.
"""

from runtime.graphs.variables.tables import Handle, Name
from runtime.wire.tensors import Array, fits


class Counters:
    def __init__(self) -> None:
        self._latest: dict[Name, Array] = {}
        self._steps: dict[Name, set[object]] = {}  # The open ones that have announced a value.

    def latest(self, counter: Handle) -> Array | None:
        return self._latest.get(counter.name)

    def announce(self, step: object, counter: Handle, value: Array) -> None:
        """Only integers. A metric's total and its count must miss the same steps, if any."""
        is_integer = value.dtype == counter.dtype and value.dtype.kind in "iu"
        if is_integer and fits(value.shape, counter.shape):
            self._latest[counter.name] = value
            self._steps.setdefault(counter.name, set()).add(step)

    def end(self, step: object) -> None:
        for name, steps in list(self._steps.items()):
            steps.discard(step)
            if not steps:
                del self._latest[name], self._steps[name]
