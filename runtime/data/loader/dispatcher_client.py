"""A loader's client of the dispatcher. It registers as a reader, and again if that is lost."""

import itertools
import logging
import secrets
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from eventstore.status import HISTORY_DIFFERS, Code, StatusError
from runtime.data import methods
from runtime.data.errors import ReplacedError, StateError
from runtime.data.loader.batch_log import BatchLog
from runtime.data.pools.meter import Meter
from runtime.wire.addresses import Address
from runtime.wire.client.dialing import Dialer
from runtime.wire.client.peer import Peer
from runtime.wire.pb import data_pb2 as pb

log = logging.getLogger(__name__)

# Background calls give up this often, to see whether they are still wanted.
PATIENCE_SECONDS = 5.0
_REPORT_SECONDS = 1.0
_FAREWELL_SECONDS = 0.5
# A kill takes the last report with it. So that this is a small part of even a short life, a young
# loader reports more often, as far as the dispatcher can bear that from every rank.
_REPORTS_IN_A_LIFE = 20
_SHORTEST_REPORT_SECONDS = 0.1
_MOST_REPORTS_A_SECOND = 100


def is_lost(error: StatusError) -> bool:
    """Whether the dispatcher no longer knows the reader or the iteration that a call named."""
    return error.code is Code.NOT_FOUND or HISTORY_DIFFERS in error.payloads


def _has_content(report: pb.ReportRequest) -> bool:
    return bool(report.logs or report.marks or report.changes or report.HasField("skip"))


class Seat(NamedTuple):
    """Ids mean something only in one history, so they travel with the peer that checks it."""

    peer: Peer
    reader: int


class DispatcherClient:
    def __init__(
        self,
        dispatcher: Sequence[Address],
        dialer: Dialer,
        request: pb.OpenReaderRequest,
        definition: pb.DatasetDef,
        batch_log: BatchLog,
        meter: Meter | None = None,
    ) -> None:
        self.peer = Peer("dispatcher", dispatcher, max_outage=PATIENCE_SECONDS, dialer=dialer)
        self.starved_since: Callable[[], float | None] = lambda: None  # While the trainer waits.
        self.parallelism = 2  # How many runs keep our share of the workers busy, as last heard.
        self.iteration_numbers = itertools.count(1)
        self.first_reply: pb.OpenReaderResponse | None = None
        self.is_closed = False
        self.replaced: ReplacedError | None = None
        self._request = request
        self._request.info.key, self._request.info.host = secrets.randbits(64), socket.gethostname()
        self._definition = definition
        self._seat: Seat | None = None
        self._seating = threading.Lock()
        self.batch_log, self._meter = batch_log, meter
        self._report_seconds = _REPORT_SECONDS
        self._unsent = pb.ReportRequest(sequence=1)
        self._reporting = threading.Lock()
        # It must tell the dispatcher how its iteration ended, before anything else ends that.
        self.last_fetcher: threading.Thread | None = None
        self._closing = threading.Event()
        self._reporter = threading.Thread(
            target=self._keep_seat, name="perdure-report", daemon=True
        )
        self._reporter.start()

    def as_reader(self, call: Callable[[Seat], None], timeout: float = PATIENCE_SECONDS) -> None:
        """Make a call that names our reader, taking the seat first or again as needed."""
        while True:
            seat = self.seat(timeout)
            try:
                return call(seat)
            except StatusError as error:
                if not is_lost(error):
                    raise
                self.lost(seat)

    def lost(self, seat: Seat) -> None:
        with self._seating:
            if self._seat is seat:
                self._seat = None

    def commit(self, state: str, timeout: float) -> None:
        def send(seat: Seat) -> None:
            request = pb.CommitRequest(reader=seat.reader, state=state)
            seat.peer.call(methods.COMMIT, request, max_outage=timeout)

        self.as_reader(send, timeout)

    def close(self, *, is_own: bool) -> None:
        """Say goodbye if that is quick. If not, the dispatcher collects the reader by itself."""
        self._closing.set()
        goodbye = threading.Thread(target=self._say_goodbye, name="perdure-close", daemon=True)
        goodbye.start()
        goodbye.join(PATIENCE_SECONDS if is_own else _FAREWELL_SECONDS)  # Our own ends with us.
        self.is_closed = True
        self.peer.close()

    def seat(self, timeout: float = PATIENCE_SECONDS) -> Seat:
        with self._seating:
            while self._seat is None:
                if self.replaced is not None:
                    raise self.replaced
                try:
                    self._seat = self._open(timeout)
                except StatusError as error:
                    self._handle_refusal(error)
            return self._seat

    def _open(self, timeout: float) -> Seat:
        reply = self.peer.call(methods.OPEN_READER, self._request, max_outage=timeout)
        if reply.needs_definition:
            request = pb.OpenReaderRequest(definition=self._definition)
            request.MergeFrom(self._request)
            reply = self.peer.call(methods.OPEN_READER, request, max_outage=timeout)
        self._request.info.since = reply.since
        self._report_seconds = min(_REPORT_SECONDS, reply.report_seconds)
        self.first_reply = self.first_reply or reply
        return Seat(self.peer, reply.reader)

    def _handle_refusal(self, error: StatusError) -> None:
        if error.code is Code.ABORTED:
            self.replaced = ReplacedError(error.message)
        elif error.code is Code.ALREADY_EXISTS:
            raise StateError(error.message) from None
        elif HISTORY_DIFFERS in error.payloads:
            log.warning("%s. Going on from this loader's own position.", error.message)
            self.peer = self.peer.afresh()
        else:
            raise error

    def _keep_seat(self) -> None:
        born = time.monotonic()
        shortest = max(_SHORTEST_REPORT_SECONDS, self._request.world_size / _MOST_REPORTS_A_SECOND)
        while True:
            pause = max(shortest, (time.monotonic() - born) / _REPORTS_IN_A_LIFE)
            if self._closing.wait(min(pause, self._report_seconds)) or self.replaced is not None:
                return
            # The trainer's own next call meets the same errors, and can raise them.
            with suppress(StatusError, ReplacedError, StateError):
                if self.first_reply is not None:
                    self.as_reader(self._report)

    def _report(self, seat: Seat) -> None:
        with self._reporting:
            report = self._unsent
            # One that may have arrived has to be sent again as it was.
            if not _has_content(report):
                self.batch_log.drain_into(report)
            report.reader = seat.reader
            since = self.starved_since()
            report.starved_seconds = 0 if since is None else time.monotonic() - since
            if self._meter is not None:
                _, report.use.seconds, report.use.waited, report.use.computed = self._meter.read()
            seat.peer.call(methods.REPORT, report)
            self._unsent = pb.ReportRequest(sequence=report.sequence + 1)

    def _say_goodbye(self) -> None:
        if self.last_fetcher is not None:
            self.last_fetcher.join()
        with suppress(StatusError):
            if (seat := self._seat) is not None:
                if _has_content(self._unsent):
                    self._report(seat)
                self._report(seat)
                seat.peer.call(methods.CLOSE_READER, pb.CloseReaderRequest(reader=seat.reader))
