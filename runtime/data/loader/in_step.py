"""A loader as frameworks need one. They assume what `DistributedSampler` gives.

Every rank has the same number of batches, so a rank that is an element short repeats one. A saved
state holds all ranks' positions. And a batch that was only read ahead does not count as read.
"""

import itertools
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any

from runtime.data.loader.cursor import Cursor
from runtime.data.loader.ranks import from_all_ranks
from runtime.data.loader.states.checkpointable import gather_states
from runtime.data.loader.states.views import AnyPosition
from runtime.data.pipeline.order import Taken


class InStep:
    def __init__(self, cursor: Cursor, process_group: Any) -> None:
        self.cursor = cursor
        self.is_last = False  # Whether the latest batch is known to end its epoch.
        self.last_sizes: list[int] = []  # Each rank's elements in that batch, less any repeats.
        self._group = process_group
        self._before: AnyPosition | None = None  # The batch that was read ahead, if there is one.
        self._can_rewind = False
        self._latest_for: object = None

    @property
    def has_length(self) -> bool:
        return not self.cursor.settings.repeat and self.cursor.view.length is not None

    def __len__(self) -> int:
        view, settings = self.cursor.view, self.cursor.settings
        own = self.cursor.count_batches(view.start_of(0))
        if settings.drop_last or view.length is None:
            return own
        return -(-view.length // (settings.size_for(view.world_size) * view.world_size))

    def own_state(self) -> dict[str, Any]:
        return self.cursor.view.save(self._before or self.cursor.where())

    def state_dict(self) -> dict[str, Any]:
        """A collective call."""
        return gather_states(self.own_state(), self._group)

    def stop_reading_ahead(self) -> None:
        """Give back a batch that was read ahead and never used."""
        before, self._before, self._latest_for = self._before, None, None
        if before is not None and self._can_rewind:
            self.cursor.move_to(before)

    def catch_up(self, epoch: int) -> None:
        """With a framework that has cut its last epoch short, or makes a loader for each."""
        self.stop_reading_ahead()
        position = self.cursor.where()
        if epoch > position.epoch and not (self.cursor.settings.repeat and position.batches):
            self.cursor.go_to_epoch(epoch)

    def batches(
        self, *, skips_empty: bool, same_sizes: bool, reads_ahead: Callable[[], bool]
    ) -> Generator[Any]:
        """`skips_empty` goes on to the next epoch, if a restored one has nothing left."""
        self.stop_reading_ahead()
        self.is_last, self.last_sizes = False, []
        if self.has_length:
            return self._even(skips_empty, same_sizes)
        return self._open_ended(skips_empty, reads_ahead)

    def _even(self, skips_empty: bool, same_sizes: bool) -> Generator[Any]:
        cursor = self.cursor
        own, steps = self._count()
        if not steps and (skips_empty or not cursor.is_just_restored):
            cursor.go_to_epoch(cursor.where().epoch + 1)
            own, steps = self._count()
        epoch, size = cursor.where().epoch, max(self.last_sizes, default=1) if same_sizes else 1

        def padded(taken: Taken) -> Taken:
            if not self.is_last or len(taken.origins) >= size:
                return taken
            values = taken.values or [next(iter(cursor.dataset))]
            return Taken([list(itertools.islice(itertools.cycle(values), size))], [], set())

        with closing(cursor.batches(padded)) as batches:
            for step in range(steps):
                self.is_last = step == steps - 1
                yield next(batches) if step < own else cursor.assemble(padded(Taken([], [], set())))
        cursor.go_to_epoch(epoch + 1)

    def _count(self) -> tuple[int, int]:
        """The batches that this rank has left, and the most that any has."""
        cursor, view = self.cursor, self.cursor.view
        own = cursor.count_batches(position := cursor.where())
        steps = own
        if not cursor.settings.drop_last and view.world_size > 1:
            counts = from_all_ranks((own, view.current.count_elements(position)), self._group)
            steps, size = max(counts)[0], cursor.settings.size_for(view.world_size)
            if cursor.count_skipped(steps) == cursor.count_skipped(steps - 1):
                self.last_sizes = [max(left - (steps - 1) * size, 0) for _, left in counts]
        return own - cursor.count_skipped(own), steps - cursor.count_skipped(steps)

    def _open_ended(self, skips_empty: bool, reads_ahead: Callable[[], bool]) -> Generator[Any]:
        cursor, is_ahead = self.cursor, reads_ahead()
        this_for = self._latest_for = object()
        may_be_empty = skips_empty and cursor.is_just_restored
        try:
            for _ in range(1 + may_be_empty):
                has_yielded, batches = False, cursor.batches()
                while True:
                    self._before, self._can_rewind = cursor.where() if is_ahead else None, False
                    if (batch := next(batches, batches)) is batches:
                        break
                    self._can_rewind = has_yielded = True
                    yield batch
                if has_yielded:
                    return
        except GeneratorExit:
            if self._latest_for is this_for:
                self.stop_reading_ahead()
            raise
