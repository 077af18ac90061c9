"""All that a loader holds open, so that it can be closed without a reference to the loader."""

import functools
import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace

from eventstore.status import Code, StatusError
from runtime.data.encoding.programs import Packed, described_only, pack
from runtime.data.errors import DataError, ReplacedError
from runtime.data.lanes.position import Lanes
from runtime.data.loader.batch_log import BatchLog
from runtime.data.loader.dispatcher_client import DispatcherClient
from runtime.data.loader.fetching.channels import Channels
from runtime.data.loader.fetching.conversation import Conversation
from runtime.data.loader.fetching.fetcher import Fetcher, Reading
from runtime.data.loader.fetching.local import LocalFetcher
from runtime.data.loader.fetching.pacing import Budget, Pacing
from runtime.data.loader.fetching.remote import RemoteFetcher
from runtime.data.loader.fetching.runs import Run
from runtime.data.loader.heartbeats import Heartbeats
from runtime.data.loader.own_dispatcher import NODE_DISPATCHER_VARIABLE, own_dispatcher
from runtime.data.loader.passes import LanePass, Pass, SplitPass
from runtime.data.loader.settings import Settings
from runtime.data.loader.states.views import AnyPosition, RankView
from runtime.data.local import starting
from runtime.data.local.pool import Pool
from runtime.data.pipeline.bundle import Bundle
from runtime.processes import own_age
from runtime.wire.addresses import parse_addresses
from runtime.wire.client.dialing import PLAINTEXT, cluster_dialer
from runtime.wire.pb import data_pb2 as pb
from runtime.wire.token import load_token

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
        self._bundle, self._description, self._settings = bundle, description, settings
        is_local = settings.dispatcher is None
        budget = Budget(settings.prefetch_bytes)
        self._split_pacing = Pacing(budget, bundle.pipelines[0].layout.interleave)
        self._lane_pacings = [Pacing(budget) for _ in bundle.pipelines]
        self._seated = ExitStack()
        self._heartbeats: Heartbeats | None = None
        self._pool: Pool | None = None
        self._packed = None if settings.fork else pack(bundle, description, same_host=is_local)
        if is_local:
            self._pool = Pool(settings.num_workers, _starter(bundle, self._packed))

    @property
    def replaced(self) -> ReplacedError | None:
        return None if self.dispatcher is None else self.dispatcher.replaced

    def join(self, rank: RankView) -> None:
        """Take that rank's seat in the job, if there is a journal to keep one."""
        self._seated.close()
        settings, self._rank, self.dispatcher = self._settings, rank, None
        address = settings.dispatcher or os.environ.get(NODE_DISPATCHER_VARIABLE)
        if not (address or settings.journal):
            return
        with ExitStack() as stack:
            if settings.journal is not None:
                address = stack.enter_context(own_dispatcher(settings.journal, self._suffix()))
            assert address is not None
            if self._pool is None:
                assert self._packed is not None
                definition, dialer = self._packed.signed(load_token()), cluster_dialer()
                program = self._packed.unsigned.program if self._packed.is_withheld else b""
                withheld = pb.GiveProgramRequest(dataset=definition.dataset, program=program)
                self._channels = stack.enter_context(closing(Channels(dialer, withheld)))
            else:
                definition = described_only(self._bundle, self._description, self._packed)
                dialer, self._heartbeats = (
                    PLAINTEXT,
                    Heartbeats(address, self._suffix(), self._pool),
                )
                stack.callback(self._heartbeats.close)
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
                parse_addresses(address), dialer, request, definition, self.batch_log
            )
            stack.callback(self.dispatcher.close, is_own=self._pool is not None)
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
        rank, settings = self._rank.current, replace(self._settings, skip=self._rank.skip)
        self.batch_log.note_skip(settings.skip.for_journal())
        self.batch_log.wants_waypoint = self.dispatcher is not None
        self._started_at = 0.0  # A later rank of ours starts up only then.
        if isinstance(position, Lanes):
            self.current = LanePass(rank, position, settings, self._lane_pacings, self._fetcher)
        else:
            if self._pool is not None and rank.length is not None:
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
            with ExitStack() as stack:
                if self._pool is not None:
                    stack.callback(self._pool.close)
                stack.enter_context(self._seated)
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
        bundle, timeout = self._bundle, self._settings.timeout
        fetcher: Fetcher
        if self._pool is None:
            assert self.dispatcher is not None
            opening = reading.opening
            fetcher = RemoteFetcher(bundle, self.dispatcher, self._channels, opening, timeout)
        else:
            fetcher = LocalFetcher(bundle, self._pool, reading, timeout)
            if self.dispatcher is not None and self._heartbeats is not None:
                fetcher.worker_names = self._heartbeats.worker_names
                Conversation(self.dispatcher, fetcher, reading.opening, self._note_task)
        fetcher.excused = bundle.by_source(self._rank.skip.records)
        return fetcher

    def _note_task(self, run: Run, placement: pb.AdvanceResponse.Placement) -> None:
        if placement.worker == run.worker:  # If not, it has moved since we asked.
            self.batch_log.name_task(run.stand_in, placement.task)
        run.placement = placement

    def _suffix(self) -> str:
        rank, replica = self._rank.rank, self._settings.replica
        seat = f"rank-{rank}.{replica}" if rank or replica else None
        return "".join(f"/{part}" for part in (self._settings.job, seat) if part)


def _starter(bundle: Bundle, packed: Packed | None) -> starting.Start:
    if packed is None:
        return functools.partial(starting.fork, bundle.pipelines)
    # Torch is slow to import and safe to fork, so the template imports it for all the workers.
    datasets = [each for pipeline in bundle.pipelines for each in pipeline.source.datasets()[:1]]
    torch_dataset = getattr(sys.modules.get("torch.utils.data"), "Dataset", ())
    uses_torch = packed.names_torch or any(isinstance(each, torch_dataset) for each in datasets)
    return functools.partial(starting.spawn, packed.unsigned.program, ["torch"] * uses_torch)
