"""What a client remembers of one journal: how far it has seen, and the request ids it holds."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from eventstore.journal_pb2 import Stamp
from eventstore.status import REQUEST_FORGOTTEN, StatusError
from runtime.wire import calls
from runtime.wire.pb.call_pb2 import CallHeader


class NeverSentError(StatusError):
    """A request id was refused the first time that it was used, so a new one is safe."""


class History:
    """Ids that one journal issued mean nothing to another. Safe to share between threads."""

    def __init__(self) -> None:
        self.seen: Stamp | None = None
        self.client = 0  # Until the server has issued one.
        self._sequences = itertools.count(1)
        self._open: set[int] = set()
        self._lock = threading.Lock()

    def saw(self, stamp: Stamp) -> None:
        """Note a point in the server's history, which it must have from now on."""
        with self._lock:
            if self.seen is None or stamp.position > self.seen.position:
                self.seen = stamp

    @contextmanager
    def request_id(self, client: int) -> Iterator[CallHeader]:
        """A header for every try of one call, whose answer the server keeps while it is open."""
        with self._lock:
            sequence = next(self._sequences)
            self._open.add(sequence)
            header = CallHeader(client=client, sequence=sequence, oldest_open=min(self._open))
        try:
            yield header
        finally:
            with self._lock:
                self._open.remove(sequence)

    def metadata(self, header: CallHeader) -> tuple[str, bytes]:
        if (seen := self.seen) is not None:
            header.seen.CopyFrom(seen)
        return calls.HEADER_KEY, header.SerializeToString()

    def answered(self, trailers: calls.Metadata | None) -> None:
        if (stamp := calls.metadata_value(trailers, calls.STAMP_KEY)) is not None:
            self.saw(Stamp.FromString(stamp))

    def refused(self, error: StatusError, *, is_first_try: bool) -> None:
        """The server forgets idle clients."""
        if REQUEST_FORGOTTEN in error.payloads:
            self.client = 0
            if is_first_try:
                raise NeverSentError(error.code, error.message, error.payloads) from None
