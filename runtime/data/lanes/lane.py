"""A recipe's live stages, for one lane."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from runtime.data.held.own_state import OwnState
from runtime.data.lanes import recipe as nodes
from runtime.data.lanes.packing import Packer
from runtime.data.lanes.position import Held, LanePosition, SourcePosition
from runtime.data.lanes.reading import (
    Element,
    Reading,
    Schedule,
    Supply,
    position_of,
    read_again,
    span_of,
)
from runtime.data.lanes.stages import Counter, Draw, Holder, Mixer, RowMapper, Ungrouper
from runtime.data.pipeline.order import Taken, flatten
from runtime.data.pipeline.shuffling import derive


class Snapshot(NamedTuple):
    """Cheap enough to take after every batch. `Lane.position` works out what it means."""

    readings: list[Any]
    held: list[tuple[tuple[Element, int], ...]]
    counts: tuple[int, ...]


class Lane:
    def __init__(
        self,
        recipe: nodes.Recipe,
        schedules: Sequence[Schedule],
        position: LanePosition,
        supply: Supply,
        locate: Callable[[int], str],
        skipped: frozenset[int],
    ) -> None:
        """Records that are `skipped` reach no stage that would join or divide them."""
        self._schedules, self._start, self._supply = schedules, position, supply
        self._locate, self._skipped = locate, skipped
        self._readings: dict[int, Reading] = {}  # Of the sources whose weight is not 0.
        self._counters: list[Counter] = []
        self._holders: list[Holder] = []
        self._above: list[list[Holder]] = []  # For each source, from the nearest upwards.
        self.draw = self._build(recipe, is_drawn=True)
        for counter, count in zip(self._counters, position.counts, strict=False):
            counter.count = count
        self._unrestored = [read_again(source.held, supply) for source in position.sources]

    @property
    def epoch(self) -> int:
        """The earliest that any of its sources is in."""
        return min(reading.epoch for reading in self._readings.values())

    def restore(self) -> None:
        """Wait for the elements that its position held. Call it before the first `draw`."""
        found = (
            (held, self._above[source][len(held.path)], element)
            for source, elements in enumerate(self._unrestored)
            for held, element in elements
            if self._is_kept(element)
        )
        for held, holder, element in sorted(found, key=lambda each: each[0].order):
            holder.held.append((element, held.used))

    def take(self, count: int, into: Taken) -> int:
        """A quicker way to some of the next `count`, if no stage stands above the source."""
        is_bare = not (self._counters or self._holders)
        left = count
        while is_bare and left and (taken := self._readings[0].take(left, into)):
            left -= taken
        return count - left

    def snapshot(self) -> Snapshot:
        return Snapshot(
            [reading.snapshot() for reading in self._readings.values()],
            [tuple(holder.held) for holder in self._holders],
            tuple(counter.count for counter in self._counters),
        )

    def position(self, snapshot: Snapshot) -> LanePosition:
        sources: list[SourcePosition] = [each._replace(held=()) for each in self._start.sources]
        for source, reading in zip(self._readings, snapshot.readings, strict=True):
            sources[source] = position_of(reading)
        for order, ((*_, cursor, path), used) in enumerate(itertools.chain(*snapshot.held)):
            assert cursor is not None
            span = span_of(cursor)
            own = sources[span.source]
            sources[span.source] = own._replace(held=(*own.held, Held(order, used, path, span)))
        return LanePosition(tuple(sources), snapshot.counts, self._start.surplus)

    def _is_kept(self, element: Element) -> bool:
        return self._skipped.isdisjoint(flatten([element[1]]))

    def _kept_of(self, draw: Draw) -> Draw:
        if not self._skipped:
            return draw
        return lambda: next(filter(self._is_kept, iter(draw, None)), None)

    def _build(self, node: nodes.Recipe, *, is_drawn: bool) -> Draw:
        first, lane = len(self._above), self._schedules[0].lane
        if isinstance(node, nodes.Read):
            self._above.append([])
            if not is_drawn:
                return lambda: None
            start = self._start.sources[first]
            self._readings[first] = Reading(self._schedules[first], start, self._supply)
            return self._readings[first].draw
        stage: Mixer | RowMapper | Ungrouper | Packer
        if isinstance(node, nodes.Mix):
            weighted: Iterator[Any] = zip(node.children, node.weights, strict=True)
            children = [self._build(child, is_drawn=is_drawn and w > 0) for child, w in weighted]
            stage = Mixer(node, children, lane)
        else:
            child = self._build(node.child, is_drawn=is_drawn)
            if isinstance(node, nodes.MapRows):
                start, seed = (
                    self._start.sources[first],
                    self._schedules[first].shares.pipeline.seed,
                )
                epoch = 0 if self._schedules[first].repeats else start.epoch
                own = OwnState([("map", node.function)], splits=1)
                stage = RowMapper(node, child, derive(seed, lane, len(self._counters), epoch), own)
            elif isinstance(node, nodes.Pack):
                stage = Packer(node, self._kept_of(child), self._locate)
            else:
                stage = Ungrouper(self._kept_of(child))
        if isinstance(stage, Counter):
            self._counters.append(stage)
        else:
            self._holders.append(stage)
            for holders in self._above[first:]:
                holders.append(stage)
        return stage.draw
