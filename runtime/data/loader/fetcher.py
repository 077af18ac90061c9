"""One iteration, from the trainer's side: fetching a plan's splits ahead of their turn.

The plan is cut into runs. One thread has the dispatcher place them, each run has a thread that
receives it, and the trainer's thread takes their pieces in order.
"""

import itertools
import logging
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from eventstore.status import StatusError, ignoring_outages
from runtime.data import methods
from runtime.data.errors import DataError
from runtime.data.loader.dispatcher_client import DispatcherClient, Seat, is_lost
from runtime.data.loader.pacing import Pacing
from runtime.data.loader.transfer import Channels, Shared, Transfer
from runtime.data.pipeline.order import Piece
from runtime.data.pipeline.spans import Span
from runtime.wire.client.peer import Peer
from runtime.wire.client.retry import COMPLAINT_SECONDS, FIRST_COMPLAINT_SECONDS
from runtime.wire.pb import data_pb2 as pb

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2  # Between questions to the dispatcher, while something is amiss.
_AVOID_SECONDS = 5.0  # How long an unreachable worker gets no runs.


class IterationLostError(Exception):
    """The dispatcher no longer has this iteration. The reader can open another."""


class Fetcher:
    def __init__(
        self,
        dispatcher: DispatcherClient,
        channels: Channels,
        plan: Sequence[Span],
        later: Iterator[Span],
        pacing: Pacing,
        locate: Callable[[int], str],
        timeout: float,
    ) -> None:
        self.waited = 0.0
        self._dispatcher = dispatcher
        self._pacing = pacing
        self._timeout = timeout
        self._shared = Shared(secrets.randbits(64), channels, locate)
        self._shared.quota_bytes = pacing.quota_bytes
        self._changed = self._shared.changed
        self._spans = itertools.chain(plan, later)
        self._unplanned: Span | None = None
        self._numbers = itertools.count(1)
        self._unread: set[Transfer] = set()  # Planned, and not yet taken to its end.
        self._unopened: deque[Transfer] = deque()
        self._unreported: list[Transfer] = []
        self._opening: Iterator[Iterator[Piece]] = iter(())
        self._error: Exception | None = None
        self._ending = pb.CloseIterationRequest()
        opening = pb.OpenIterationRequest(
            number=next(dispatcher.iteration_numbers),
            key=self._shared.key,
            plan=[pb.Span(**span._asdict()) for span in plan],
        )
        arguments = opening, dispatcher.last_fetcher
        thread = threading.Thread(
            target=self._run, args=arguments, name="perdure-fetch", daemon=True
        )
        thread.start()
        dispatcher.last_fetcher = thread

    # The trainer's thread

    def open_split(self, split: Span) -> Iterator[Piece]:
        """The pieces of the plan's next split."""
        while (pieces := next(self._opening, None)) is None:
            with self._changed:
                if not self._unopened:
                    self._plan_run()
                    self._changed.notify_all()
                transfer = self._unopened.popleft()
            # A run's splits come down one stream, and are read one after the other.
            self._opening = itertools.repeat(self._pieces(transfer), transfer.span.splits)
        return pieces

    def close(self, outcome: pb.Outcome, error: DataError | None = None) -> None:
        """Returns at once. The dispatcher is told in the background."""
        with self._changed:
            self._ending.outcome = outcome
            if error is not None:
                message = str(error).encode(errors="backslashreplace").decode()
                self._ending.failure.CopyFrom(pb.Failure(message=message, record=error.index))
            self._shared.is_closed = True
            for transfer in self._unread:
                transfer.interrupt()
            self._changed.notify_all()

    def _pieces(self, transfer: Transfer) -> Iterator[Piece]:
        while True:
            with self._changed:
                if not transfer.has_chunk:
                    self._wait_for(transfer)
                pieces = transfer.pop_chunk()
                if transfer.is_received and not transfer.has_chunk:
                    self._unread.remove(transfer)
                    self._changed.notify_all()
            yield from pieces

    def _wait_for(self, transfer: Transfer) -> None:
        started = self._dispatcher.starved_since = time.monotonic()
        next_complaint = started + FIRST_COMPLAINT_SECONDS
        try:
            while not transfer.has_chunk:
                if error := transfer.error or self._error:
                    raise error
                if self._shared.is_closed:
                    raise ValueError("the loader was closed")
                now = time.monotonic()
                if now - max(started, self._shared.last_progress) > self._timeout:
                    awaited = self._awaited(transfer)
                    raise TimeoutError(f"gave up after {self._timeout:g} s waiting for {awaited}")
                # The peer speaks for the dispatcher, and a slow pipeline is no news at first.
                is_amiss = transfer.trouble is not None or transfer.placement is None
                is_stalled = transfer.stalled_record is not None
                is_news = is_amiss or is_stalled or now - started > COMPLAINT_SECONDS
                if now >= next_complaint and is_news and not self._dispatcher.peer.trouble:
                    log.warning("waiting for %s", self._awaited(transfer))
                    next_complaint = now + COMPLAINT_SECONDS
                self._changed.wait(_POLL_SECONDS)
        finally:
            self._dispatcher.starved_since = None
            self.waited += time.monotonic() - started

    def _awaited(self, transfer: Transfer) -> str:
        peer, placement = self._dispatcher.peer, transfer.placement
        if peer.trouble:
            return f"{peer.description}: {peer.trouble}"
        if placement is None:
            return (
                f"a data worker: {peer.description} has none. "
                f"Start one with `perdure data-worker --dispatcher {peer.addresses}`."
            )
        if transfer.trouble:
            return f"the data worker at {placement.address}: {transfer.trouble}"
        if transfer.stalled_record is not None:
            record = self._shared.locate(transfer.stalled_record)
            return f"the data worker at {placement.address}, whose pipeline is stuck on {record}"
        return f"the data worker at {placement.address} to compute split {transfer.span.split}"

    # The thread that talks to the dispatcher

    def _run(self, opening: pb.OpenIterationRequest, previous: threading.Thread | None) -> None:
        if previous is not None:
            previous.join()
        try:
            while not self._shared.is_closed:
                with ignoring_outages():
                    self._iterate(self._dispatcher.seat(), opening)
        except Exception as error:
            with self._changed:
                self._error = error
                self._changed.notify_all()

    def _iterate(self, seat: Seat, opening: pb.OpenIterationRequest) -> None:
        opening.reader, iteration = seat.reader, 0
        try:
            while not self._shared.is_closed:
                with ignoring_outages():
                    if not iteration:
                        iteration = seat.peer.call(methods.OPEN_ITERATION, opening).iteration
                    self._advance(seat.peer, iteration)
        except StatusError as error:
            if not is_lost(error):
                raise
            self._dispatcher.lost(seat)
            raise IterationLostError from None
        self._ending.iteration = iteration
        self._ending.received.extend(t.receipt for t in self._unreported if t.is_received)
        # If this fails, the reader's next iteration, or its end, closes this one.
        seat.peer.call(methods.CLOSE_ITERATION, self._ending)

    def _advance(self, peer: Peer, iteration: int) -> None:
        with self._changed:
            while len(self._unread) < self._pacing.open_runs and self._plan_run():
                pass
            now = time.monotonic()
            avoided = [w for w, at in self._shared.unreachable.items() if now - at < _AVOID_SECONDS]
            received = [transfer for transfer in self._unreported if transfer.is_received]
            request = pb.AdvanceRequest(
                iteration=iteration,
                received=[transfer.receipt for transfer in received],
                unreachable_workers=avoided,
            )
            wanted = {t.number: t for t in self._unreported if not t.is_received}
        for number, transfer in wanted.items():
            request.wanted.add(run=number, span=pb.Span(**transfer.span._asdict()))
        reply = peer.call(methods.ADVANCE, request)
        with self._changed:
            for transfer in received:
                self._unreported.remove(transfer)
                splits, elements = transfer.span.splits, transfer.receipt.outputs
                self._pacing.measure(splits, elements, transfer.bytes, transfer.seconds)
            self._pacing.parallelism = reply.parallelism
            self._shared.quota_bytes = self._pacing.quota_bytes
            for placement in reply.placements:
                wanted[placement.run].place(placement)
            self._changed.notify_all()
            asked = time.monotonic()
            while not self._has_news(asked, has_workers=len(reply.placements) == len(wanted)):
                self._changed.wait(_POLL_SECONDS)

    def _has_news(self, asked: float, has_workers: bool) -> bool:
        if self._shared.is_closed:
            return True
        unplaced = any(transfer.placement is None for transfer in self._unreported)
        has_room = len(self._unread) < self._pacing.open_runs and self._next_span() is not None
        if has_workers and (unplaced or has_room):
            return True
        now = time.monotonic()
        is_starved = now - (self._dispatcher.starved_since or now) >= _POLL_SECONDS
        is_amiss = unplaced or is_starved or any(t.trouble for t in self._unreported)
        return is_amiss and now - asked >= _POLL_SECONDS

    def _next_span(self) -> Span | None:
        if self._unplanned is None or self._unplanned.is_empty:
            self._unplanned = next(self._spans, None)
        return self._unplanned

    def _plan_run(self) -> bool:
        span = self._next_span()
        if span is None:
            return False
        length, number = self._pacing.run_length(span.splits), next(self._numbers)
        needed = (number - 1) // self._pacing.interleave
        transfer = Transfer(number, span.first(length), needed, self._shared)
        self._unplanned = span.after(length)
        self._unread.add(transfer)
        self._unopened.append(transfer)
        self._unreported.append(transfer)
        return True
