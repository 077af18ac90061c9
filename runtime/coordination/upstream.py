"""A relay's way to the coordinator: it sends a call until there is an answer.

A call may wait for a month, so its own silence proves nothing. Instead, any sign of trouble starts
one search, which pings the addresses in turn, and calls wait for that to end.
"""

import asyncio
import itertools
import logging
import time
from collections.abc import Sequence
from typing import Any

import grpc

from eventstore.status import Code, StatusError
from runtime.coordination import methods
from runtime.coordination.errors import verdict
from runtime.wire import calls
from runtime.wire.addresses import Address
from runtime.wire.client.dialing import Dialer, cluster_dialer
from runtime.wire.client.history import History, NeverSentError
from runtime.wire.client.peer import FIRST_COMPLAINT_SECONDS, explain, is_answer
from runtime.wire.pb.call_pb2 import CallHeader, RegisterClientResponse

log = logging.getLogger(__name__)

PING_SECONDS = 3.0
PAUSE_SECONDS = 0.05
MAX_SENDS = 100_000  # Of one call, to a coordinator that answers pings and nothing else.


class Upstream:
    def __init__(self, addresses: Sequence[Address], max_outage: float) -> None:
        self.description = f"the coordinator at {','.join(map(str, addresses))}"
        self._dialer = cluster_dialer()
        self._channels = [self._dialer.aio_channel(address) for address in addresses]
        self._channel = self._channels[0]
        self._max_outage = max_outage
        self._history = History()
        self._in_flight: set[Any] = set()
        self._search: asyncio.Task[None] | None = None
        self._settled = asyncio.Event()  # Clear while calls must wait for the search.
        self._settled.set()
        self._given_up: str | None = None

    def forget_history(self) -> None:
        self._history = History()

    def suspect(self) -> None:
        """Find out whether the coordinator is still there, and if it is not, where it is now."""
        if self._search is None or self._search.done():
            self._settled.clear()
            self._search = asyncio.create_task(self._find_coordinator())

    async def close(self) -> None:
        if self._search is not None:
            self._search.cancel()
        for channel in self._channels:
            await channel.close()

    async def call(self, path: str, request: bytes) -> bytes:
        """Make a call that is harmless to repeat."""
        return await self._resend(path, request, self._history, CallHeader())

    async def call_once(self, path: str, request: bytes) -> bytes:
        """Make a call with a request id, so that it is applied once however often it is sent."""
        history = self._history
        if not history.client:
            reply = await self._resend(methods.REGISTER_CLIENT.path, b"", history, CallHeader())
            history.client = history.client or RegisterClientResponse.FromString(reply).client
        try:
            with history.request_id(history.client) as header:
                return await self._resend(path, request, history, header)
        except NeverSentError:
            # The coordinator has forgotten this idle client, and no try can have been applied.
            return await self.call_once(path, request)

    async def _resend(
        self, path: str, request: bytes, history: History, header: CallHeader
    ) -> bytes:
        for sent in range(MAX_SENDS):
            await self._settled.wait()
            if self._given_up is not None:
                raise verdict(Code.UNAVAILABLE, self._given_up)
            try:
                return await self._send(path, request, history, header)
            except StatusError as error:
                history.refused(error, is_first_try=not sent)
                if is_answer(error):
                    raise
            self.suspect()
            await asyncio.sleep(PAUSE_SECONDS)
        raise verdict(Code.UNAVAILABLE, f"{self.description} is up, but never answers {path}")

    async def _send(self, path: str, request: bytes, history: History, header: CallHeader) -> bytes:
        stub: Any = self._channel.unary_unary(path)
        call = stub(request, metadata=(history.metadata(header), *self._dialer.metadata))
        self._in_flight.add(call)
        try:
            reply: bytes = await call
        except grpc.RpcError as error:
            raise calls.from_grpc(error) from None
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) is not None and task.cancelling():
                raise
            raise StatusError(Code.CANCELLED, "the coordinator has gone") from None
        finally:
            self._in_flight.remove(call)
        history.answered(await call.trailing_metadata())
        return reply

    async def _find_coordinator(self) -> None:
        began, complained = time.monotonic(), False
        first = self._channels.index(self._channel)
        for channel in itertools.islice(itertools.cycle(self._channels), first, None):
            if (trouble := await _ping(channel, self._dialer)) is None:
                break
            outage = time.monotonic() - began
            if outage > FIRST_COMPLAINT_SECONDS and not complained:
                log.warning("waiting for %s: %s", self.description, trouble)
                complained = True
            if outage > self._max_outage and self._given_up is None:
                self._given_up = (
                    f"no answer from {self.description} in {outage:.0f} s: {trouble}. "
                    "Check the address and that it is running, or raise --max-outage."
                )
                log.error("%s", self._given_up)
                self._release_calls()
            await asyncio.sleep(PAUSE_SECONDS)
        if complained:
            log.warning("%s is back", self.description)
        self._given_up = None
        if channel is not self._channel:
            self._channel = channel
            self._release_calls()
        self._settled.set()

    def _release_calls(self) -> None:
        """Those in flight would wait for ever on a coordinator that is frozen or cut off."""
        for call in self._in_flight:
            call.cancel()
        self._settled.set()


async def _ping(channel: grpc.aio.Channel, dialer: Dialer) -> str | None:
    """Why the coordinator cannot be reached there, if it cannot."""
    try:
        ping: Any = channel.unary_unary(methods.PING.path)
        await ping(b"", timeout=PING_SECONDS, metadata=dialer.metadata)
    except grpc.RpcError as failure:
        error = calls.from_grpc(failure)
        return None if is_answer(error) else explain(error)
    return None
