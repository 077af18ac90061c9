"""Choosing between the two ways in which a rank can read a dataset."""

import functools
import itertools
import json
from collections.abc import Sequence
from typing import Any

from runtime.data.errors import StateError
from runtime.data.lanes.plan import LanePlan, known_length, needs_lanes
from runtime.data.lanes.position import Lanes
from runtime.data.lanes.recipe import Read, Recipe, describe
from runtime.data.loader.settings import Settings
from runtime.data.loader.skipping import Skip
from runtime.data.loader.states.checks import format_of
from runtime.data.loader.states.lanes import LaneRank
from runtime.data.loader.states.splits import Position, Rank
from runtime.data.pipeline.pipeline import Pipeline
from runtime.wire.pb.data_pb2 import Commits

AnyPosition = Position | Lanes

_UNEVEN = 0.02  # By this much may whole splits make one rank's share heavier than the mean.


class RankView:
    """A pipeline that release 0.1.0 could read keeps its order and format 1. The rest use lanes.

    A saved state settles it, since a run must go on in the order that it began in.
    """

    def __init__(
        self, recipe: Recipe, settings: Settings, version: str, rank: int, world_size: int
    ) -> None:
        self.rank, self.world_size = rank, world_size
        self.length = known_length(recipe)
        self._recipe, self._settings, self._version = recipe, settings, version
        self._splits: Rank | None = None
        self.skip = self._skip_with([])
        self.fingerprint = {"source": describe(recipe), "version": version}
        if isinstance(recipe, Read):
            self.fingerprint = recipe.pipeline.fingerprint() | {"version": version}
        settings.check_fits(self.length, world_size)
        self.current: Any
        if isinstance(recipe, Read) and not (needs_lanes(recipe) or settings.global_batch_size):
            self._splits = self._by_splits(recipe.pipeline)
            if not (settings.repeat and _is_uneven(recipe.pipeline, world_size)):
                settings.check_has_splits(recipe.pipeline.layout, world_size)
                self.current = self._splits
                return
        self.current = self._lanes
        self._lanes.warn_of_shared_lanes()

    def start_of(self, epoch: int, batches: int = 0) -> AnyPosition:
        position: AnyPosition = self.current.start_of(epoch, batches)
        return position

    def count_batches(self, position: AnyPosition) -> int:
        size, drop_last = self._settings.size_for(self.world_size), self._settings.drop_last
        return int(self.current.count_batches(position, size, drop_last=drop_last))

    def can_leap(self, position: AnyPosition) -> bool:
        return self.length is not None and getattr(position, "origin", 0) is not None

    def leap(self, position: AnyPosition, batches: int) -> AnyPosition:
        """Up to so many batches further on, as far as that takes no computing of them."""
        if not self.can_leap(position):
            return position
        if not self._settings.repeat:
            batches = min(batches, self.count_batches(position))
        size = self._settings.size_for(self.world_size)
        later: AnyPosition = self.current.after(
            position, batches, size, repeats=self._settings.repeat
        )
        return later

    def save(self, position: AnyPosition) -> dict[str, Any]:
        return dict(self.current.save(position)) | self.skip.for_state()

    def load(self, saved: Any, *, strict: bool) -> AnyPosition:
        position = (reader := self._for_format(saved)).load(saved, strict=strict)
        self.skip = self._skip_with(saved if isinstance(saved, list | tuple) else [saved])
        self.current = reader
        return position

    def resume(self, history: Sequence[Commits], *, has_all_ranks: bool) -> AnyPosition:
        states = [json.loads(state) for commits in history for state in commits.states.values()]
        if states:
            self.current, self.skip = self._for_format(states[0]), self._skip_with(states)
        position: AnyPosition = self.current.resume(history, has_all_ranks=has_all_ranks)
        return position

    def _skip_with(self, states: Sequence[Any]) -> Skip:
        settings, ranks = self._settings, self.world_size
        if skip := settings.skip | Skip.saved_in(states):
            needs_all = settings.has_ranks_in_step(ranks) and settings.size_for(ranks) == 1
            skip.check_fits(self._recipe, needs_every_element=needs_all)
        return skip

    @functools.cached_property
    def _lanes(self) -> LaneRank:
        settings = self._settings
        is_global = settings.global_batch_size is not None
        plan = LanePlan(self._recipe, repeats=settings.repeat, is_global=is_global)
        return LaneRank(plan, settings, self._version, self.rank, self.world_size)

    def _by_splits(self, pipeline: Pipeline) -> Rank:
        content = {part: text for part, text in pipeline.source.content().items() if text}
        keeps_step = self._settings.keeps_step(pipeline.layout)
        numbers = self.rank, self.world_size
        return Rank(pipeline.layout, self.fingerprint, *numbers, content, keeps_step)

    def _for_format(self, saved: Any) -> Rank | LaneRank:
        if format_of(saved) == 2:
            return self._lanes
        if self._splits is None:
            raise StateError(
                "the state is of another dataset, or of a loader with no global_batch_size: it is "
                "in format 1, and this loader reads in lanes, which have another order. Resume "
                "with the dataset and the batch_size that saved it, or start without this state."
            )
        self._settings.check_has_splits(self._splits.layout, self.world_size)
        return self._splits


def _is_uneven(pipeline: Pipeline, ranks: int) -> bool:
    """Whether ranks with equal numbers of whole splits would reach an epoch's end far apart."""
    sizes = getattr(pipeline.source, "sizes", None) if ranks > 1 else None
    if not sizes or len(sizes) < ranks:
        return False
    order = pipeline.split_order(epoch=0)
    bounds = itertools.pairwise(len(sizes) * rank // ranks for rank in range(ranks + 1))
    heaviest = max(sum(sizes[split] for split in order[low:high]) for low, high in bounds)
    return bool(heaviest * ranks > sum(sizes) * (1 + _UNEVEN))
