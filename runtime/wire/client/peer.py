"""A client for any role, which rides through that server's restarts and failovers.

The retry loop is written once, as a coroutine. `AsyncPeer` awaits it. `Peer` gives it links that
block, so it never suspends and runs without an event loop.
"""

import asyncio
import copy
import itertools
import logging
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from eventstore.status import Code, StatusError
from runtime.wire import calls
from runtime.wire.addresses import Address
from runtime.wire.calls import Method, Req, Resp
from runtime.wire.client import links, retry
from runtime.wire.client.dialing import Dialer, cluster_dialer
from runtime.wire.client.history import History, NeverSentError
from runtime.wire.client.links import AsyncLink, Link, Try, Watch, run_blocking
from runtime.wire.limits import MAX_MESSAGE_BYTES, too_large
from runtime.wire.pb import call_pb2 as pb

log = logging.getLogger(__name__)

_SHORTEST_TRY_SECONDS = 0.05


class NoAnswerError(StatusError):
    """A call ran out of time. It may or may not have been applied."""


class Limits(NamedTuple):
    """How long a call may take, in seconds."""

    timeout: float = math.inf  # In all.
    max_outage: float = math.inf  # Of trying again. A try that is only slow may go on past it.
    hold: float = 0.0  # How long the server may wait before it answers, as for a barrier.


class _Outage:
    def __init__(self) -> None:
        self.began = time.monotonic()
        self.next_complaint = self.began + retry.FIRST_COMPLAINT_SECONDS
        self.reason = ""


class _RetryingPeer(ABC):
    """Each call carries the last stamp that the server gave. A server whose journal was replaced
    or rewound refuses it with the `HISTORY_DIFFERS` payload.
    """

    # A service that shares a worker's port has these two at paths of its own.
    register_client = calls.REGISTER_CLIENT
    ping: Method[Any, Any] = calls.GET_STATUS

    def __init__(
        self,
        role: str,
        addresses: Sequence[Address | str],
        *,
        timeout: float = math.inf,
        max_outage: float = math.inf,
        dialer: Dialer | None = None,
    ) -> None:
        self.history = History()
        self._role = role
        self._limits = Limits(timeout, max_outage)
        self._dialer = dialer or cluster_dialer()
        self._links: list[Link] = []
        self._current = 0
        self._answering: Link | None = None
        self._outage: _Outage | None = None
        self._closed = threading.Event()
        self.move(addresses)

    @property
    def trouble(self) -> str | None:
        """Why the server is not answering, while it is not."""
        return None if (outage := self._outage) is None else outage.reason

    @property
    def outage_seconds(self) -> float:
        return 0 if (outage := self._outage) is None else time.monotonic() - outage.began

    def move(self, addresses: Sequence[Address | str]) -> None:
        """Look for the same server at other addresses. Calls in progress are sent again there."""
        self.addresses = ",".join(map(str, addresses))
        self.description = f"the {self._role} at {self.addresses}"
        old, self._links = self._links, [self._link_to(address) for address in addresses]
        for link in old:
            link.close()

    def afresh(self) -> Self:
        """A peer on the same links that accepts whatever history the server now has.

        This one goes on being refused, so no id from the old history can reach the new one.
        """
        fresh = copy.copy(self)
        fresh.history = History()
        return fresh

    def close(self) -> None:
        """Calls in progress end with CANCELLED."""
        self._closed.set()
        for link in self._links:
            link.close()

    @abstractmethod
    def _link_to(self, address: Address | str) -> Link: ...

    @abstractmethod
    async def _pause(self, seconds: float) -> None: ...

    async def _call(self, method: Method[Any, Any], data: bytes, limits: Limits) -> bytes:
        if len(data) > MAX_MESSAGE_BYTES:
            raise too_large("the request", len(data))
        began, history = time.monotonic(), self.history
        if not method.needs_id:
            return await self._retry(method, data, pb.CallHeader(), limits, began)
        while True:
            if not (client := history.client):
                reply = await self._retry(self.register_client, b"", pb.CallHeader(), limits, began)
                client = history.client = pb.RegisterClientResponse.FromString(reply).client
            try:
                with history.request_id(client) as header:
                    return await self._retry(method, data, header, limits, began)
            except NeverSentError:
                pass  # The server has forgotten this idle client, and applied no try.

    async def _retry(
        self,
        method: Method[Any, Any],
        data: bytes,
        header: pb.CallHeader | None,
        limits: Limits,
        began: float,
    ) -> bytes:
        deadline, backoff = began + limits.timeout, retry.Backoff()
        last_try_at = min(deadline, began + limits.max_outage)
        for number in itertools.count():
            tried = self._current
            link = self._links[tried % len(self._links)]
            watch, now = link.watch_for(method, data), time.monotonic()
            seconds = deadline - now
            if watch is Watch.TIMED:
                seconds = min(seconds, limits.hold + min(links.TRY_SECONDS, last_try_at - now))
            metadata = () if header is None else (self.history.metadata(header),)
            attempt = Try(method.path, data, watch, max(seconds, _SHORTEST_TRY_SECONDS), metadata)
            try:
                reply = await link.send(attempt)
            except StatusError as error:
                self.history.refused(error, is_first_try=number == 0)
                if retry.is_answer(error):
                    self._answered_by(link)
                    raise
                reason = retry.explain(error)
                is_slow = watch is Watch.PROBED and link.is_healthy and retry.is_timeout(error)
            else:
                self._answered_by(link)
                self.history.answered(reply.trailers)
                return reply.data
            if self._current == tried:  # Else another call has moved on, perhaps to the owner.
                self._current += 1
            await self._pause(backoff.next_pause())
            if self._closed.is_set():
                raise StatusError(Code.CANCELLED, f"the client of {self.description} was closed")
            self._complain(reason)
            if limits.hold == math.inf:
                # Its silence would prove nothing, so a ping has to show that the outage is over.
                await self._retry(self.ping, b"", None, limits._replace(hold=0), time.monotonic())
                last_try_at = deadline
            if time.monotonic() >= last_try_at:
                break
        advice = "Check the address, and that it is running."
        if is_slow:
            reason, advice = "it is up, but has not finished", "Allow a longer timeout."
        raise NoAnswerError(
            Code.UNAVAILABLE,
            f"no answer from {self.description} in {time.monotonic() - began:.0f} s: {reason}. "
            + advice,
        )

    def _answered_by(self, link: Link) -> None:
        self._outage = None
        previous, self._answering = self._answering, link
        if previous is not None and previous is not link:
            previous.disconnect()  # A deposed owner could hold its calls for ever.

    def _complain(self, reason: str) -> None:
        outage = self._outage = self._outage or _Outage()
        outage.reason, now = reason, time.monotonic()
        if now >= outage.next_complaint:
            outage.next_complaint = now + retry.COMPLAINT_SECONDS
            log.warning("waiting for %s: %s", self.description, reason)


