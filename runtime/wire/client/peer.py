"""A blocking client for any role, which rides through that server's restarts."""

import copy
import itertools
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import grpc

from eventstore.status import Code, StatusError
from runtime.wire import calls
from runtime.wire.addresses import Address
from runtime.wire.calls import Method, Req, Resp
from runtime.wire.client.dialing import Dialer, cluster_dialer
from runtime.wire.client.history import History, NeverSentError
from runtime.wire.pb import call_pb2 as pb

log = logging.getLogger(__name__)

# A server that is frozen or cut off answers nothing, so no single try may take all the time.
ATTEMPT_SECONDS = 15.0
RETRIED = frozenset({Code.UNAVAILABLE, Code.CANCELLED, Code.DEADLINE_EXCEEDED})
FIRST_COMPLAINT_SECONDS = 3.0
COMPLAINT_SECONDS = 60.0

_WRONG_NAME = "its certificate is for another name, which PERDURE_TLS_NAME can give"
_FAILED_CONNECTIONS = [
    ("Hostname Verification", _WRONG_NAME),
    ("is not in peer certificate", _WRONG_NAME),
    ("has expired", "its certificate has expired"),
    ("CERTIFICATE_VERIFY_FAILED", "its certificate is not one that PERDURE_TLS_CA vouches for"),
    ("WRONG_VERSION_NUMBER", "it does not speak TLS, and this process is set to"),
    *(
        (
            sign,
            "it hangs up, as when it is stopping, or refuses callers without TLS or a certificate",
        )
        for sign in ("Socket closed", "reset by peer", "Broken pipe")
    ),
]


def is_answer(error: StatusError) -> bool:
    """Only a server attaches payloads, so an error that has one is no outage, whatever its code."""
    return error.code not in RETRIED or bool(error.payloads)


def explain(error: StatusError) -> str:
    """A retried error in plain words, where gRPC's own are about its internals."""
    if "failed to connect" in error.message:
        plainly = (words for sign, words in _FAILED_CONNECTIONS if sign in error.message)
        return next(plainly, "nothing accepts connections there")
    if error.code is Code.DEADLINE_EXCEEDED:
        return "it does not respond"
    return error.message.rstrip(".")


@contextmanager
def riding_out_outages() -> Iterator[None]:
    """For a loop that will try again anyway, once it has seen whether it still should."""
    try:
        yield
    except StatusError as error:
        if error.code is not Code.UNAVAILABLE:
            raise


class Peer:
    """Safe to share between threads.

    Each call carries the last stamp that the server gave. A server whose journal was replaced or
    rewound refuses it with the `HISTORY_DIFFERS` payload.
    """

    _issues_ids = calls.REGISTER_CLIENT

    def __init__(
        self,
        role: str,
        addresses: Sequence[Address],
        *,
        timeout: float,
        dialer: Dialer | None = None,
    ) -> None:
        self._role = role
        self._dialer = dialer or cluster_dialer()
        self.history = History()
        self.trouble: str | None = None  # Why the server is not answering, while it is not.
        self._next_complaint = 0.0
        self._timeout = timeout
        self._channels: list[grpc.Channel] = []
        self._current = 0
        self._closed = threading.Event()
        self.move(addresses)

    def move(self, addresses: Sequence[Address]) -> None:
        """Look for the same server at other addresses. Calls in progress are sent again there."""
        self.addresses = ",".join(map(str, addresses))
        self.description = f"the {self._role} at {self.addresses}"
        old = self._channels
        self._channels = [self._dialer.channel(address) for address in addresses]
        for channel in old:
            channel.close()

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
        except NeverSentError:
            # The server has forgotten this idle client, and no earlier try can have been applied.
            return self._call_with_id(method, request, deadline)

    def afresh(self) -> "Peer":
        """A peer on the same channels that accepts whatever history the server now has.

        This one goes on being refused, so no id from the old history can reach the new one.
        """
        fresh = copy.copy(self)
        fresh.history = History()
        return fresh

    def close(self) -> None:
        """Calls in progress on other threads end with CANCELLED."""
        self._closed.set()
        for channel in self._channels:
            channel.close()

    def _deadline(self, timeout: float | None) -> float:
        return time.monotonic() + (self._timeout if timeout is None else timeout)

    def _call_with_id(self, method: Method[Req, Resp], request: Req, deadline: float) -> Resp:
        with self.history.request_id(self.history.client or self._register(deadline)) as header:
            return self._retry(method, request, header, deadline)

    def _register(self, deadline: float) -> int:
        request = pb.RegisterClientRequest()
        reply = self._retry(self._issues_ids, request, pb.CallHeader(), deadline)
        self.history.client = reply.client
        return reply.client

    def _retry(
        self, method: Method[Req, Resp], request: Req, header: pb.CallHeader, deadline: float
    ) -> Resp:
        data, started, pause = request.SerializeToString(), time.monotonic(), 0.01
        for attempt in itertools.count():
            tried = self._current
            try:
                reply = self._send(method.path, data, header, deadline)
            except StatusError as error:
                self.history.refused(error, is_first_try=attempt == 0)
                if is_answer(error):
                    self.trouble = None
                    raise
                reason = explain(error)
            else:
                self.trouble = None
                return method.response.FromString(reply)
            if self._current == tried:  # Else another thread has moved on, perhaps to the owner.
                self._current += 1
            if self._closed.wait(pause):
                raise StatusError(Code.CANCELLED, f"the client of {self.description} was closed")
            self._complain(reason)
            if time.monotonic() >= deadline:
                break
            pause = min(2 * pause, 0.2)
        raise StatusError(
            Code.UNAVAILABLE,
            f"no answer from {self.description} in {time.monotonic() - started:.0f} s: {reason}. "
            "Check the address, and that it is running.",
        )

    def _complain(self, reason: str) -> None:
        """Say what we are waiting for, unless the wait is no longer than a restart."""
        now = time.monotonic()
        if self.trouble is None:
            self._next_complaint = now + FIRST_COMPLAINT_SECONDS
        self.trouble = reason
        if now >= self._next_complaint:
            self._next_complaint = now + COMPLAINT_SECONDS
            log.warning("waiting for %s: %s", self.description, reason)

    def _invoke(self, stub: Any, data: bytes, **options: Any) -> Any:
        return stub.with_call(data, **options)

    def _send(self, path: str, data: bytes, header: pb.CallHeader, deadline: float) -> bytes:
        try:
            channels = self._channels
            stub: Any = channels[self._current % len(channels)].unary_unary(path)
            reply, call = self._invoke(
                stub,
                data,
                timeout=min(ATTEMPT_SECONDS, max(deadline - time.monotonic(), 0.05)),
                metadata=(self.history.metadata(header), *self._dialer.metadata),
            )
        except grpc.RpcError as error:
            raise calls.from_grpc(error) from None
        except ValueError:  # gRPC's word for a closed channel.
            raise StatusError(Code.CANCELLED, "the channel is closed") from None
        self.history.answered(call.trailing_metadata())
        return bytes(reply)
