"""A loader's seat at the dispatcher: taking it, keeping it, and taking it again if it is lost."""

import itertools
import logging
import secrets
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from eventstore.status import HISTORY_DIFFERS, Code, StatusError
from runtime.data import methods
from runtime.data.errors import ReplacedError, StateError
from runtime.data.loader.batch_log import BatchLog
from runtime.wire.addresses import Address
from runtime.wire.pb import data_pb2 as pb
from runtime.wire.peer import Peer

log = logging.getLogger(__name__)

T = TypeVar("T")

# Background calls give up this often, to see whether they are still wanted.
PATIENCE_SECONDS = 5.0
_REPORT_SECONDS = 1.0
_FAREWELL_SECONDS = 0.5


def is_lost(error: StatusError) -> bool:
    """Whether the dispatcher no longer knows the reader or the iteration that a call named."""
    return error.code is Code.NOT_FOUND or HISTORY_DIFFERS in error.payloads


class Session:
    def __init__(
        self,
        dispatcher: Sequence[Address],
        request: pb.OpenReaderRequest,
        definition: pb.DatasetDef,
        batch_log: BatchLog,
    ) -> None:
        self.peer = Peer("dispatcher", dispatcher, timeout=PATIENCE_SECONDS)
        self.iteration_numbers = itertools.count(1)
        self.first_reply: pb.OpenReaderResponse | None = None
        self.replaced: ReplacedError | None = None
        self._request = request
        self._request.info.key, self._request.info.host = secrets.randbits(64), socket.gethostname()
        self._definition = definition
        self._reader = 0
        self._seating = threading.Lock()
        self._batch_log = batch_log
        self._report_seconds = _REPORT_SECONDS
        self._unsent = pb.ReportRequest(sequence=1)
        self._reporting = threading.Lock()
        self._farewells: list[threading.Thread] = []
        self._closing = threading.Event()
        self._reporter = threading.Thread(
            target=self._keep_seat, name="perdure-report", daemon=True
        )
        self._reporter.start()

    def as_reader(self, call: Callable[[int], T], timeout: float = PATIENCE_SECONDS) -> T:
        """Make a call that names our reader, taking the seat first or again as needed."""
        while True:
            reader = self.seat(timeout)
            try:
                return call(reader)
            except StatusError as error:
                if not is_lost(error):
                    raise
                self.lost(reader, error)

    def lost(self, reader: int, error: StatusError) -> None:
        with self._seating:
            if self._reader == reader:
                self._reader = 0
                self._leave_history(error)

    def commit(self, state: str, timeout: float) -> None:
        def send(reader: int) -> None:
            request = pb.CommitRequest(reader=reader, state=state)
            self.peer.call_once(methods.COMMIT, request, timeout=timeout)

        self.as_reader(send, timeout)

    def wait_for(self, farewell: threading.Thread) -> None:
        """Let a thread that is closing an iteration finish before the reader is closed."""
        self._farewells = [thread for thread in self._farewells if thread.is_alive()] + [farewell]

    def close(self) -> None:
        """Say goodbye if that is quick. If not, the dispatcher collects the reader by itself."""
        self._closing.set()
        goodbye = threading.Thread(target=self._say_goodbye, name="perdure-close", daemon=True)
        goodbye.start()
        goodbye.join(_FAREWELL_SECONDS)
        self.peer.close()

    def seat(self, timeout: float = PATIENCE_SECONDS) -> int:
        """Our reader's id, once we have one."""
        with self._seating:
            while not self._reader:
                if self.replaced is not None:
                    raise self.replaced
                try:
                    self._open(timeout)
                except StatusError as error:
                    if error.code is Code.ABORTED:
                        self.replaced = ReplacedError(error.message)
                    elif error.code is Code.ALREADY_EXISTS:
                        raise StateError(error.message) from None
                    elif not self._leave_history(error):
                        raise
            return self._reader

    def _open(self, timeout: float) -> None:
        reply = self.peer.call(methods.OPEN_READER, self._request, timeout=timeout)
        if reply.needs_definition:
            request = pb.OpenReaderRequest(definition=self._definition)
            request.MergeFrom(self._request)
            reply = self.peer.call(methods.OPEN_READER, request, timeout=max(timeout, 60))
        self._reader, self._request.reopening = reply.reader, True
        self._report_seconds = min(_REPORT_SECONDS, reply.report_seconds)
        self.first_reply = self.first_reply or reply

    def _leave_history(self, error: StatusError) -> bool:
        if HISTORY_DIFFERS not in error.payloads:
            return False
        log.warning("%s. Going on from this loader's own position, as a new reader.", error.message)
        self.peer.forget_history()
        return True

    def _keep_seat(self) -> None:
        while not self._closing.wait(self._report_seconds) and self.replaced is None:
            # The trainer's own next call meets the same errors, and can raise them.
            with suppress(StatusError, ReplacedError, StateError):
                if self.first_reply is not None:
                    self.as_reader(self._report)

    def _report(self, reader: int) -> None:
        with self._reporting:
            report = self._unsent
            # One that may have arrived has to be sent again as it was.
            if not (report.logs or report.marks):
                self._batch_log.drain_into(report)
            report.reader = reader
            self.peer.call(methods.REPORT, report)
            self._unsent = pb.ReportRequest(sequence=report.sequence + 1)

    def _say_goodbye(self) -> None:
        for thread in self._farewells:
            thread.join()
        with suppress(StatusError):
            if reader := self._reader:
                self._report(reader)
                if self._batch_log.entries or self._batch_log.marks:
                    self._report(reader)
                self.peer.call(methods.CLOSE_READER, pb.CloseReaderRequest(reader=reader))
