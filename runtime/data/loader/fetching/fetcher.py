"""One iteration, from the trainer's side: cutting strands into runs, ahead of their turn."""

import logging
import secrets
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from runtime.data.errors import DataError
from runtime.data.loader.fetching.pacing import Pacing
from runtime.data.loader.fetching.runs import Pieces, Run
from runtime.data.loader.fetching.strands import Strand
from runtime.data.pipeline.bundle import Bundle
from runtime.data.pipeline.order import Piece
from runtime.data.pipeline.spans import Span
from runtime.data.pools.meter import Meter
from runtime.wire.client.retry import COMPLAINT_SECONDS, FIRST_COMPLAINT_SECONDS
from runtime.wire.pb import data_pb2 as pb

log = logging.getLogger(__name__)

POLL_SECONDS = 0.2
_REVIEW_SECONDS = 0.02
_SMALLEST_CHUNK, _LARGEST_CHUNK = 32 << 10, 2 << 20


class Reading(NamedTuple):
    """What a pass tells its fetcher."""

    opening: pb.OpenIterationRequest
    is_exact: Sequence[bool]  # Whether each source's length is known.
    batch_size: int = 1  # If batches are consecutive outputs of one such source.


class Fetcher(ABC):
    """Add the first strands, and then `start` it. A subclass has the runs computed."""

    _pays_for_runs = False  # Whether each costs calls and commits, and so had better be long.

    def __init__(self, bundle: Bundle, parallelism: int, timeout: float, meter: Meter) -> None:
        self.key = secrets.randbits(64)
        self.lock = threading.RLock()  # Guards all of this, its strands and its runs.
        self.news = threading.Condition(self.lock)  # For whoever tells the dispatcher.
        self.unreported: list[Run] = []
        self.ending: pb.CloseIterationRequest | None = None  # Once it is closed.
        self.error: Exception | None = None
        self.parallelism = parallelism
        self.excused: dict[int, list[int]] = {}  # By source: records that will be dropped.
        self.waited = 0.0
        self.starved_since: float | None = None  # While the trainer waits for data.
        self._bundle, self._timeout, self._meter = bundle, timeout, meter
        self._last_progress = time.monotonic()
        self._strands: dict[Strand, None] = {}  # Those that have begun, and are not all received.
        self._unread: dict[Run, Strand] = {}
        self._most_strands = 0  # Until it starts.
        self._runs = self._splits = 0
        self._next_review = 0.0

    @abstractmethod
    def _compute(self, run: Run) -> None: ...

    @abstractmethod
    def _wait(self, seconds: float) -> None:
        """Until something may have come."""

    @abstractmethod
    def _note_room(self, run: Run, size: int) -> None:
        """The trainer has taken `size` bytes of it, or its quota has grown."""

    @abstractmethod
    def _cancel(self, runs: Iterable[Run]) -> None: ...

    @abstractmethod
    def _awaited(self, run: Run) -> tuple[str, bool | None]:
        """What a run waits for, and whether that is amiss. None if that is being logged already."""

    def strand(self, spans: Iterable[Span], pacing: Pacing, after: Strand | None = None) -> Strand:
        strand = Strand(self, iter(spans), pacing)
        with self.lock:
            if after is None or after.is_received:
                self._begin(strand)
            else:
                after.followers.append(strand)
        return strand

    def start(self) -> None:
        with self.lock:
            self._most_strands = max(len(self._strands), 1)
            self._plan_all()

    def advise(self, parallelism: int) -> None:  # noqa: B027 (only a cluster's dispatcher knows)
        """How many runs would keep this loader's share of the workers busy."""

    def _plan_all(self) -> None:
        for strand in list(self._strands):
            self._plan(strand)

    def close(self, outcome: pb.Outcome, error: DataError | None = None) -> None:
        """Returns at once. A dispatcher is told in the background."""
        with self.lock:
            self.ending = pb.CloseIterationRequest(outcome=outcome)
            if error is not None:
                message = str(error).encode(errors="backslashreplace").decode()
                self.ending.failure.CopyFrom(pb.Failure(message=message, record=error.index))
            self._cancel(self._unread)
            self.news.notify()

    def open_run(self, strand: Strand) -> Run:
        with self.lock:
            if not strand.unopened:
                self._plan_run(strand)
            return strand.unopened.popleft()

    def take_chunk(self, run: Run) -> list[Piece]:
        with self.lock:
            if not run.chunks:
                self._wait_for(run)
            pieces, size = run.chunks.popleft()
            run.held_bytes -= size
            if run.is_received and not run.chunks:
                (strand := self._unread.pop(run)).unread -= 1
                self._plan(strand)
            else:
                self._note_room(run, size)
        return pieces()

    def quota_bytes(self, run: Run) -> int:
        return self._unread[run].pacing.quota_bytes(self.parallelism, self._most_strands)

    def chunk_bytes(self, run: Run) -> int:
        return min(max(self.quota_bytes(run) // 2, _SMALLEST_CHUNK), _LARGEST_CHUNK)

    def accept(self, run: Run, chunk: pb.Chunk, pieces: Pieces, size: int) -> None:
        run.accept(chunk, pieces, size)
        self._meter.computed += chunk.seconds
        if chunk.pieces:
            self._last_progress = time.monotonic()
        if run.is_received:
            (strand := self._unread[run]).unreceived -= 1
            strand.pacing.measure(run.span.splits, run.receipt.outputs, run.bytes, run.seconds)
            self._plan(strand)
            if strand.is_received:
                del self._strands[strand]
                while strand.followers:
                    self._begin(strand.followers.pop())

    def _begin(self, strand: Strand) -> None:
        self._strands[strand] = None
        if self._most_strands:
            self._most_strands = max(self._most_strands, len(self._strands))
            self._plan(strand)

    def _plan(self, strand: Strand) -> None:
        ahead = strand.pacing.runs_ahead(self.parallelism, self._most_strands)
        while strand.unreceived < ahead and strand.unread < max(ahead, 2) and strand.unplanned():
            self._plan_run(strand)

    def _plan_run(self, strand: Strand) -> None:
        span, pacing, strands = strand.unplanned(), strand.pacing, self._most_strands
        assert span is not None
        span = span.first(pacing.run_length(span.splits, self.parallelism, strands))
        is_alone = pacing.runs_ahead(self.parallelism, strands) == 1  # Then strands take turns.
        needed = 0 if is_alone else self._splits // (pacing.interleave * strands)
        self._runs, self._splits = self._runs + 1, self._splits + span.splits
        base = self._bundle.bases[span.source]
        strand.plan(run := Run(self._runs, span, needed, base, self._bundle.blame_for_crash))
        self._unread[run] = strand
        if self.ending is None:
            self._compute(run)

    def _wait_for(self, run: Run) -> None:
        started = self.starved_since = time.monotonic()
        next_complaint = started + FIRST_COMPLAINT_SECONDS
        has_waited = False
        try:
            while not run.chunks:
                if error := run.error or self.error:
                    raise error
                if self.ending is not None:
                    raise ValueError("the loader was closed")
                now = time.monotonic()
                if now - max(started, self._last_progress) > self._timeout:
                    awaited, _ = self._awaited(run)
                    raise TimeoutError(f"gave up after {self._timeout:g} s waiting for {awaited}")
                if now >= next_complaint:
                    awaited, is_amiss = self._awaited(run)
                    # A slow pipeline is no news at first.
                    if is_amiss or (is_amiss is not None and now - started > COMPLAINT_SECONDS):
                        log.warning("waiting for %s", awaited)
                        next_complaint = now + COMPLAINT_SECONDS
                if has_waited and now > self._next_review:
                    self._next_review = now + _REVIEW_SECONDS
                    self._review_budget(run)
                self._wait(POLL_SECONDS if has_waited else 0)
                self._meter.waited += time.monotonic() - now
                has_waited = True
        finally:
            self.starved_since = None
            self.waited += time.monotonic() - started

    def _review_budget(self, awaited: Run) -> None:
        """The trainer waits. If workers wait too, for room, they should get more."""
        pacing = self._unread[awaited].pacing
        full = [
            r for r in self._unread if not r.is_received and r.held_bytes >= self.quota_bytes(r)
        ]
        load = self.parallelism, self._most_strands
        is_cramped = self._pays_for_runs and pacing.cramps_runs(*load)
        if (full or is_cramped or pacing.is_short_of_room(*load)) and pacing.budget.grow():
            self._plan_all()
            for run in full:
                self._note_room(run, 0)

    def _work_of(self, worker: str, run: Run) -> tuple[str, bool]:
        if run.trouble:
            return f"{worker}: {run.trouble}", True
        if run.stalled_record is not None:
            record = self._bundle.blame_for_crash(run.stalled_record)
            return f"{worker}, whose pipeline is stuck on {record}", True
        return f"{worker} to compute split {run.span.split}", False
