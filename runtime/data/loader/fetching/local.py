"""Fetching from a loader's own workers. It places the runs itself, and tells a journal after."""

import functools
import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from runtime.data.crashes import ORPHAN_SECONDS, PREEMPTION_SIGNALS, STALL_SECONDS
from runtime.data.encoding.frames import pieces_of
from runtime.data.loader.fetching.fetcher import Fetcher, Reading
from runtime.data.loader.fetching.runs import Run
from runtime.data.local.arena import LOADING
from runtime.data.local.frames import Received, read_frame
from runtime.data.local.messages import Read
from runtime.data.local.pool import LocalWorker, Pool
from runtime.data.pipeline.bundle import Bundle
from runtime.data.pipeline.order import Piece
from runtime.data.pipeline.spans import UNKNOWN_DIGEST
from runtime.data.pools.meter import Meter
from runtime.wire.pb import data_pb2 as pb

_RUNS_PER_WORKER = 2
_WATCH_SECONDS = 0.5
# Pieces name the task that made them. A journal gives tasks their numbers later, so these stand in.
_stand_ins = itertools.count(-1, -1)


@dataclass
class _Assignment:
    run: Run
    first_in_batch: int  # The place in its batch of the run's first element.
    worker: LocalWorker | None = None
    read: int = 0
    credit: int = 0  # The quota that its worker knows of.


