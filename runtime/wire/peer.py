"""A blocking client for any role, which rides through that server's restarts."""

import itertools
import threading
import time
from collections.abc import Sequence
from typing import Any

import grpc

from eventstore.journal_pb2 import Stamp
from eventstore.status import REQUEST_FORGOTTEN, Code, StatusError
from runtime.wire import calls
from runtime.wire.addresses import Address
from runtime.wire.calls import Method, Req, Resp
from runtime.wire.pb import call_pb2 as pb

# A server that is frozen or cut off answers nothing, so no single try may take all the time.
ATTEMPT_SECONDS = 15.0
RETRIED = frozenset({Code.UNAVAILABLE, Code.CANCELLED, Code.DEADLINE_EXCEEDED})


class Peer:
    """Safe to share between threads.

    Each call carries the last stamp that the server gave. A server whose journal was replaced or
    rewound refuses it with the `HISTORY_DIFFERS` payload, until `forget_history` is called.
    """

    def __init__(
        self, role: str, addresses: Sequence[Address], *, timeout: float, seen: Stamp | None = None
    ) -> None:
        self.description = f"the {role} at {','.join(map(str, addresses))}"
        self.seen = seen
        self._timeout = timeout
        self._channels = [grpc.insecure_channel(str(a), calls.CHANNEL_OPTIONS) for a in addresses]
        self._current = 0
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._client = 0
        self._sequences = itertools.count(1)
        self._open: set[int] = set()

    def call(
        self, method: Method[Req, Resp], request: Req, *, timeout: float | None = None
    ) -> Resp:
        """Make a call that is harmless to repeat."""
        return self._retry(method, request, pb.CallHeader(), self._deadline(timeout))

    def call_once(
        self, method: Method[Req, Resp], request: Req, *, timeout: float | None = None
    ) -> Resp:
        """Make a call with a request id, so that it is applied once however often it is sent."""
        deadline = self._deadline(timeout)
        try:
            return self._call_with_id(method, request, deadline)
        except _NeverSentError:
            # The server has forgotten this idle client, and no earlier try can have been applied.
            return self._call_with_id(method, request, deadline)

    def forget_history(self) -> None:
        with self._lock:
            self.seen, self._client = None, 0

    def close(self) -> None:
        """Calls in progress on other threads end with CANCELLED."""
        self._closed.set()
        for channel in self._channels:
            channel.close()

    def _deadline(self, timeout: float | None) -> float:
        return time.monotonic() + (self._timeout if timeout is None else timeout)

    def _call_with_id(self, method: Method[Req, Resp], request: Req, deadline: float) -> Resp:
        client = self._client or self._register(deadline)
        with self._lock:
            sequence = next(self._sequences)
            self._open.add(sequence)
            header = pb.CallHeader(client=client, sequence=sequence, oldest_open=min(self._open))
        try:
            return self._retry(method, request, header, deadline)
        finally:
            with self._lock:
                self._open.remove(sequence)

    def _register(self, deadline: float) -> int:
        request = pb.RegisterClientRequest()
        self._client = self._retry(calls.REGISTER_CLIENT, request, pb.CallHeader(), deadline).client
        return self._client

    def _retry(
        self, method: Method[Req, Resp], request: Req, header: pb.CallHeader, deadline: float
    ) -> Resp:
        data, started, pause = request.SerializeToString(), time.monotonic(), 0.01
        for attempt in itertools.count():
            try:
                return method.response.FromString(self._send(method.path, data, header, deadline))
            except StatusError as error:
                if REQUEST_FORGOTTEN in error.payloads:
                    self._client = 0
                    if attempt == 0:
                        raise _NeverSentError(error.code, error.message, error.payloads) from None
                if error.code not in RETRIED:
                    raise
                last = error
            self._current = (self._current + 1) % len(self._channels)
            if self._closed.wait(pause):
                raise StatusError(Code.CANCELLED, f"the client of {self.description} was closed")
            if time.monotonic() >= deadline:
                break
            pause = min(2 * pause, 0.2)
        reason = "nothing accepts connections there" if "connect" in last.message else last.message
        raise StatusError(
            Code.UNAVAILABLE,
            f"no answer from {self.description} in {time.monotonic() - started:.0f} s: {reason}. "
            "Check the address, and that it is running.",
        )

    def _send(self, path: str, data: bytes, header: pb.CallHeader, deadline: float) -> bytes:
        if (seen := self.seen) is not None:
            header.seen.CopyFrom(seen)
        try:
            stub: Any = self._channels[self._current].unary_unary(path)
            reply, call = stub.with_call(
                data,
                timeout=min(ATTEMPT_SECONDS, max(deadline - time.monotonic(), 0.05)),
                metadata=((calls.HEADER_KEY, header.SerializeToString()),),
            )
        except grpc.RpcError as error:
            raise calls.from_grpc(error) from None
        except ValueError:  # gRPC's word for a closed channel.
            raise StatusError(Code.CANCELLED, "the channel is closed") from None
        if (trailer := calls.binary_value(call.trailing_metadata(), calls.STAMP_KEY)) is not None:
            stamp = Stamp.FromString(trailer)
            with self._lock:
                # An answer that `forget_history` overtook belongs to the old history.
                overtaken = seen is not None and self.seen is None
                if not overtaken and (self.seen is None or stamp.position > self.seen.position):
                    self.seen = stamp
        return bytes(reply)


class _NeverSentError(StatusError):
    """A request id was refused the first time that it was used."""
