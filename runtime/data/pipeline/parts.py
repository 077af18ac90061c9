"""Cutting a streamed source into shares of equal size, one for each lane.

The splits stand in a line, which is shuffled once and for all, and the line is cut into equal
shares. A *part* is what one share has of one split: most often all of it. Small splits go several
to a part. Each epoch puts each share's parts in an order of its own, and a span numbers them in
that order, share after share.

A part is read in blocks, each of which is shuffled and then goes through the steps in *groups* of
records. Each group has a seed of its own, so a reader can resume at any group without computing
those before it. Where each record gives one output, a span's `offset` counts records. Otherwise
it is the records before the group times 2**32, plus the group's outputs so far.

Saved positions depend on every rule and number here, so none may ever change.
"""

import bisect
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from runtime.data.pipeline.pipeline import Pipeline
from runtime.data.pipeline.shuffling import GOLDEN, LINE, derive, order_seed, random_order
from runtime.data.pipeline.steps import Filter, FlatMap, Map, Shuffle
from runtime.data.sources.base import BlockLimit, Streamed, digest_of

GROUP_RECORDS = 64
GROUP_SHIFT = 32
MOST_OPEN = 256
SMALL_BYTES = 256 << 10

_OPEN_BYTES = 256 << 20  # For all the open splits of a source, on all workers together.
_BLOCKS_BYTES = 64 << 20  # The same, for their blocks.
_MOST_JOINED = 16  # Each may cost a request, before its part gives anything.
_FINENESS = 1 << 10  # So that a split of size 1 can be cut.
_SLACK = 100  # To spare a split, a cut may move by one in this many of a share.


class Part(NamedTuple):
    splits: Sequence[int]
    start: int  # It has what lies between these, of the weight of its splits.
    stop: int
    weight: int


class EpochParts(NamedTuple):
    parts: list[Part]
    starts: list[int]  # The weight before each part, and that of all.
    firsts: Sequence[int]  # The number of each share's first part, and the count of all.


class Parts:
    def __init__(self, pipeline: Pipeline) -> None:
        source, steps = pipeline.source, pipeline.steps
        assert isinstance(source, Streamed)
        self.source, self._seed = source, pipeline.seed
        self.shuffle = next((step for step in steps if isinstance(step, Shuffle)), None)
        self.shuffles_blocks = self.shuffle is not None and steps[0] is self.shuffle
        self.steps = steps[self.shuffles_blocks :]
        self.has_groups = all(isinstance(step, Map | Filter | FlatMap) for step in self.steps)
        self.is_counted = source.counts is not None
        self.is_exact = self.is_counted and all(isinstance(step, Map) for step in self.steps)
        self._sizes = source.sizes or [1] * source.splits
        self._weights = source.counts or [_FINENESS * max(size, 1) for size in self._sizes]
        self.weight = sum(self._weights)
        self.bytes = None if source.runs_user_code else sum(self._sizes)
        self.most_open = self._most_open()
        self.block_limit = self._block_limit()
        self.of_epoch = functools.lru_cache(maxsize=8)(self._of_epoch)
        self._cut = functools.lru_cache(maxsize=4)(self._cut_line)

    def fingerprint(self) -> str:
        return f"{self.most_open} open, weights {digest_of(map(str, self._weights))}"

    def own_places(self, part: Part, first: int, count: int) -> Sequence[int]:
        """Which of `count` records, from the `first` of its splits, belong to the part."""
        if part.stop - part.start == part.weight:
            return range(count)
        if self.is_counted:
            return range(max(part.start - first, 0), min(part.stop - first, count))
        # Nobody knows how many there are, so each gets a point from a sequence that is always even.
        points = np.arange(first, first + count, dtype=np.uint64) * np.uint64(GOLDEN)
        low, high = ((bound << 32) // part.weight for bound in (part.start, part.stop))
        points >>= np.uint64(32)
        return list(np.flatnonzero((points >= low) & (points < high)).tolist())

    def _most_open(self) -> int:
        shuffle = self.shuffle
        if shuffle is None:
            return 1
        is_asked = shuffle.by_size or self.source.needs_lanes
        if shuffle.is_interleave_chosen or (self.bytes is None and not is_asked):
            return shuffle.interleave
        if self.bytes is None:  # What the user's reader holds is unknown.
            return MOST_OPEN // 4 if shuffle.by_size else MOST_OPEN // 16
        held = min(self.source.open_bytes, 3 * max(self._sizes, default=0))
        return min(max(_OPEN_BYTES // max(held, 1), 2), MOST_OPEN)

    def _block_limit(self) -> BlockLimit:
        if self.shuffle is None or not self.shuffles_blocks:
            return BlockLimit(GROUP_RECORDS if self.bytes is None else 4096, 1 << 20)
        size = _BLOCKS_BYTES // max(min(self.most_open, self.source.splits), 2)
        return BlockLimit(self.shuffle.buffer_size, size)

    def _of_epoch(self, epoch: int, shares: int) -> EpochParts:
        parts, owners = self._cut(shares)
        if self.shuffle is not None:
            keys = random_order(order_seed(self._seed, epoch), len(parts))
            parts = [parts[number] for number in np.lexsort((keys, np.array(owners))).tolist()]
        starts = [0, *itertools.accumulate(part.stop - part.start for part in parts)]
        return EpochParts(parts, starts, np.searchsorted(owners, range(shares + 1)).tolist())

    def _cut_line(self, shares: int) -> tuple[list[Part], list[int]]:
        """The parts in the line's order, and the share that has each."""
        line = list(self._line(shares))
        starts = [0, *itertools.accumulate(sum(self._weights[s] for s in each) for each in line)]
        cuts = [self.weight * share // shares for share in range(shares + 1)]
        if not self.is_counted:
            cuts = [_nearest(starts, cut, self.weight // shares // _SLACK) for cut in cuts]
        parts, owners = [], []
        for start, stop in itertools.pairwise(sorted({*starts, *cuts})):
            number = bisect.bisect_right(starts, start) - 1
            base, end = starts[number : number + 2]
            parts.append(Part(line[number], start - base, stop - base, end - base))
            owners.append(bisect.bisect_right(cuts, start) - 1)
        return parts, owners

    def _line(self, shares: int) -> Iterator[list[int]]:
        splits = self.source.splits
        order: Sequence[int] = range(splits)
        limit = 0
        if self.shuffle is not None:
            order = random_order(derive(self._seed, LINE), splits).tolist()
        if self.shuffles_blocks and self.has_groups and self.bytes is not None:
            limit = min(SMALL_BYTES, self.bytes // (16 * shares))
        joined: list[int] = []
        size = 0
        for split in order:
            size += self._sizes[split]
            if joined and (not limit or size > limit or len(joined) == _MOST_JOINED):
                yield joined
                joined, size = [], self._sizes[split]
            joined.append(split)
        if joined:
            yield joined


def _nearest(starts: list[int], cut: int, within: int) -> int:
    after = bisect.bisect_left(starts, cut)
    near = min(starts[max(after - 1, 0) : after + 1], key=lambda start: abs(start - cut))
    return near if abs(near - cut) <= within else cut
