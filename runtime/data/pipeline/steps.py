"""What can be done to a split's items. Each step keeps track of the records behind a value."""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from runtime.data.collate import collate
from runtime.data.copies import private_copy
from runtime.data.pipeline.shuffling import shuffled
from runtime.data.sources.base import Item, Tracker, held


class Step(ABC):
    @abstractmethod
    def fingerprint(self) -> str:
        """The kind of step and its settings, but nothing of the user's code."""

    @abstractmethod
    def run(self, items: Iterator[Item], seed: int, tracker: Tracker) -> Iterator[Item]: ...


@dataclass(frozen=True)
class Map(Step):
    function: Callable[[Any], Any]

    def fingerprint(self) -> str:
        return "map"

    def run(self, items: Iterator[Item], seed: int, tracker: Tracker) -> Iterator[Item]:
        for indices, value in items:
            tracker.record = indices[0]
            try:
                value = self.function(value)
            except Exception:
                if not tracker.is_excused:
                    raise
                value = None
            yield indices, value


@dataclass(frozen=True)
class AfterMix(Map):
    """A step that follows a mix, moved onto the workers of one of its sources.

    The mix must still get one value for each record, or its weights would count what is left. So
    a filter or a flat_map gives a list of its outputs, and later steps work inside such lists.
    """

    kind: Literal["map", "filter", "flat_map"]
    depth: int

    def fingerprint(self) -> str:
        return self.kind if self.kind == "map" else f"grouped {self.kind}"

    def run(self, items: Iterator[Item], seed: int, tracker: Tracker) -> Iterator[Item]:
        return Map(functools.partial(self._apply, self.depth)).run(items, seed, tracker)

    def _apply(self, depth: int, value: Any) -> Any:
        if depth:
            return [private_copy(self._apply(depth - 1, item)) for item in value]
        result = self.function(value)
        if self.kind == "filter":
            return [value] if result else []
        return result if self.kind == "map" else list(map(private_copy, result))


@dataclass(frozen=True)
class Filter(Step):
    predicate: Callable[[Any], object]

    def fingerprint(self) -> str:
        return "filter"

    def run(self, items: Iterator[Item], seed: int, tracker: Tracker) -> Iterator[Item]:
        for item in items:
            tracker.record = item[0][0]
            try:
                if self.predicate(item[1]):
                    yield item
            except Exception:
                if not tracker.is_excused:
                    raise


@dataclass(frozen=True)
class FlatMap(Step):
    function: Callable[[Any], Iterable[Any]]

    def fingerprint(self) -> str:
        return "flat_map"

    def run(self, items: Iterator[Item], seed: int, tracker: Tracker) -> Iterator[Item]:
        for indices, value in items:
            tracker.record = indices[0]
            try:
                for output in self.function(value):
                    yield indices, output
                    tracker.record = indices[0]
            except Exception:
                if not tracker.is_excused:
                    raise


@dataclass(frozen=True)
class MapSplit(Step):
    """An output names the records drawn since the one before, or else the last one drawn.

    It may hold earlier ones too. But it always names the one that the source read last, and that
    bounds them all.
    """

    function: Callable[[Iterator[Any]], Iterable[Any]]
    follows_shuffle: bool = False  # Then the last one drawn need not be the last one read.

    def fingerprint(self) -> str:
        return "map_split"

    def run(self, items: Iterator[Item], seed: int, tracker: Tracker) -> Iterator[Item]:
        drawn: list[int] = []

        def values() -> Iterator[Any]:
            for indices, value in items:
                drawn.extend(indices)
                tracker.record = indices[0]
                yield value

        last, follows_shuffle = max(tracker.record, 0), self.follows_shuffle
        for output in self.function(values()):
            if drawn and follows_shuffle:
                drawn.append(max(last, *drawn))
            last = drawn[-1] if drawn else last
            yield tuple(drawn) or (last,), output
            drawn.clear()
            tracker.record = last


@dataclass(frozen=True)
class Batch(Step):
    size: int
    drop_last: bool
    transpose: bool = False
    collate_fn: Callable[[list[Any]], Any] | None = None

    def fingerprint(self) -> str:
        return f"batch({self.size}{', drop_last' if self.drop_last else ''})"

    def run(self, items: Iterator[Item], seed: int, tracker: Tracker) -> Iterator[Item]:
        while group := list(itertools.islice(held(items), self.size)):
            if len(group) == self.size or not self.drop_last:
                indices = tuple(index for indices, _ in group for index in indices)
                values, own = [value for _, value in group], self.collate_fn
                yield indices, collate(values, self.transpose) if own is None else own(values)


@dataclass(frozen=True)
class Shuffle(Step):
    """The part of a shuffle that happens within a split."""

    seed: int
    interleave: int
    buffer_size: int
    by_size: bool = False
    is_interleave_chosen: bool = False  # If not, lanes open as many splits as memory allows.

    def fingerprint(self) -> str:
        mode = ", by_size" * self.by_size
        return f"shuffle(interleave={self.interleave}, buffer_size={self.buffer_size}{mode})"

    def run(self, items: Iterator[Item], seed: int, tracker: Tracker) -> Iterator[Item]:
        return shuffled(held(items), seed, self.buffer_size)
