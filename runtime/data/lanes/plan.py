"""A dataset's lanes: how many there are, and where each begins."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from runtime.data.errors import StateError
from runtime.data.lanes.lane import Lane
from runtime.data.lanes.position import LanePosition, SourcePosition
from runtime.data.lanes.reading import Schedule, Supply
from runtime.data.lanes.recipe import Read, Recipe, pipelines_of
from runtime.data.lanes.shares import shares_of
from runtime.data.pipeline.bundle import Bundle
from runtime.data.pipeline.in_process import compute
from runtime.data.pipeline.order import Piece
from runtime.data.pipeline.producer import Producer
from runtime.data.pipeline.spans import Span, check_disjoint
from runtime.data.pipeline.steps import Shuffle

MAX_TRACKS = 1024  # On one rank: its lanes times the sources.
_MOST_LANES, _FEW_LANES, _FEWEST_LANES = 64, 16, 8
_SPLITS_PER_LANE = 4  # Each lane may cut a split, which is then read twice.
_MAX_EPOCHS_BEHIND = 100_000  # Summed over lanes and sources.


def needs_lanes(recipe: Recipe) -> bool:
    """If not, it is a pipeline such as release 0.1.0 had, and keeps that order."""
    if not isinstance(recipe, Read):
        return True
    by_size = any(isinstance(step, Shuffle) and step.by_size for step in recipe.pipeline.steps)
    return recipe.source.needs_lanes or by_size


def known_length(recipe: Recipe) -> int | None:
    if not isinstance(recipe, Read):
        return None
    counts = getattr(recipe.source, "counts", None)
    return recipe.pipeline.layout.length if counts is None else LanePlan(recipe).length


class LanePlan:
    """`is_global` says that all lanes feed one batch, rather than a batch each."""

    def __init__(self, recipe: Recipe, *, repeats: bool = False, is_global: bool = False) -> None:
        self.recipe, self.repeats, self.is_global = recipe, repeats, is_global
        self.bundle = Bundle(pipelines_of(recipe))
        self.shares = [shares_of(p, number) for number, p in enumerate(self.bundle.pipelines)]
        self.length = self.shares[0].length if isinstance(recipe, Read) else None

    def default_lanes(self, global_batch_size: int) -> int:
        """As many as the splits and the memory allow, since more lanes serve more ranks."""
        splits = max(pipeline.layout.splits for pipeline in self.bundle.pipelines)
        fitting = min(s.most_open if s.most_open > 1 else _MOST_LANES for s in self.shares)
        most = min(
            _MOST_LANES,
            max(fitting, _FEW_LANES),
            max(splits // _SPLITS_PER_LANE, _FEWEST_LANES),
            MAX_TRACKS // len(self.shares),
        )
        return next(n for n in range(most, 0, -1) if global_batch_size % n == 0)

    def schedules(self, lane: int, lanes: int) -> list[Schedule]:
        sharers = len(self.shares) * (lanes if self.is_global else 1)
        return [
            Schedule(shares, lane, lanes, max(shares.most_open // sharers, 1), self.repeats)
            for shares in self.shares
        ]

    def start_of(self, epoch: int, lane: int, lanes: int) -> LanePosition:
        shares = (schedule.share(epoch) for schedule in self.schedules(lane, lanes))
        position = LanePosition(tuple(SourcePosition(epoch, waiting=share) for share in shares))
        if self.length is None:
            return position
        return position._replace(surplus=self.left(position) - self.length // lanes)

    def after(self, epoch: int, taken: int, lane: int, lanes: int) -> LanePosition:
        """Where a lane is, by arithmetic. It needs a known length."""
        (schedule,) = self.schedules(lane, lanes)
        return self.start_of(epoch, lane, lanes)._replace(sources=(schedule.after(epoch, taken),))

    def left(self, position: LanePosition) -> int:
        """The elements left in a finite epoch of known length."""
        return sum(map(self.shares[0].weigh, position.sources[0].spans()))

    def open(
        self,
        lane: int,
        lanes: int,
        position: LanePosition,
        supply: Supply,
        skipped: frozenset[int] = frozenset(),
    ) -> Lane:
        schedules = self.schedules(lane, lanes)
        return Lane(self.recipe, schedules, position, supply, self.bundle.locate, skipped)

    def deal(self, old: Mapping[int, LanePosition], lanes: int) -> list[LanePosition]:
        """Share what is left in all the old lanes among another number of them."""
        by_source = [self._deal_source(old, source, lanes) for source in range(len(self.shares))]
        counts = max(position.counts for position in old.values())
        dealt = [LanePosition(sources, counts) for sources in zip(*by_source, strict=True)]
        if self.length is None:
            return dealt
        least = min(map(self.left, dealt))
        return [position._replace(surplus=self.left(position) - least) for position in dealt]

    def _deal_source(
        self, old: Mapping[int, LanePosition], source: int, lanes: int
    ) -> list[SourcePosition]:
        positions = {lane: old[lane].sources[source] for lane in sorted(old)}
        epoch = max(position.epoch for position in positions.values())
        if sum(epoch - position.epoch for position in positions.values()) > _MAX_EPOCHS_BEHIND:
            raise StateError(
                f"the ranks' states are over {_MAX_EPOCHS_BEHIND:,} epochs apart in all. "
                "Pass states that were saved by one run, at the same step."
            )
        left: list[Span] = []
        for lane, position in positions.items():
            left += position.spans()
            # A lane that is behind still owes its share of the epochs that others have begun.
            schedule = self.schedules(lane, len(old))[source]
            left += itertools.chain(*map(schedule.share, range(position.epoch + 1, epoch + 1)))
        check_disjoint(left)
        held = [each for position in positions.values() for each in position.held]
        return [
            SourcePosition(epoch, waiting=tuple(spans), held=tuple(held[lane::lanes]))
            for lane, spans in enumerate(self.shares[source].divide(left, lanes))
        ]

    def read_epoch(self, epoch: int) -> Iterator[Any]:
        """In this process, as one lane."""
        producers = list(map(Producer, self.bundle.pipelines))

        def supply(span: Span, after: Any = None) -> Iterator[Piece]:
            return compute(producers[span.source], span, self.bundle.bases[span.source])

        try:
            lane = self.open(0, 1, self.start_of(epoch, 0, 1), supply)
            yield from (element[0] for element in iter(lane.draw, None))
        finally:
            for producer in producers:
                producer.code.undo_epoch()
