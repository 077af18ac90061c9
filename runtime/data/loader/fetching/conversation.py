"""An iteration's conversation with the dispatcher, on a thread of its own."""

import threading
import time
from collections.abc import Callable

from eventstore.status import StatusError, ignoring_outages
from runtime.data import methods
from runtime.data.loader.dispatcher_client import DispatcherClient, Seat, is_lost
from runtime.data.loader.fetching.fetcher import POLL_SECONDS, Fetcher
from runtime.data.loader.fetching.runs import Run
from runtime.data.loader.fetching.strands import RestartError
from runtime.wire.client.peer import Peer
from runtime.wire.pb import data_pb2 as pb

_AVOID_SECONDS = 5.0  # How long an unreachable worker gets no runs.
_REVIEW_SECONDS = 2.0  # So that a trainer that has paused holds up no worker's leaving.
_MOST_RUNS = 4096  # In one request.


class Conversation:
    """Tells it which runs have come, and asks where the others are to be computed."""

    def __init__(
        self,
        dispatcher: DispatcherClient,
        fetcher: Fetcher,
        opening: pb.OpenIterationRequest,
        place: Callable[[Run, pb.AdvanceResponse.Placement], None],
    ) -> None:
        self.unreachable: dict[str, float] = {}  # When each worker last was.
        self._dispatcher, self._fetcher, self._place = dispatcher, fetcher, place
        self._opening = opening
        opening.number, opening.key = next(dispatcher.iteration_numbers), fetcher.key
        thread = threading.Thread(
            target=self._run, args=[dispatcher.last_fetcher], name="perdure-fetch", daemon=True
        )
        thread.start()
        dispatcher.last_fetcher = thread
        dispatcher.starved_since = lambda: fetcher.starved_since

    def _run(self, previous: threading.Thread | None) -> None:
        if previous is not None:
            previous.join()
        try:
            while self._goes_on():
                with ignoring_outages():
                    self._iterate(self._dispatcher.seat())
        except Exception as error:
            self._fetcher.error = error

    def _goes_on(self) -> bool:
        """A loader's own workers do not wait for it, so a pass may end before it has been told."""
        with self._fetcher.lock:
            untold = (r.placement is None and r.bytes for r in self._fetcher.unreported)
            return self._fetcher.ending is None or (any(untold) and not self._dispatcher.is_closed)

    def _iterate(self, seat: Seat) -> None:
        fetcher = self._fetcher
        self._opening.reader, iteration = seat.reader, 0
        try:
            while self._goes_on():
                with ignoring_outages():
                    if not iteration:
                        iteration = seat.peer.call(methods.OPEN_ITERATION, self._opening).iteration
                    self._advance(seat.peer, iteration)
        except StatusError as error:
            if not is_lost(error):
                raise
            self._dispatcher.lost(seat)
            raise RestartError from None
        ending = fetcher.ending
        assert ending is not None
        ending.iteration = iteration
        ending.received.extend(run.receipt for run in fetcher.unreported if run.is_received)
        # If this fails, the reader's next iteration, or its end, closes this one.
        seat.peer.call(methods.CLOSE_ITERATION, ending)

    def _advance(self, peer: Peer, iteration: int) -> None:
        fetcher, now = self._fetcher, time.monotonic()
        with fetcher.lock:
            avoided = [w for w, at in self.unreachable.items() if now - at < _AVOID_SECONDS]
            runs = fetcher.unreported[:_MOST_RUNS]
            received = {run: None for run in runs if run.is_received and run.placement}
            request = pb.AdvanceRequest(
                iteration=iteration,
                received=[run.receipt for run in received],
                unreachable_workers=avoided,
            )
            wanted = {run.number: run for run in runs if run not in received}
        for number, run in wanted.items():
            request.wanted.add(run=number, span=pb.Span(**run.span._asdict()), worker=run.worker)
        reply = peer.call(methods.ADVANCE, request)
        with fetcher.lock:
            fetcher.unreported[:] = [run for run in fetcher.unreported if run not in received]
            fetcher.advise(reply.parallelism)
            for placement in reply.placements:
                self._place(wanted[placement.run], placement)
            asked = time.monotonic()
            while not self._has_news(asked, has_workers=len(reply.placements) == len(wanted)):
                fetcher.news.wait(POLL_SECONDS)

    def _has_news(self, asked: float, has_workers: bool) -> bool:
        fetcher = self._fetcher
        unplaced = [run for run in fetcher.unreported if run.placement is None]
        # A run that has its worker already can wait to be told with others.
        if fetcher.ending is not None or (has_workers and unplaced and not unplaced[0].worker):
            return True
        now = time.monotonic()
        is_starved = now - (fetcher.starved_since or now) >= POLL_SECONDS
        is_amiss = unplaced or is_starved or any(run.trouble for run in fetcher.unreported)
        if is_amiss:
            return now - asked >= POLL_SECONDS
        return bool(fetcher.unreported) and now - asked >= _REVIEW_SECONDS
