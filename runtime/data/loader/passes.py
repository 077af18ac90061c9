"""One pass over a plan, cut into batches."""

import itertools
from collections.abc import Callable, Iterator

from runtime.data.errors import DataError
from runtime.data.loader.fetcher import Fetcher
from runtime.data.loader.position import Position, Rank
from runtime.data.order import Order, Taken
from runtime.data.pipeline.spans import Span

# Beyond one for each share, for a filter that is random.
_SPARE_EMPTY_EPOCHS = 16


class Pass:
    """Runs to the plan's end, or with `repeat` on through every later epoch."""

    def __init__(
        self,
        rank: Rank,
        position: Position,
        repeat: bool,
        make_fetcher: Callable[[tuple[Span, ...], Iterator[Span]], Fetcher],
    ) -> None:
        self._rank = rank
        self._repeat = repeat
        self._epoch, plan, self._surplus, self._batches = position
        later = itertools.count(position.epoch + 1) if repeat else ()
        self.fetcher = make_fetcher(plan, (s for e in later for s in rank.start_of(e).plan))
        self._order = Order(rank.layout.interleave, self.fetcher.open_split)
        self._order.extend(plan)

    def take(self, size: int) -> Taken:
        """The next batch. It is short, or empty, only at the plan's end."""
        taken = Taken([], [], set())
        self._order.take(size, taken)
        empty_epochs = 0
        while self._repeat and (count := len(taken.values)) < size:
            self._epoch, plan, self._surplus, _ = self._rank.start_of(self._epoch + 1)
            self._order.extend(plan)
            self._order.take(size, taken)
            empty_epochs = empty_epochs + 1 if len(taken.values) == count else 0
            if empty_epochs > self._rank.world_size + _SPARE_EMPTY_EPOCHS:
                raise DataError(
                    f"the dataset gave no elements in {empty_epochs} epochs, so it cannot be "
                    "repeated. Check its filters."
                )
        self._batches += 1
        return taken

    def position(self) -> Position:
        return Position(self._epoch, self._order.plan(), self._surplus, self._batches)
