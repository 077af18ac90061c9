"""What a lane does to its sources' elements, other than packing them."""

import bisect
import itertools
from collections import deque
from collections.abc import Callable, Sequence

from runtime.data.errors import DataError
from runtime.data.held.generators import Generators
from runtime.data.held.own_state import OwnState
from runtime.data.lanes.reading import Element
from runtime.data.lanes.recipe import MapRows, Mix
from runtime.data.pipeline.shuffling import GOLDEN, MIX, USER_CODE, derive

MOST_EMPTY = 1_000_000  # In a row. Under `repeat=True` there would be no other end.

Draw = Callable[[], Element | None]  # Gives None at the end, and again if it is called again.


class Counter:
    """A stage whose only state is how many elements have passed it."""

    count = 0


class Holder:
    """A stage that keeps elements between its outputs, each with how much of it is used."""

    def __init__(self) -> None:
        self.held: deque[tuple[Element, int]] = deque()


class Mixer(Counter):
    """Steps round a circle by the golden ratio, and takes from the source whose arc that hits.

    Any run of such steps covers the circle evenly, so shares are right to within a few elements.
    """

    def __init__(self, mix: Mix, children: Sequence[Draw], lane: int) -> None:
        self._children = children
        self._phase = derive(mix.seed, MIX, lane)
        *ends, total = itertools.accumulate(mix.weights)
        self._ends = [int(end / total * 2**64) for end in ends]

    def draw(self) -> Element | None:
        point = (self._phase + self.count * GOLDEN) % 2**64
        if (element := self._children[bisect.bisect_right(self._ends, point)]()) is not None:
            self.count += 1
        return element


class Ungrouper(Holder):
    def __init__(self, child: Draw) -> None:
        super().__init__()
        self._child = child

    def draw(self) -> Element | None:
        for _ in range(MOST_EMPTY):
            group, used = self.held.popleft() if self.held else (self._child(), 0)
            if group is None:
                return None
            items, origin, tasks, cursor, path = group
            if used + 1 < len(items):
                self.held.appendleft((group, used + 1))
            if used < len(items):
                return items[used], origin, tasks, cursor, (*path, used)
        raise DataError(f"{MOST_EMPTY:,} records in a row gave no element. Check the filters.")


class RowMapper(Counter):
    """Seeds each call by the row's place in its lane, which is the same at any world size."""

    def __init__(self, step: MapRows, child: Draw, seed: int, own: OwnState) -> None:
        self._function, self._child, self._seed, self._own = step.function, child, seed, own
        self._generators = Generators()

    def draw(self) -> Element | None:
        if (row := self._child()) is None:
            return None
        seed = derive(self._seed, USER_CODE, self.count)
        with self._generators, self._own.swapped({}):
            self._generators.seed(seed)
            self._own.reseed(seed)
            value = self._function(row[0])
        self.count += 1
        return value, *row[1:]
