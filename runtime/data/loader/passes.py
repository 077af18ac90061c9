"""One pass over a plan, cut into batches."""

import itertools
from collections.abc import Callable, Iterator

from runtime.data.errors import DataError
from runtime.data.loader.fetcher import Fetcher
from runtime.data.loader.position import Position, Rank
from runtime.data.pipeline.order import Order, Taken
from runtime.data.pipeline.spans import Span

# Beyond one for each share, for a filter that is random.
_SPARE_EMPTY_EPOCHS = 16


class Pass:
    """Runs to the plan's end, or with `repeat` on through every later epoch.

    Its position moves only by whole batches, whatever error interrupts one.
    """

    def __init__(
        self,
        rank: Rank,
        position: Position,
        make_fetcher: Callable[[tuple[Span, ...], Iterator[Span]], Fetcher],
        *,
        batch_size: int | None,
        drop_last: bool,
        repeat: bool,
    ) -> None:
        self.epoch, plan, self._surplus, self.batches = position
        size = int(batch_size or 1)
        self._rank, self._size, self._repeat = rank, size, repeat
        # A single element is taken whole or not at all, and needs no position to go back to.
        self._holds = batch_size is not None
        self._smallest = size if drop_last else 1
        self.ends_at: int | None = None  # What `batches` will be at the end, if that is known.
        if not repeat and rank.layout.length is not None:
            self.ends_at = self.batches + rank.count_batches(position, size, drop_last=drop_last)
        self._stop_at = self.ends_at if drop_last else None
        later = itertools.count(position.epoch + 1) if repeat else ()
        self.fetcher = make_fetcher(plan, (s for e in later for s in rank.start_of(e).plan))
        self._order = Order(rank.layout.interleave, self.fetcher.open_split)
        self._order.extend(plan)
        self._held: Position | None = None

    def position(self) -> Position:
        return self._held or Position(self.epoch, self._order.plan(), self._surplus, self.batches)

    def take(self) -> Taken | None:
        """The next batch, or None at the end. Call `yielded` before taking another."""
        if self.batches == self._stop_at:
            return None
        if self._holds:
            self._held = self.position()
        taken = Taken([], [], set())
        self._order.take(self._size, taken)
        if self._repeat and len(taken.values) < self._size:
            self._take_from_later_epochs(taken)
        return taken if len(taken.values) >= self._smallest else None

    def yielded(self) -> None:
        self._held = None
        self.batches += 1

    def _take_from_later_epochs(self, taken: Taken) -> None:
        empty_epochs = 0
        while (count := len(taken.values)) < self._size:
            self.epoch, plan, self._surplus, _ = self._rank.start_of(self.epoch + 1)
            self._order.extend(plan)
            self._order.take(self._size, taken)
            empty_epochs = empty_epochs + 1 if len(taken.values) == count else 0
            if empty_epochs > self._rank.world_size + _SPARE_EMPTY_EPOCHS:
                raise DataError(
                    f"the dataset gave no elements in {empty_epochs} epochs, so it cannot be "
                    "repeated. Check its filters."
                )
