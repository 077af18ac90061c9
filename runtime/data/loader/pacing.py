"""How much to ask for at a time, and how far ahead. None of this affects what is delivered."""

from dataclasses import dataclass

# A run should dwarf the cost of placing it, yet leave little to wait for at an epoch's end.
RUN_SECONDS = 0.25
# Tiny elements come so fast that a run of that length would hold tens of megabytes of objects.
RUN_ELEMENTS = 16_384
MAX_RUNS_AHEAD = 64
_GROWTH = 4


@dataclass
class Pacing:
    prefetch_bytes: int
    interleave: int
    parallelism: int = 2  # What the dispatcher says would keep our share of the workers busy.
    split_bytes: float = 0.0
    split_seconds: float = 0.0
    split_elements: float = 0.0
    longest_run: int = 0

    def measure(self, splits: int, elements: int, size: int, seconds: float) -> None:
        weight = 0.5 if self.longest_run else 1.0
        self.split_bytes += weight * (size / splits - self.split_bytes)
        self.split_seconds += weight * (seconds / splits - self.split_seconds)
        self.split_elements += weight * (elements / splits - self.split_elements)
        self.longest_run = max(self.longest_run, splits)

    @property
    def open_runs(self) -> int:
        # Runs are read in order, so one that cannot be held whole would only stall its worker.
        affordable = int(self.prefetch_bytes / max(self.split_bytes, 1)) - self.interleave
        return self.interleave + min(self.parallelism, max(affordable, 1), MAX_RUNS_AHEAD)

    @property
    def quota_bytes(self) -> int:
        return max(self.prefetch_bytes // self.open_runs, 1)

    def run_length(self, splits_left: int) -> int:
        if self.interleave > 1:
            return 1  # Splits that are read side by side each need a stream.
        limits = (
            _GROWTH * self.longest_run,
            RUN_SECONDS / max(self.split_seconds, 1e-6),
            RUN_ELEMENTS / max(self.split_elements, 1),
            self.quota_bytes / max(self.split_bytes, 1),
            max(-(-splits_left // self.parallelism), self.longest_run // _GROWTH),
        )
        return max(1, int(min(limits)))
