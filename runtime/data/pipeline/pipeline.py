"""A source and its steps, cut into splits.

Saved positions name splits, so the rules here for their sizes and seeds must never change. They
depend on the pipeline alone: not on the workers, the world size or where files are mounted.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from runtime.data.pipeline.shuffling import (
    SET_EPOCH,
    USER_CODE,
    WITHIN_SPLIT,
    derive,
    order_seed,
    permuted,
)
from runtime.data.pipeline.spans import Layout
from runtime.data.pipeline.steps import Batch, Filter, Map, MapSplit, Shuffle, Step
from runtime.data.sources.base import SPLIT_SHIFT, Indexable, Item, Streamed, Tracker, held
from runtime.wire.pb.data_pb2 import SourceMap

# Small, so that large elements spread over many workers within the prefetch allowance.
SMALL_SPLIT = 32
# For steps that look at a split as a whole, and so lose something at each of its ends.
LARGE_SPLIT = 1024

PlaceFinder = Callable[[list[tuple[int, ...]]], Iterator[int]]


class Pipeline:
    # Whether outputs name a prefix of their split, not records. Release 0.1.0 pickled no such flag.
    names_prefixes = False

    def __init__(
        self, source: Indexable | Streamed, steps: Sequence[Step], split_size: int | None
    ) -> None:
        self.source = source
        self.names_prefixes = any(isinstance(step, MapSplit) for step in steps)
        self._steps = _shuffle_early(steps)
        self._shuffle = next((step for step in steps if isinstance(step, Shuffle)), None)
        self.seed = 0 if self._shuffle is None else self._shuffle.seed
        self._permutes_records = (
            isinstance(source, Indexable) and bool(steps) and self._steps[0] is self._shuffle
        )
        if self._permutes_records:
            del self._steps[0]
        for number, step in enumerate(self._steps):
            if isinstance(step, MapSplit) and self._shuffle in self._steps[:number]:
                self._steps[number] = MapSplit(step.function, follows_shuffle=True)
        interleave = self._shuffle.interleave if self._shuffle and self._permutes_splits else 1
        if isinstance(source, Indexable):
            self._split_size = _split_size(self._steps, split_size)
            self.layout = Layout(
                splits=-(-source.length // self._split_size),
                length=count_outputs(self._steps, source.length),
                split_length=count_outputs(self._steps, self._split_size) or 0,
                interleave=interleave,
            )
        else:
            self.layout = Layout(source.splits, None, 0, interleave)

    @property
    def steps(self) -> Sequence[Step]:
        """In the order in which they run, less a global permutation."""
        return self._steps

    @property
    def _permutes_splits(self) -> bool:
        return self._shuffle is not None and not self._permutes_records

    def fingerprint(self) -> dict[str, str]:
        steps = ["shuffle"] * self._permutes_records + [step.fingerprint() for step in self._steps]
        cut = f", cut at {self._split_size}" if isinstance(self.source, Indexable) else ""
        source = self.source.fingerprint() + cut
        return {"source": source, "seed": str(self.seed), "steps": " ".join(steps)}

    def user_seed(self, epoch: int, split: int) -> int:
        return derive(self.seed, USER_CODE, epoch, split)

    def epoch_seed(self, epoch: int) -> int:
        return derive(self.seed, SET_EPOCH, epoch)

    def dataset_of(self, epoch: int, split: int) -> Any:
        """What `get_worker_info().dataset` is while a split is computed."""
        datasets = self.source.datasets()
        if len(datasets) > 1:
            return datasets[self._source_split(epoch, split)]
        return datasets[0] if datasets else None

    def user_objects(self) -> list[tuple[str, Any]]:
        """The source's data and each step's function. Seeds derive from these names."""
        functions = [
            (f"{step.fingerprint()}#{number}", function)
            for number, step in enumerate(self._steps, 1)
            for function in filter(callable, vars(step).values())
        ]
        return [*self.source.user_objects().items(), *functions]

    def source_map(self) -> SourceMap:
        described = self.source.source_map()
        if (prefixes := self.prefixes()) is not None:
            described.prefixes.CopyFrom(prefixes)
        return described

    def prefixes(self) -> SourceMap.Prefixes | None:
        """How to read the places that outputs name, if they name no records."""
        if not self.names_prefixes:
            return None
        if not isinstance(self.source, Indexable):
            return SourceMap.Prefixes(split_size=1 << SPLIT_SHIFT)
        records = self.source.length if self._permutes_records else 0
        return SourceMap.Prefixes(
            split_size=self._split_size, permuted=records, seed=self.seed % 2**64
        )

    def place_finder(self, epoch: int, split: int) -> PlaceFinder:
        """For each of a split's outputs, gives the place of its record that was read last."""
        last = operator.itemgetter(-1)
        if self._permutes_splits and any(isinstance(step, Batch) for step in self._steps):
            return lambda outputs: map(max, outputs)  # A batch may be of shuffled outputs.
        if not (self._permutes_records and isinstance(self.source, Indexable)):
            return lambda outputs: map(last, outputs)
        first = epoch * self.source.length + split * self._split_size
        indices = self._indices(epoch, split, self.source.length)
        places = dict(zip(indices, itertools.count(first), strict=False))
        return lambda outputs: map(places.__getitem__, map(last, outputs))

    def blame(self, record: int, *, crashed: bool = False) -> str:
        """Name the record that was in hand at a failure, and say if it may have been another."""
        name = self.source.locate(record)
        if any(isinstance(step, MapSplit) for step in self._steps):
            return f"{name} (or another record of its split, since map_split mixes them)"
        if any(isinstance(step, Batch) for step in self._steps):
            return f"{name} (or another record of its batch)"
        if crashed and self.source.reads_groups:
            return f"{name} (or another record that __getitems__ fetched with it)"
        return name

    def outputs(self, epoch: int, split: int, tracker: Tracker) -> Iterator[Item]:
        """What the epoch's `split`th split yields. The caller seeds the global generators."""
        number = self._source_split(epoch, split)
        if isinstance(self.source, Indexable):
            indices = self._indices(epoch, number, self.source.length)
            tracker.record = indices[0]
            items = self.source.read(indices, tracker)
            if self._steps and self.source.keeps_records:
                items = held(items)  # Or a map that works in place would change later epochs.
        else:
            tracker.record = number << SPLIT_SHIFT
            may_change = self._steps and not isinstance(self._steps[0], Shuffle | Batch)
            items = (self.source.read_copies if may_change else self.source.read)(number, tracker)
        seed = derive(self.seed, WITHIN_SPLIT, epoch, split) if self._permutes_splits else 0
        for step in self._steps:
            items = step.run(items, seed, tracker)
        return items

    def split_order(self, epoch: int) -> Sequence[int]:
        splits = self.layout.splits
        is_kept = not self._permutes_splits
        return (
            range(splits) if is_kept else permuted(order_seed(self.seed, epoch), splits, 0, splits)
        )

    def read_ahead(self, epoch: int, split: int) -> None:
        if isinstance(self.source, Streamed):
            self.source.read_ahead(self._source_split(epoch, split))

    def name_split(self, epoch: int, split: int) -> str:
        number = self._source_split(epoch, split)
        if isinstance(self.source, Streamed):
            detail = self.source.name_split(number)
        else:
            first = self._indices(epoch, number, self.source.length)[0]
            detail = f"which begins with {self.source.locate(first)}"
        return f"split {split} of epoch {epoch} ({detail})"

    def _source_split(self, epoch: int, split: int) -> int:
        if not self._permutes_splits:
            return split
        return permuted(order_seed(self.seed, epoch), self.layout.splits, split, split + 1)[0]

    def _indices(self, epoch: int, number: int, length: int) -> Sequence[int]:
        start, stop = number * self._split_size, min((number + 1) * self._split_size, length)
        if not self._permutes_records:
            return range(start, stop)
        return permuted(order_seed(self.seed, epoch), length, start, stop)


def _shuffle_early(steps: Sequence[Step]) -> list[Step]:
    """Move a shuffle ahead of maps and filters, where records are small and may have indices."""
    moved = list(steps)
    for place in reversed(range(1, len(moved))):
        if isinstance(moved[place], Shuffle) and isinstance(moved[place - 1], Map | Filter):
            moved[place - 1], moved[place] = moved[place], moved[place - 1]
    return moved


def _split_size(steps: Sequence[Step], asked: int | None) -> int:
    batch = math.prod(step.size for step in steps if isinstance(step, Batch))
    is_ragged = count_outputs(steps, 0) is None
    whole = any(isinstance(step, MapSplit | Shuffle) for step in steps) or (batch > 1 and is_ragged)
    size = asked or (LARGE_SPLIT if whole else SMALL_SPLIT)
    return -(-size // batch) * batch  # Whole batches, so that only the very last is short.


def count_outputs(steps: Sequence[Step], records: int) -> int | None:
    for step in steps:
        if isinstance(step, Batch):
            records = records // step.size if step.drop_last else -(-records // step.size)
        elif not isinstance(step, Map):
            return None
    return records
