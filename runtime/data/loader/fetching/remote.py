"""Fetching from a cluster's data workers.

The dispatcher places each run, and a thread receives it from whichever worker has it, picking up
at the cursor after any break.
"""

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from eventstore.status import Code, StatusError
from runtime.data.encoding.frames import parse_frame
from runtime.data.encoding.programs import NEEDS_PROGRAM
from runtime.data.errors import DataError
from runtime.data.loader.dispatcher_client import DispatcherClient
from runtime.data.loader.fetching.channels import Channels
from runtime.data.loader.fetching.conversation import Conversation
from runtime.data.loader.fetching.fetcher import Fetcher
from runtime.data.loader.fetching.runs import Run
from runtime.data.pipeline.bundle import Bundle
from runtime.data.pools.meter import Meter
from runtime.wire.client.links import Stream
from runtime.wire.client.retry import Backoff, explain, is_answer
from runtime.wire.pb import data_pb2 as pb

UNREACHABLE_SECONDS = 1.0
# What a decoded element costs beyond its data, for the count of prefetched bytes.
_ELEMENT_OVERHEAD_BYTES = 300


@dataclass
class _Transfer:
    run: Run
    wake: threading.Condition
    stream: Stream | None = None
    failing_since: float = 0.0

    def interrupt(self) -> None:
        if self.stream is not None:
            self.stream.cancel()
        self.wake.notify()


class RemoteFetcher(Fetcher):
    _pays_for_runs = True

    def __init__(
        self,
        bundle: Bundle,
        dispatcher: DispatcherClient,
        channels: Channels,
        opening: pb.OpenIterationRequest,
        timeout: float,
        meter: Meter,
    ) -> None:
        super().__init__(bundle, dispatcher.parallelism, timeout, meter)
        self.check_pool: Callable[[], None] | None = None  # Raises if waiting is of no use.
        self._dispatcher, self._channels, self._opening = dispatcher, channels, opening
        self._arrived = threading.Condition(self.lock)
        self._transfers: dict[Run, _Transfer] = {}

    def start(self) -> None:
        with self.lock:
            super().start()
            self._conversation = Conversation(self._dispatcher, self, self._opening, self._place)

    def advise(self, parallelism: int) -> None:
        if parallelism != self.parallelism:
            self.parallelism = self._dispatcher.parallelism = parallelism
            self._plan_all()

    def _compute(self, run: Run) -> None:
        self.unreported.append(run)
        self.news.notify()

    def _wait(self, seconds: float) -> None:
        if self.check_pool is not None:
            self.check_pool()
        self._arrived.wait(seconds)

    def _note_room(self, run: Run, size: int) -> None:
        if transfer := self._transfers.get(run):
            transfer.wake.notify()

    def _cancel(self, runs: Iterable[Run]) -> None:
        for transfer in self._transfers.values():
            transfer.interrupt()
        self._arrived.notify()

    def _awaited(self, run: Run) -> tuple[str, bool | None]:
        peer = self._dispatcher.peer
        if peer.trouble:
            return f"{peer.description}: {peer.trouble}", None
        if run.placement is None and self.check_pool is not None:
            return "its pool to start a data worker", None
        if run.placement is None:
            advice = f"Start one with `perdure data-worker --dispatcher {peer.addresses}`."
            return f"a data worker: {peer.description} has none. {advice}", True
        return self._work_of(f"the data worker at {run.placement.address}", run)

    def _place(self, run: Run, placement: pb.AdvanceResponse.Placement) -> None:
        if run.placement is None:
            transfer = self._transfers[run] = _Transfer(run, threading.Condition(self.lock))
            threading.Thread(
                target=self._transfer, args=[transfer], name="perdure-transfer", daemon=True
            ).start()
        elif placement != run.placement and run in self._transfers:
            run.trouble = None
            self._transfers[run].interrupt()
        run.placement = placement

    # Each transfer's own thread

    def _is_over(self, run: Run) -> bool:
        return run.is_received or run.error is not None or self.ending is not None

    def _transfer(self, transfer: _Transfer) -> None:
        run, backoff = transfer.run, Backoff()
        try:
            while not self._is_over(run):
                left = run.left
                self._read(transfer)
                if run.left != left:
                    backoff = Backoff()
                with self.lock:
                    transfer.wake.wait_for(lambda: self._is_over(run), backoff.next_pause())
        except Exception as error:
            run.error = error
        with self.lock:
            if not run.is_received:
                transfer.interrupt()
                self._arrived.notify()
            del self._transfers[run]

    def _read(self, transfer: _Transfer) -> None:
        run, began = transfer.run, time.monotonic()
        with self.lock:
            if self.ending is not None:
                return
            placement = run.placement
            assert placement is not None
            request = pb.ReadRequest(
                task=placement.task,
                key=self.key,
                span=pb.Span(**run.left._asdict()),
                needed=run.needed,
                chunk_bytes=self.chunk_bytes(run),
                excused=self.excused.get(run.span.source),
            )
            frames = transfer.stream = self._channels.read(placement.address, request)
        try:
            try:
                for frame in frames:
                    self._receive(transfer, frame, placement.task)
            except StatusError as error:
                if NEEDS_PROGRAM not in error.payloads:
                    raise
                self._channels.give_program(placement.address, began)
        except StatusError as error:
            if not run.is_received:
                self._note_trouble(transfer, error, placement)

    def _receive(self, transfer: _Transfer, frame: bytes, task: int) -> None:
        run = transfer.run
        chunk, pieces = parse_frame(frame, task, run.base)
        with self.lock:
            size = len(frame) + _ELEMENT_OVERHEAD_BYTES * len(chunk.digests)
            self.accept(run, chunk, lambda: pieces, size)
            if self.starved_since is not None:
                self._arrived.notify()
            while not (
                chunk.is_last or self._is_over(run) or run.held_bytes < self.quota_bytes(run)
            ):
                transfer.wake.wait()

    def _note_trouble(
        self, transfer: _Transfer, error: StatusError, placement: pb.AdvanceResponse.Placement
    ) -> None:
        if is_answer(error) and error.code not in (Code.ABORTED, Code.UNKNOWN):
            raise DataError(f"the data worker at {placement.address} refused a read: {error}")
        run, now = transfer.run, time.monotonic()
        run.failures.judge_error(error)
        with self.lock:
            run.stalled_record = None
            if placement != run.placement:
                return
            if run.trouble is None:
                transfer.failing_since = now
            run.trouble = explain(error)
            if now - transfer.failing_since > UNREACHABLE_SECONDS:
                self._conversation.unreachable[placement.worker] = now
