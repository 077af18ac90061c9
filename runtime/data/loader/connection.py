"""All that a loader holds open, so that it can be closed without a reference to the loader."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from eventstore.status import Code, StatusError
from runtime.data.errors import DataError, ReplacedError
from runtime.data.lanes.position import Lanes
from runtime.data.loader.batch_log import BatchLog
from runtime.data.loader.dispatcher_client import DispatcherClient
from runtime.data.loader.fetching.fetcher import Fetcher, Reading
from runtime.data.loader.fetching.pacing import Budget, Pacing
from runtime.data.loader.passes import LanePass, Pass, SplitPass
from runtime.data.loader.settings import Settings
from runtime.data.loader.states.views import AnyPosition, RankView
from runtime.data.loader.workers import start_workers
from runtime.data.pipeline.bundle import Bundle
from runtime.processes import own_age
from runtime.wire.addresses import parse_addresses
from runtime.wire.pb import data_pb2 as pb

_FIRST_TRY_SECONDS = 0.5
_processes_with_loaders: set[int] = set()


def _start_of_start_up() -> float:
    """All that a process did before its first loader was start-up. For a later one it was not."""
    is_first = os.getpid() not in _processes_with_loaders
    _processes_with_loaders.add(os.getpid())
    return time.time() - (own_age() if is_first else 0)


class Connection:
    """Its workers start at once. A dispatcher has to wait until the loader's rank is known."""

    def __init__(self, bundle: Bundle, description: str, settings: Settings) -> None:
        self._started_at = _start_of_start_up()
        self.batch_log = BatchLog()
        self.current: Pass | None = None
        self.dispatcher: DispatcherClient | None = None
        self.owner = os.getpid()
        self._bundle, self._settings = bundle, settings
        budget = Budget(settings.prefetch_bytes)
        self._split_pacing = Pacing(budget, bundle.pipelines[0].layout.interleave)
        self._lane_pacings = [Pacing(budget) for _ in bundle.pipelines]
        self._seated = ExitStack()
        self._workers = start_workers(bundle, description, settings)

    @property
    def replaced(self) -> ReplacedError | None:
        return None if self.dispatcher is None else self.dispatcher.replaced

    def join(self, rank: RankView) -> None:
        """Take that rank's seat in the job, if there is a journal to keep one."""
        self._seated.close()
        settings, self._rank, self.dispatcher = self._settings, rank, None
        with ExitStack() as stack:
            if (contact := self._workers.connect(stack, self._suffix())) is None:
                return
            address, dialer, definition, meter = contact
            info = pb.ReaderInfo(
                job=settings.job,
                rank=rank.rank,
                replica=settings.replica,
                dataset=definition.dataset,
                started_at=round(1e6 * (self._started_at or time.time())),
                run=os.environ.get("TORCHELASTIC_RUN_ID"),
            )
            request = pb.OpenReaderRequest(
                info=info, world_size=rank.world_size, fingerprint=json.dumps(rank.fingerprint)
            )
            self.dispatcher = DispatcherClient(
                parse_addresses(address), dialer, request, definition, self.batch_log, meter
            )
            stack.callback(self.dispatcher.close, is_own=settings.dispatcher is None)
            # Fence off a predecessor now if we can. If not, the first read does the waiting.
            with suppress(TimeoutError), self.patiently():
                self.dispatcher.seat(_FIRST_TRY_SECONDS)
            self._seated = stack.pop_all()

    def committed(self) -> list[pb.Commits]:
        if self.dispatcher is None:
            return []
        if self.dispatcher.first_reply is None:
            with self.patiently():
                self.dispatcher.seat(self._settings.timeout)
        assert self.dispatcher.first_reply is not None
        return list(self.dispatcher.first_reply.commits)

    def begin_pass(self, position: AnyPosition) -> Pass:
        if self._workers.has_moved:
            self.join(self._rank)
        rank, settings = self._rank.current, replace(self._settings, skip=self._rank.skip)
        self.batch_log.note_skip(settings.skip.for_journal())
        self.batch_log.wants_waypoint = self.dispatcher is not None
        self._started_at = 0.0  # A later rank of ours starts up only then.
        if isinstance(position, Lanes):
            self.current = LanePass(rank, position, settings, self._lane_pacings, self._fetcher)
        else:
            if settings.has_own_workers and rank.length is not None:
                size = settings.size_for(rank.world_size)
                self._split_pacing.align(size, rank.layout.split_length)
            self.current = SplitPass(rank, position, settings, self._split_pacing, self._fetcher)
        return self.current

    def end_pass(self, outcome: pb.Outcome, error: DataError | None = None) -> None:
        ended, self.current = self.current, None
        if ended is not None and os.getpid() == self.owner:
            ended.fetcher.close(outcome, error)

    def close(self) -> None:
        if os.getpid() == self.owner:  # A forked child must leave its parent's workers alone.
            with self._workers.resources, self._seated:
                self.end_pass(pb.OUTCOME_STOPPED)

    @contextmanager
    def patiently(self) -> Iterator[None]:
        try:
            yield
        except StatusError as error:
            if error.code is not Code.UNAVAILABLE:
                raise
            raise TimeoutError(error.message) from None

    def _fetcher(self, reading: Reading) -> Fetcher:
        fetcher = self._workers.fetcher(reading, self.dispatcher)
        fetcher.excused = self._bundle.by_source(self._rank.skip.records)
        return fetcher

    def _suffix(self) -> str:
        rank, replica = self._rank.rank, self._settings.replica
        seat = f"rank-{rank}.{replica}" if rank or replica else None
        return "".join(f"/{part}" for part in (self._settings.job, seat) if part)
