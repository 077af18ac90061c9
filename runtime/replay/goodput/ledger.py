"""A job's wall time in short cells, each of which has one purpose, less its wait for data."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from runtime.replay.goodput.halts import Halt, end_of, first_full_step
from runtime.replay.goodput.stints import JobRecord, Seat, Stint

_USEFUL, _REPEATED, _RECOVERY, _START_UP = range(4)


class Ledger:
    def __init__(self, job: JobRecord, halts: Sequence[Halt]) -> None:
        halts = [halt for halt in halts if halt.holds_up_job]
        first_batch = min(stints[0].times[0] for stints in job.stints.values())
        self.start = min(first_batch, job.began_at or first_batch)
        self.end = max(end_of(stints[-1]) for stints in job.stints.values())
        under_way = self.start if job.began_at is None else first_full_step(job)
        spans = [(_REPEATED, halt.resumed_at, halt.caught_up_at) for halt in halts]
        spans += [(_RECOVERY, halt.stopped_at, halt.resumed_at) for halt in halts]
        spans.append((_START_UP, self.start, under_way))

        curves = {seat: _waiting_curve(stints) for seat, stints in job.stints.items()}
        finest = max((times for times, _ in curves.values()), key=len)
        bounds = [self.start, self.end, *(time for span in spans for time in span[1:])]
        self._edges = np.unique(np.concatenate([finest, bounds]).clip(self.start, self.end))
        self._lengths = np.diff(self._edges)
        self._purposes = np.full(len(self._lengths), _USEFUL)
        for purpose, start, end in spans:
            self._purposes[self._cells(start, end)] = purpose

        self._seats = list(curves)
        waits = np.array([np.diff(np.interp(self._edges, *curve)) for curve in curves.values()])
        self._waits = np.minimum(waits, self._lengths) * (self._purposes < _RECOVERY)
        self._longest_waits = self._waits.max(axis=0)

    def seconds(self) -> dict[str, float]:
        useful, repeated, recovery, start_up = np.bincount(
            self._purposes, self._lengths - self._longest_waits, minlength=4
        )
        micros = {
            "useful": useful,
            "repeated": repeated,
            "waiting_for_data": self._longest_waits.sum(),
            "recovery": recovery,
            "start_up": start_up,
        }
        return {purpose: in_seconds(spent) for purpose, spent in micros.items()}

    def repeating(self, start: float, end: float) -> float:
        """With the waiting for those batches, which would not have been needed either."""
        cells = self._cells(start, end)
        return float(self._lengths[cells] @ (self._purposes[cells] == _REPEATED))

    def unusual_waiting(self, start: float, end: float) -> float:
        """For data in that time, beyond the job's rate in the rest of its steps."""
        steps = self._lengths * (self._purposes < _RECOVERY)
        cells = self._cells(start, end)
        waited, length = self._longest_waits[cells].sum(), steps[cells].sum()
        usual = (self._longest_waits.sum() - waited) / max(1, steps.sum() - length)
        return max(0.0, float(waited - usual * length))

    def waited_for(self) -> dict[Seat, float]:
        """How much longer than the median rank each waited for its data."""
        median = np.quantile(self._waits, 0.5, axis=0, method="lower")
        return dict(zip(self._seats, (self._waits - median).clip(0).sum(axis=1), strict=True))

    def _cells(self, start: float, end: float) -> slice:
        return slice(*np.searchsorted(self._edges, [start, end]))


def in_seconds(micros: float) -> float:
    return round(float(micros) / 1e6, 3)


def _waiting_curve(stints: list[Stint]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Times, and how long the rank had waited for data by each."""
    times = np.concatenate([stint.times for stint in stints])
    waits = np.concatenate([np.diff(stint.waited, prepend=0) for stint in stints])
    return np.maximum.accumulate(times), waits.cumsum()
