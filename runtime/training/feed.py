"""A loader, as a job reads it: without end, and at whatever rank the job has now."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from runtime.data import Loader

# A restored position can be at the very end of its epoch.
_EMPTY_EPOCHS = 2


class StepInput(NamedTuple):
    batches: list[Any]
    epoch: int  # Of the first.
    records: list[int]


class Feed:
    def __init__(self, loader: Loader) -> None:
        self.loader = loader
        self._batches: Iterator[Any] = iter(())
        self._is_reading = False
        self._place: tuple[int, int] | None = None

    @property
    def global_batch_size(self) -> int | None:
        return self.loader._cursor.settings.global_batch_size

    def take(self, count: int) -> StepInput:
        batches, epochs, records = [], [], []
        for _ in range(count):
            batches.append(self._next())
            epochs.append(self.loader.epoch)
            records += self.loader.source_indices
        return StepInput(batches, epochs[0], records)

    def seat(self, rank: int, world_size: int) -> None:
        if self._place != (rank, world_size):
            self.loader._cursor.assign(rank, world_size)
            self._place, self._is_reading = (rank, world_size), False

    def go_to(self, position: dict[str, Any] | Sequence[dict[str, Any]]) -> None:
        """This rank's own, or those of all ranks at another world size."""
        if position != self.loader.state_dict():
            self.loader.load_state_dict(position)
            self._is_reading = False

    def _next(self) -> Any:
        for _ in range(_EMPTY_EPOCHS + 1):
            if not self._is_reading:
                self._batches, self._is_reading = iter(self.loader), True
            for batch in self._batches:
                return batch
            self._is_reading = False
        raise ValueError(
            f"the loader gives rank {self.loader.rank} no batch in a whole epoch. Use more data, "
            "or a smaller batch."
        )
