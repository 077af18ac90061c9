"""Computing a span of parts, from any group of records in them. See parts.py."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from runtime.data.held.own_state import OwnState
from runtime.data.pipeline.parts import GROUP_RECORDS, GROUP_SHIFT, Part, Parts
from runtime.data.pipeline.pipeline import Pipeline
from runtime.data.pipeline.production import Production
from runtime.data.pipeline.shuffling import READING, WITHIN_SPLIT, derive, random_order
from runtime.data.pipeline.spans import Span
from runtime.data.pipeline.steps import Shuffle
from runtime.data.pipeline.user_code import UserCode
from runtime.data.sources.base import Block, Item, Tracker

# A reader of many spans needs a little from each before it needs much from any.
_FIRST_SLICE_SECONDS = 0.002

_Places = tuple[Block, Sequence[int]]


class PartProduction(Production):
    has_offsets = True

    def __init__(
        self, pipeline: Pipeline, span: Span, tracker: Tracker, code: UserCode, parts: Parts
    ) -> None:
        super().__init__(pipeline, span, tracker, code)
        self._parts = parts
        self._in_order = parts.of_epoch(span.epoch, span.shares).parts
        self._slice_seconds = _FIRST_SLICE_SECONDS

    def _compute_split(self, own: OwnState) -> Iterator[Item]:
        span, parts = self._span, self._parts
        part = self._in_order[span.split]
        seed = self.pipeline.user_seed(span.epoch, span.split)
        datasets = parts.source.datasets()
        dataset = datasets[part.splits[0] % len(datasets)] if datasets else None
        runs_user_code = bool(parts.steps) or parts.source.runs_user_code

        def reseed(*numbers: int) -> None:
            if runs_user_code:
                self._generators.seed(derived := derive(seed, *numbers), dataset)
                own.reseed(derived)

        own.start(seed)
        blocks = self._blocks(part, seed, reseed)
        if parts.has_groups:
            return self._by_groups(blocks, reseed)
        reseed()
        return self._run_steps(_items(blocks), derive(seed, WITHIN_SPLIT))

    def _by_groups(self, blocks: Iterator[_Places], reseed: Callable[..., None]) -> Iterator[Item]:
        is_exact, offset = self._parts.is_exact, self._span.offset
        resumed = offset - 1 if is_exact else offset >> GROUP_SHIFT
        before = 0
        for block, places in blocks:
            for start in range(0, len(places), GROUP_RECORDS):
                group = places[start : start + GROUP_RECORDS]
                if before + len(group) > resumed:
                    self._restart = before if is_exact else before << GROUP_SHIFT
                    reseed(before)
                    yield from self._run_steps(block.take(group), 0)
                before += len(group)

    def _run_steps(self, records: Iterable[Item], seed: int) -> Iterator[Item]:
        items = iter(records)
        for step in self._parts.steps:
            if isinstance(step, Shuffle):  # Its buffers are shared among more open splits.
                size = step.buffer_size * step.interleave // self._parts.most_open
                step = dataclasses.replace(step, buffer_size=max(min(size, step.buffer_size), 1))
            items = step.run(items, seed, self._tracker)
        return items

    def _blocks(self, part: Part, seed: int, reseed: Callable[..., None]) -> Iterator[_Places]:
        """Each block, with the places in it that are the part's, in the order to read them."""
        blocks = self._own_blocks(part, reseed)
        if len(part.splits) > 1:
            joined = Block.of(list(_items(blocks)))
            blocks = iter([(joined, range(joined.size))])
        for number, (block, places) in enumerate(blocks):
            if self._parts.shuffles_blocks:
                order = random_order(derive(seed, WITHIN_SPLIT, number), len(places))
                places = [places[place] for place in order.tolist()]
            yield block, places

    def _own_blocks(self, part: Part, reseed: Callable[..., None]) -> Iterator[_Places]:
        parts, source = self._parts, self._parts.source
        for split in part.splits[1:]:
            source.read_ahead(split)
        blocks = itertools.chain.from_iterable(
            source.blocks(split, self._tracker, parts.block_limit) for split in part.splits
        )
        first = 0
        while not (parts.is_counted and first >= part.stop < part.weight):
            if source.runs_user_code:  # What it draws must not depend on what the steps drew.
                reseed(READING, first)
            if (block := next(blocks, None)) is None:
                return
            if places := parts.own_places(part, first, block.size):
                yield block, places
            first += block.size

    def _read_ahead(self, split: int) -> None:
        if split <= self._span.split + 1 or self._parts.shuffle is None:
            self._parts.source.read_ahead(self._in_order[split].splits[0])

    def _name_split(self) -> str:
        first, *others = self._in_order[self._span.split].splits
        more = f", with {len(others)} more," if others else ""
        return f"{self._parts.source.name_split(first)}{more} in epoch {self._span.epoch}"


def _items(blocks: Iterator[_Places]) -> Iterator[Item]:
    return itertools.chain.from_iterable(block.take(places) for block, places in blocks)
