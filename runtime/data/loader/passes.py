"""One pass over a plan, cut into batches."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from runtime.data.errors import DataError
from runtime.data.lanes.lane import Snapshot
from runtime.data.lanes.position import Lanes
from runtime.data.loader.fetching.fetcher import Fetcher, Reading
from runtime.data.loader.fetching.pacing import Pacing
from runtime.data.loader.settings import Settings
from runtime.data.loader.states.lanes import LaneRank
from runtime.data.loader.states.splits import Position, Rank
from runtime.data.pipeline.order import Order, Piece, Taken
from runtime.data.pipeline.spans import Span
from runtime.wire.pb import data_pb2 as pb

# Beyond one for each share, for a filter that is random.
_SPARE_EMPTY_EPOCHS = 16

MakeFetcher = Callable[[Reading], Fetcher]


class Pass(ABC):
    """Runs to the epoch's end, or with `repeat` on through every later epoch.

    Its position moves only by whole batches, whatever error interrupts one.
    """

    fetcher: Fetcher

    def __init__(self, rank: Any, position: Position | Lanes, settings: Settings) -> None:
        self._skip, self.skipped = settings.skip, 0  # Batches, just before the one last taken.
        self._keeps_step = settings.has_ranks_in_step(rank.world_size)
        self.epoch, self.batches = position.epoch, position.batches
        self._size, drop_last = settings.size_for(rank.world_size), settings.drop_last
        self._smallest = self._size if drop_last else 1
        self.ends_at: int | None = None  # What `batches` will be at the end, if that is known.
        if not settings.repeat and rank.length is not None:
            left = rank.count_batches(position, self._size, drop_last=drop_last)
            self.ends_at = self.batches + left
        self._stop_at = self.ends_at if drop_last else None

    def take(self) -> Taken | None:
        """The next batch, or None at the end. Call `yielded` before taking another."""
        self.skipped = 0
        while self.batches != self._stop_at:
            self._fill(taken := Taken([], [], set()))
            if len(taken.origins) < self._smallest:
                break
            if not self._skip:
                return taken
            if kept := self._skip.left_of(self.batches, taken, keeps_step=self._keeps_step):
                return kept
            self.yielded()
            self.skipped += 1
        return None

    @abstractmethod
    def position(self) -> Position | Lanes: ...

    @abstractmethod
    def yielded(self) -> None: ...

    @abstractmethod
    def _fill(self, taken: Taken) -> None: ...


class SplitPass(Pass):
    def __init__(
        self, rank: Rank, position: Position, settings: Settings, pacing: Pacing, make: MakeFetcher
    ) -> None:
        super().__init__(rank, position, settings)
        self._rank, self._repeat, self._surplus = rank, settings.repeat, position.surplus
        # A single element is taken whole or not at all, and needs no position to go back to.
        self._holds = settings.is_batched
        self._held: Position | None = None
        plan = [pb.Span(**span._asdict()) for span in position.plan]
        is_exact = rank.length is not None
        size = self._size if is_exact else 1
        self.fetcher = make(Reading(pb.OpenIterationRequest(plan=plan), [is_exact], size))
        later = itertools.count(position.epoch + 1) if settings.repeat else ()
        spans = itertools.chain(position.plan, (s for e in later for s in rank.start_of(e).plan))
        self._order = Order(rank.layout.interleave, self.fetcher.strand(spans, pacing).open_split)
        self._order.extend(position.plan)
        self.fetcher.start()

    def position(self) -> Position:
        return self._held or Position(self.epoch, self._order.plan(), self._surplus, self.batches)

    def yielded(self) -> None:
        self._held = None
        self.batches += 1

    def _fill(self, taken: Taken) -> None:
        if self._holds:
            self._held = self.position()
        self._order.take(self._size, taken)
        empty_epochs = 0
        while self._repeat and (count := len(taken.origins)) < self._size:
            self.epoch, plan, self._surplus, _ = self._rank.start_of(self.epoch + 1)
            self._order.extend(plan)
            self._order.take(self._size, taken)
            empty_epochs = empty_epochs + 1 if len(taken.origins) == count else 0
            if empty_epochs > self._rank.world_size + _SPARE_EMPTY_EPOCHS:
                raise DataError(
                    f"the dataset gave no elements in {empty_epochs} epochs, so it cannot be "
                    "repeated. Check its filters."
                )


class LanePass(Pass):
    def __init__(
        self,
        rank: LaneRank,
        position: Lanes,
        settings: Settings,
        pacings: Sequence[Pacing],
        make: MakeFetcher,
    ) -> None:
        super().__init__(rank, position, settings)
        are_exact = [shares.length is not None for shares in rank.plan.shares]
        self.fetcher = make(Reading(pb.OpenIterationRequest(lanes=len(position.lanes)), are_exact))
        self._repeat = settings.repeat

        def supply(span: Span, after: Any = None) -> Iterator[Piece]:
            return self.fetcher.strand([span], pacings[span.source], after)

        self._each, self._slots = rank.slots(position.total)
        self._lanes = {
            number: rank.plan.open(number, position.total, lane, supply, settings.skip.records)
            for number, lane in position.lanes.items()
        }
        self._start = self._position = position
        self._after: tuple[int, list[Snapshot]] | None = None  # The last batch, and its epoch.
        self.fetcher.start()

    def position(self) -> Lanes:
        if self._after is not None and self._position.batches != self.batches:
            epoch, snapshots = self._after
            pairs = zip(self._lanes.items(), snapshots, strict=True)
            self._position = self._start._replace(
                epoch=epoch,
                batches=self.batches,
                lanes={number: lane.position(snapshot) for (number, lane), snapshot in pairs},
                taken=self._start.taken + (self.batches - self._start.batches) * self._each,
            )
        return self._position

    def yielded(self) -> None:
        self._after = self.epoch, [lane.snapshot() for lane in self._lanes.values()]
        self.batches += 1

    def _fill(self, taken: Taken) -> None:
        origins, tasks = taken.origins, taken.tasks
        for number, slots in self._slots.items():
            lane, values = self._lanes[number], []
            if self._after is None:
                lane.restore()
            first = lane.take(self._each, taken) if len(slots) == self._each else 0
            for slot in range(first, self._each):
                if (element := lane.draw()) is None:
                    break
                if slot in slots:
                    values.append(element[0])
                    origins.append(element[1])
                    tasks.update(element[2])
            taken.parts += [values] if values else []
        if self._repeat:
            self.epoch = min(lane.epoch for lane in self._lanes.values())