class LocalFetcher(Fetcher):
    def __init__(
        self, bundle: Bundle, pool: Pool, reading: Reading, timeout: float, meter: Meter
    ) -> None:
        super().__init__(bundle, _RUNS_PER_WORKER * len(pool.workers), timeout, meter)
        self.name_worker: Callable[[int], str] | None = None  # If there is a journal to tell.
        self._pool, self._reading = pool, reading
        self._assignments: dict[Run, _Assignment] = {}  # Of the runs that are not all received.
        self._by_read: dict[int, _Assignment] = {}
        self._load: Counter[int] = Counter()  # Those runs, by the number of their worker.
        self._tasks: dict[LocalWorker, int] = {}
        self._elements = 0  # In the runs so far, if they are read in order.
        self._watched: dict[LocalWorker, tuple[tuple[int, int], float]] = {}
        self._next_watch = time.monotonic() + _WATCH_SECONDS

    def start(self) -> None:
        super().start()
        self._flush()

    def take_chunk(self, run: Run) -> list[Piece]:
        pieces = super().take_chunk(run)
        self._flush()
        return pieces

    def _compute(self, run: Run) -> None:
        self._assign(_Assignment(run, self._elements % self._reading.batch_size))
        if self._reading.batch_size > 1:
            self._elements += self._bundle.pipelines[0].layout.weigh([run.span])
        if self.name_worker:
            self.unreported.append(run)

    def _assign(self, assignment: _Assignment) -> None:
        run, workers, size = assignment.run, self._pool.workers, self._reading.batch_size
        turn = run.number % len(workers)
        worker = min(workers[turn:] + workers[:turn], key=lambda each: self._load[each.number])
        self._load[worker.number] += 1
        assignment.worker, assignment.read = worker, next(self._pool.read_numbers)
        assignment.credit = self.quota_bytes(run)
        self._assignments[run] = self._by_read[assignment.read] = assignment
        # Where the length is known each output has its own place, so no digest need vouch for it.
        is_exact = self._reading.is_exact[run.span.source]
        read = Read(
            assignment.read,
            run.left.at(run.left.offset, UNKNOWN_DIGEST) if is_exact else run.left,
            run.needed,
            assignment.credit - run.held_bytes,
            self.chunk_bytes(run),
            as_columns=is_exact,
            batch_size=size,
            left_in_batch=size - (assignment.first_in_batch + run.receipt.outputs) % size,
            is_urgent=run.number == 1,
            excused=self.excused.get(run.span.source, ()),
        )
        worker.commands.opened.append(read)
        self._tasks[worker] = self._tasks.get(worker) or next(_stand_ins)
        if self.name_worker:
            run.placement, run.worker = None, self.name_worker(worker.number)
            run.stand_in = self._tasks[worker]

    def _release(self, assignment: _Assignment) -> None:
        assert assignment.worker is not None
        self._load[assignment.worker.number] -= 1
        del self._assignments[assignment.run], self._by_read[assignment.read]

    def _note_room(self, run: Run, size: int) -> None:
        if (assignment := self._assignments.get(run)) and assignment.worker:
            before, assignment.credit = assignment.credit, self.quota_bytes(run)
            assignment.worker.commands.credits.append(
                (assignment.read, size + assignment.credit - before)
            )

    def _cancel(self, runs: Iterable[Run]) -> None:
        for assignment in self._by_read.values():
            assert assignment.worker is not None
            assignment.worker.commands.closed.append(assignment.read)
        for run in runs:
            run.chunks.clear()
        self._flush()

    def _flush(self) -> None:
        for worker in self._tasks:
            if any(worker.commands) or worker.leases.returned:
                worker.flush()

    def _wait(self, seconds: float) -> None:
        self.lock.release()
        try:
            ready = self._pool.wait(seconds)
        finally:
            self.lock.acquire()
        for worker in ready if self.ending is None else ():
            if (notices := worker.receive()) is None:
                self._bury(worker)
            for read, start, size in notices or ():
                received = read_frame(worker.leases, start, size, self._reading.batch_size)
                if assignment := self._by_read.get(read):  # If not, an earlier pass asked for it.
                    self._take_in(assignment, received, self._tasks[worker])
        if time.monotonic() > self._next_watch:
            self._next_watch = time.monotonic() + _WATCH_SECONDS
            self._watch()
            self._rescale()

    def _take_in(self, assignment: _Assignment, received: Received, task: int) -> None:
        run, chunk = assignment.run, received.chunk
        if chunk.is_last:
            self._release(assignment)
        self.accept(run, chunk, functools.partial(_pieces, received, task, run.base), received.size)

    def _bury(self, worker: LocalWorker) -> None:
        self._pool.replace(worker)
        self._tasks.pop(worker, None)
        header, orphans = worker.header, [a for a in self._by_read.values() if a.worker is worker]
        blamed = (
            orphans[0] if orphans and header.read == LOADING else self._by_read.get(header.read)
        )
        if blamed is not None and -header.status not in PREEMPTION_SIGNALS:
            record = header.tracker.record
            blamed.run.fail(pb.Failure(crash=header.status, record=record if record >= 0 else None))
        self._hand_on(orphans)

    def _rescale(self) -> None:
        if self.ending is not None:
            return
        for worker in self._pool.rescale(self._meter.read()):
            self._tasks.pop(worker, None)
            self._hand_on([each for each in self._by_read.values() if each.worker is worker])
        if self.parallelism != (parallelism := _RUNS_PER_WORKER * len(self._pool.workers)):
            self.parallelism = parallelism
            self._plan_all()

    def _hand_on(self, orphans: list[_Assignment]) -> None:
        for assignment in orphans:
            self._release(assignment)
        for assignment in orphans:
            if assignment.run.error is None:
                self._assign(assignment)

    def _watch(self) -> None:
        """Note records that take very long, and end a worker that is stuck on an earlier pass's."""
        now = time.monotonic()
        for worker in self._pool.workers:
            read, record = seen = worker.header.read, worker.header.tracker.record
            if self._watched.get(worker, (None,))[0] != seen:
                self._watched[worker] = seen, now
            seconds, blamed = now - self._watched[worker][1], self._by_read.get(read)
            if blamed is None and read > 0 and seconds > ORPHAN_SECONDS:
                worker.kill()
            is_stalled = blamed is not None and record >= 0 and seconds >= STALL_SECONDS
            for each in self._by_read.values():
                if each.worker is worker:
                    each.run.stalled_record = (
                        blamed.run.base + record if blamed and is_stalled else None
                    )

    def _awaited(self, run: Run) -> tuple[str, bool | None]:
        worker = run in self._assignments and self._assignments[run].worker
        return self._work_of(f"data worker {worker.number}" if worker else "a data worker", run)


def _pieces(received: Received, task: int, base: int) -> list[Piece]:
    return pieces_of(received.chunk, received.values(), task, base)
