"""Which records went into which batch, on its way to the journal.

The trainer's thread only appends. Another thread packs what has gathered and sends it.
"""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from runtime.wire.pb import data_pb2 as pb

# While the dispatcher is away the oldest entries go: the log must never hold up training.
MAX_ELEMENTS = 1 << 18
MAX_MARKS = 1 << 16


class Entry(NamedTuple):
    batch: int
    epoch: int
    indices: Sequence[tuple[int, ...]]
    tasks: set[int]
    waited: float


class BatchLog:
    def __init__(self, batch_size: int) -> None:
        self.entries: deque[Entry] = deque(maxlen=max(16, MAX_ELEMENTS // batch_size))
        self.marks: deque[pb.StepMark] = deque(maxlen=MAX_MARKS)

    def drain_into(self, report: pb.ReportRequest) -> None:
        # Marks first, so that none can arrive ahead of its batch.
        report.marks.extend([self.marks.popleft() for _ in range(len(self.marks))])
        entries = [self.entries.popleft() for _ in range(len(self.entries))]
        for _, group in itertools.groupby(
            enumerate(entries), lambda pair: (pair[1].batch - pair[0], pair[1].epoch)
        ):
            report.logs.append(_pack([entry for _, entry in group]))


def unpack(log: pb.BatchLog) -> Iterator[tuple[int, list[int]]]:
    """Each batch's number and source indices."""
    indices = _expand(log.indices, step=1)
    for number, size in enumerate(_expand(log.sizes, step=0), log.first_batch):
        yield number, list(itertools.islice(indices, size))


def _pack(entries: Sequence[Entry]) -> pb.BatchLog:
    flatten = itertools.chain.from_iterable
    indices = np.fromiter(flatten(flatten(entry.indices for entry in entries)), np.int64)
    sizes = np.fromiter((sum(map(len, entry.indices)) for entry in entries), np.int64)
    log = pb.BatchLog(
        epoch=entries[0].epoch,
        first_batch=entries[0].batch,
        sizes=_runs(sizes, step=0),
        indices=_runs(indices, step=1),
        waited_us=round(1e6 * sum(entry.waited for entry in entries)),
    )
    for tasks, group in itertools.groupby(entries, lambda entry: entry.tasks):
        log.makers.add(first_batch=next(group).batch, tasks=sorted(tasks))
    return log


def _runs(numbers: NDArray[np.int64], step: int) -> pb.Runs:
    starts = np.concatenate([[0], np.flatnonzero(np.diff(numbers) != step) + 1])
    lengths = np.diff(starts, append=len(numbers)).tolist() if len(starts) < len(numbers) else []
    return pb.Runs(gaps=np.diff(numbers[starts], prepend=0).tolist(), lengths=lengths)


def _expand(runs: pb.Runs, step: int) -> Iterator[int]:
    starts = itertools.accumulate(runs.gaps)
    for start, length in zip(starts, runs.lengths or itertools.repeat(1), strict=False):
        yield from itertools.islice(itertools.count(start, step), length)
