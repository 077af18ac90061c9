"""Which records went into which batch, on its way to the journal.

The trainer's thread only appends. Another thread packs what has gathered and sends it.
"""

import itertools
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from runtime.data.loader.waypoints import Spacing, Waypoint
from runtime.data.pipeline.order import Origin, Taken, flatten
from runtime.wire.pb import data_pb2 as pb

# While the dispatcher is away the oldest entries go: the log must never hold up training.
MAX_STRETCHES = 256
STRETCH_ELEMENTS = 4096
MAX_MARKS = 1 << 16
_MAX_STAND_INS = 1 << 14
_NAMING_SECONDS = 1.0


@dataclass(slots=True)
class _Stretch:
    """Consecutive batches, in flat lists so that a million of them are no burden to collect."""

    first_batch: int
    epoch: int
    first_at: float
    first_waited: float
    last_at: float = 0.0
    origins: list[Origin] = field(default_factory=list)
    elements: list[int] = field(default_factory=list)  # In each batch.
    makers: list[tuple[int, set[int]]] = field(default_factory=list)
    waited: float = 0.0
    skipped: int = 0  # Just before the first.
    waypoints: list[pb.Waypoint] = field(default_factory=list)


class BatchLog:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stretches: deque[_Stretch] = deque(maxlen=MAX_STRETCHES)
        self._marks: deque[pb.StepMark] = deque(maxlen=MAX_MARKS)
        self._changes: list[pb.MixChange] = []
        self._tasks: dict[int, int] = {}  # By the negative numbers that stand in for them.
        self._named = threading.Condition(self._lock)
        self._skip, self._is_skip_new = pb.Skip(), False
        self.wants_waypoint = False
        self._waypoint: pb.Waypoint | None = None  # It goes with the next batch.
        self._spacing: Spacing | None = None

    def add(self, batch: int, epoch: int, taken: Taken, waited: float, skipped: int = 0) -> None:
        now = time.time()
        with self._lock:
            last = self._stretches[-1] if self._stretches else None
            if (
                last is None
                or last.epoch != epoch
                or last.first_batch + len(last.elements) != batch
                or len(last.origins) >= STRETCH_ELEMENTS
            ):
                makers = [(batch, taken.tasks)]
                last = _Stretch(batch, epoch, now, waited, makers=makers, skipped=skipped)
                self._stretches.append(last)
            elif last.makers[-1][1] != taken.tasks:
                last.makers.append((batch, taken.tasks))
            last.origins += taken.origins
            last.elements.append(len(taken.origins))
            last.waited += waited
            last.last_at = now
            if self._waypoint is not None:
                last.waypoints.append(self._waypoint)
                self._waypoint = None
        self.wants_waypoint = self._spacing is not None and self._spacing.is_due_after(taken, now)

    def note_waypoint(self, waypoint: Waypoint, *, can_leap: bool) -> None:
        self._waypoint, self.wants_waypoint = waypoint.packed(), False
        self._spacing = Spacing(self._waypoint.ByteSize(), time.time(), can_leap=can_leap)

    def mark(self, step: int, batches: int) -> None:
        with self._lock:
            self._marks.append(pb.StepMark(step=step, batches=batches))

    def name_task(self, stand_in: int, task: int) -> None:
        with self._lock:
            self._tasks[stand_in] = task
            if len(self._tasks) > _MAX_STAND_INS:
                del self._tasks[next(iter(self._tasks))]
            self._named.notify()

    def note_change(self, change: pb.MixChange) -> None:
        with self._lock:
            self._changes.append(change)

    def note_skip(self, skip: pb.Skip) -> None:
        with self._lock:
            if skip != self._skip:
                self._skip, self._is_skip_new = skip, True

    def drain_into(self, report: pb.ReportRequest) -> None:
        with self._lock:
            stretches, self._stretches = self._stretches, deque(maxlen=MAX_STRETCHES)
            marks, self._marks = self._marks, deque(maxlen=MAX_MARKS)
            report.changes.extend(self._changes)
            self._changes.clear()
            if self._is_skip_new:
                report.skip.CopyFrom(self._skip)
                self._is_skip_new = False
            stand_ins = {t for each in stretches for _, made in each.makers for t in made if t < 0}
            self._named.wait_for(lambda: stand_ins <= self._tasks.keys(), _NAMING_SECONDS)
            tasks = {stand_in: self._tasks.get(stand_in, 0) for stand_in in stand_ins}
        report.logs.extend(_pack(stretch, tasks) for stretch in stretches)
        report.marks.extend(marks)


def unpack(log: pb.BatchLog) -> Iterator[tuple[int, list[int]]]:
    """Each batch's number and source indices."""
    indices = _expand(log.indices, step=1)
    for number, size in enumerate(_expand(log.sizes, step=0), log.first_batch):
        yield number, list(itertools.islice(indices, size))


def _pack(stretch: _Stretch, tasks: dict[int, int]) -> pb.BatchLog:
    makers = ((n, {tasks.get(task, task) for task in made} - {0}) for n, made in stretch.makers)
    indices, sizes = stretch.origins, np.array(stretch.elements)
    if tuple in map(type, indices):
        per_element = [len(origin) if isinstance(origin, tuple) else 1 for origin in indices]
        indices, sizes = [*flatten(indices)], np.add.reduceat(per_element, sizes.cumsum() - sizes)
    return pb.BatchLog(
        epoch=stretch.epoch,
        first_batch=stretch.first_batch,
        sizes=_runs(sizes, step=0),
        indices=_runs(np.array(indices, np.int64), step=1),
        makers=[pb.BatchLog.Makers(first_batch=n, tasks=sorted(t)) for n, t in makers],
        waited_us=round(1e6 * stretch.waited),
        first_waited_us=round(1e6 * stretch.first_waited),
        first_at=round(1e6 * stretch.first_at),
        last_at=round(1e6 * stretch.last_at),
        skipped=stretch.skipped,
        waypoints=stretch.waypoints,
    )


def _runs(numbers: NDArray[np.int64], step: int) -> pb.Runs:
    starts = np.concatenate([[0], np.flatnonzero(np.diff(numbers) != step) + 1])
    lengths = np.diff(starts, append=len(numbers)).tolist() if len(starts) < len(numbers) else []
    return pb.Runs(gaps=np.diff(numbers[starts], prepend=0).tolist(), lengths=lengths)


def _expand(runs: pb.Runs, step: int) -> Iterator[int]:
    starts = itertools.accumulate(runs.gaps)
    for start, length in zip(starts, runs.lengths or itertools.repeat(1), strict=False):
        yield from itertools.islice(itertools.count(start, step), length)