class Peer(_RetryingPeer):
    """Blocks, and is safe to share between threads."""

    def call(self, method: Method[Req, Resp], request: Req, **limits: float) -> Resp:
        """Any of `Limits` may be given, in place of the peer's own."""
        call = self._call(method, request.SerializeToString(), self._limits._replace(**limits))
        return method.response.FromString(run_blocking(call))

    def _link_to(self, address: Address | str) -> Link:
        return Link(self._dialer, address)

    async def _pause(self, seconds: float) -> None:
        self._closed.wait(seconds)


class AsyncPeer(_RetryingPeer):
    async def call(self, method: Method[Req, Resp], request: Req, **limits: float) -> Resp:
        """Any of `Limits` may be given, in place of the peer's own."""
        reply = await self.call_bytes(method, request.SerializeToString(), **limits)
        return method.response.FromString(reply)

    async def call_bytes(self, method: Method[Any, Any], data: bytes, **limits: float) -> bytes:
        return await self._call(method, data, self._limits._replace(**limits))

    async def call_as_stock(self, method: Method[Any, Any], data: bytes, *, retries: bool) -> bytes:
        """Call with no stamp or id. Without `retries` there are no pings either, so the server
        may be a stock one.
        """
        if retries:
            return await self._retry(method, data, None, self._limits, time.monotonic())
        return (await self._links[0].send(Try(method.path, data, Watch.UNWATCHED))).data

    def _link_to(self, address: Address | str) -> Link:
        return AsyncLink(self._dialer, address)

    async def _pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
