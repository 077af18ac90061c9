"""All that a loader holds open, so that it can be closed without a reference to the loader."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from eventstore.status import Code, StatusError
from runtime.data.encoding.programs import pack
from runtime.data.errors import DataError
from runtime.data.lanes.position import Lanes
from runtime.data.loader.batch_log import BatchLog
from runtime.data.loader.dispatcher_client import DispatcherClient
from runtime.data.loader.fetching.channels import Channels
from runtime.data.loader.fetching.fetcher import Fetcher
from runtime.data.loader.fetching.pacing import Pacing
from runtime.data.loader.fetching.remote import RemoteFetcher
from runtime.data.loader.local import LocalService
from runtime.data.loader.passes import LanePass, Pass, SplitPass
from runtime.data.loader.settings import Settings
from runtime.data.loader.states.views import AnyPosition, RankView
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
    def __init__(
        self, bundle: Bundle, description: str, rank: RankView, settings: Settings
    ) -> None:
        started_at = _start_of_start_up()
        self.batch_log = BatchLog()
        self.current: Pass | None = None
        self._bundle, self._rank, self._settings = bundle, rank, settings
        self._split_pacing = Pacing(settings.prefetch_bytes, bundle.pipelines[0].layout.interleave)
        self._lane_pacings = [Pacing(settings.prefetch_bytes) for _ in bundle.pipelines]
        self._owner = os.getpid()
        # First, so that a pipeline which cannot be sent fails before anything has started.
        packed = pack(bundle, description, same_host=settings.dispatcher is None)
        with ExitStack() as stack:
            if settings.dispatcher is None:
                local = LocalService(settings.num_workers, settings.journal, self._stream_suffix())
                stack.callback(local.close)
                address, token, dialer = local.address, local.token, PLAINTEXT
            else:
                address, token, dialer = settings.dispatcher, load_token(), cluster_dialer()
            definition = packed.signed(token)
            info = pb.ReaderInfo(
                job=settings.job,
                rank=rank.rank,
                replica=settings.replica,
                dataset=definition.dataset,
                started_at=round(1e6 * started_at),
            )
            request = pb.OpenReaderRequest(
                info=info, world_size=rank.world_size, fingerprint=json.dumps(rank.fingerprint)
            )
            self.dispatcher = DispatcherClient(
                parse_addresses(address), dialer, request, definition, self.batch_log
            )
            stack.callback(self.dispatcher.close)
            program = packed.unsigned.program if packed.is_withheld else b""
            withheld = pb.GiveProgramRequest(dataset=definition.dataset, program=program)
            self._channels = Channels(dialer, withheld)
            stack.callback(self._channels.close)
            stack.callback(self.end_pass, pb.OUTCOME_STOPPED)
            # Fence off a predecessor now if we can. If not, the first read does the waiting.
            with suppress(TimeoutError), self.patiently():
                self.dispatcher.seat(_FIRST_TRY_SECONDS)
            self._resources = stack.pop_all()

    def committed(self) -> list[pb.Commits]:
        if self.dispatcher.first_reply is None:
            with self.patiently():
                self.dispatcher.seat(self._settings.timeout)
        assert self.dispatcher.first_reply is not None
        return list(self.dispatcher.first_reply.commits)

    def begin_pass(self, position: AnyPosition) -> Pass:
        rank, settings = self._rank.current, replace(self._settings, skip=self._rank.skip)
        self.batch_log.note_skip(settings.skip.for_journal())
        self.batch_log.wants_waypoint = True
        if isinstance(position, Lanes):
            self.current = LanePass(rank, position, settings, self._lane_pacings, self._fetcher)
        else:
            self.current = SplitPass(rank, position, settings, self._split_pacing, self._fetcher)
        return self.current

    def _fetcher(self, opening: pb.OpenIterationRequest) -> Fetcher:
        timeout = self._settings.timeout
        fetcher = RemoteFetcher(self._bundle, self.dispatcher, self._channels, opening, timeout)
        fetcher.excused = self._bundle.by_source(self._rank.skip.records)
        return fetcher

    def end_pass(self, outcome: pb.Outcome, error: DataError | None = None) -> None:
        ended, self.current = self.current, None
        if ended is not None:
            ended.fetcher.close(outcome, error)

    def close(self) -> None:
        if os.getpid() == self._owner:  # A forked child must leave its parent's servers alone.
            self._resources.close()

    @contextmanager
    def patiently(self) -> Iterator[None]:
        try:
            yield
        except StatusError as error:
            if error.code is not Code.UNAVAILABLE:
                raise
            raise TimeoutError(error.message) from None

    def _stream_suffix(self) -> str:
        rank, replica = self._rank.rank, self._settings.replica
        seat = f"rank-{rank}.{replica}" if rank or replica else None
        return "".join(f"/{part}" for part in (self._settings.job, seat) if part)
