"""How much to ask for at a time, and how far ahead. None of this affects what is delivered."""

import math
from dataclasses import dataclass

# A run should dwarf the cost of placing it, yet leave little to wait for at an epoch's end.
RUN_SECONDS = 0.25
# Tiny elements come so fast that a run of that length would hold tens of megabytes of objects.
RUN_ELEMENTS = 16_384
MAX_RUNS_AHEAD = 64
JOINED_RUN_BYTES = 1 << 20  # Of splits that are read side by side, yet come in one run.
_GROWTH = 4
_FIRST_BUDGET = 16 << 20


class Budget:
    """How much may be fetched ahead. It grows while that is what keeps the trainer waiting."""

    def __init__(self, most: int) -> None:
        self._most = most
        self.bytes = min(most, _FIRST_BUDGET)

    def grow(self) -> bool:
        before, self.bytes = self.bytes, min(self._most, self.bytes * 3 // 2)
        return self.bytes > before


@dataclass
class Pacing:
    """For one source. It outlives passes, since what it has measured still holds."""

    budget: Budget
    interleave: int = 1  # How many splits of one strand are read side by side.
    batch_splits: int = 1  # A run should be a multiple of these, to end where a batch does.
    joins_splits: bool = True  # Whether small ones among those may share a run.
    split_bytes: float = 0.0
    split_seconds: float = 0.0
    split_elements: float = 0.0
    longest_run: int = 0

    def align(self, batch_size: int, split_length: int) -> None:
        """A batch that one worker fills needs no copying."""
        exact = batch_size // math.gcd(batch_size, split_length)
        least = -(-batch_size // split_length)
        self.batch_splits = exact if exact <= 4 * least else least

    def measure(self, splits: int, elements: int, size: int, seconds: float) -> None:
        weight = 0.5 if self.longest_run else 1.0
        self.split_bytes += weight * (size / splits - self.split_bytes)
        self.split_seconds += weight * (seconds / splits - self.split_seconds)
        self.split_elements += weight * (elements / splits - self.split_elements)
        self.longest_run = max(self.longest_run, splits)

    def runs_ahead(self, parallelism: int, strands: int) -> int:
        """For each strand. `parallelism` is how many runs would keep the workers busy."""
        # Runs are read in order, so one that cannot be held whole would only stall its worker.
        affordable = int(self.budget.bytes / max(self.split_bytes, 1)) - self.interleave
        runs = self.interleave + min(parallelism, max(affordable, 1), MAX_RUNS_AHEAD)
        return -(-runs // strands)

    def is_short_of_room(self, parallelism: int, strands: int) -> bool:
        most = self.interleave + min(parallelism, MAX_RUNS_AHEAD)
        return self.runs_ahead(parallelism, strands) < -(-most // strands)

    def cramps_runs(self, parallelism: int, strands: int) -> bool:
        """Whether the budget is what keeps runs far shorter than they should be."""
        if self.interleave > 1 or not self.split_bytes:
            return False
        splits = self.quota_bytes(parallelism, strands) / self.split_bytes
        is_brief = _GROWTH * splits * self.split_seconds < RUN_SECONDS
        return is_brief and _GROWTH * splits * self.split_elements < RUN_ELEMENTS

    def quota_bytes(self, parallelism: int, strands: int) -> int:
        """How much each run may hold."""
        return max(
            self.budget.bytes // (max(self.runs_ahead(parallelism, strands), 2) * strands), 1
        )

    def run_length(self, splits_left: int, parallelism: int, strands: int) -> int:
        limits = [_GROWTH * self.longest_run, RUN_SECONDS / max(self.split_seconds, 1e-6)]
        if (ahead := self.runs_ahead(parallelism, strands)) > 1:
            room = self.quota_bytes(parallelism, strands)
            if self.interleave > 1:
                room = min(room, JOINED_RUN_BYTES) * self.joins_splits
            limits += (
                RUN_ELEMENTS / max(self.split_elements, 1),
                room / max(self.split_bytes, 1),
                max(-(-splits_left // min(ahead, parallelism)), self.longest_run // _GROWTH),
            )
        return max(1, int(min(limits)) // self.batch_splits) * self.batch_splits
