"""Stands between a stock agent and the coordinator, so that the agent never sees an outage.

Requests pass through as bytes. The relay adds only what stock protocols lack: a request id, the
attempt, and for TensorFlow's anonymous calls the service that their connection registered with.
"""

import logging
import math
import random
from collections import OrderedDict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, suppress

from google.protobuf.message import DecodeError

from eventstore.status import HISTORY_DIFFERS, Code, StatusError
from runtime.coordination import methods
from runtime.coordination.errors import verdict
from runtime.wire.addresses import Address
from runtime.wire.calls import Context, Method
from runtime.wire.client.peer import AsyncPeer, NoAnswerError
from runtime.wire.pb import coordination_pb2 as pb
from runtime.wire.server.access import Port
from runtime.wire.server.ports import answering, listening

log = logging.getLogger(__name__)

REMEMBERED_CONNECTIONS = 4096
_SHORTEST_HEARTBEAT_SECONDS = 1.0


class _Coordinator(AsyncPeer):
    register_client = methods.REGISTER_CLIENT
    ping = methods.PING


@asynccontextmanager
async def relaying(
    coordinator: Sequence[Address], port: Port, *, attempt: str, max_outage: float
) -> AsyncIterator[Address]:
    """Run a relay, and give the address that it bound."""
    with closing(_Coordinator("coordinator", coordinator, max_outage=max_outage)) as peer:
        route = answering(_Relay(peer, attempt, max_outage).answer)
        # It knows an agent by its connection, which must outlast even a long pause of the agent.
        async with listening(port, route, watch_callers=False) as bound:
            yield bound


class _Relay:
    def __init__(self, coordinator: _Coordinator, attempt: str, max_outage: float) -> None:
        self._coordinator = coordinator
        self._attempt = attempt
        self._max_outage = max_outage
        self._services: OrderedDict[str, int] = OrderedDict()  # Each connection's incarnation.
        self._last_refusal = ""

    async def answer(self, path: str, request: bytes, context: Context) -> bytes:
        try:
            return await self._answer(path, request, context)
        except NoAnswerError as error:
            message = f"{error.message} To wait longer, raise --max-outage."
            raise verdict(Code.UNAVAILABLE, message) from None

    async def _forward(self, path: str, request: bytes) -> bytes:
        """Calls that need an id are answered at once. Any other may wait for a month."""
        needs_id = methods.name_of(path) in methods.NEED_IDS
        method = Method(path, pb.Empty, pb.Empty, needs_id=needs_id)
        return await self._coordinator.call_bytes(method, request, hold=0 if needs_id else math.inf)

    async def _answer(self, path: str, request: bytes, context: Context) -> bytes:
        if not path.startswith((methods.TF, methods.XLA)):
            message = f"this is a Perdure relay for stock agents, which does not serve {path}"
            raise StatusError(Code.UNIMPLEMENTED, message)
        name, connection = methods.name_of(path), context.peer()
        if name == methods.name_of(methods.REGISTER.path):
            return await self._register(path, self._signed(request, 0), connection)
        service = self._services.get(connection, 0)
        request = self._signed(request, service)
        if name == methods.name_of(methods.HEARTBEAT.path) and service:
            self._services.move_to_end(connection)
            return await self._heartbeat(path, request, service, context.time_remaining())
        return await self._forward(path, request)

    def _signed(self, request: bytes, service: int) -> bytes:
        caller = pb.Caller(
            attempt=self._attempt, service_incarnation=service, call=random.getrandbits(64)
        )
        return request + pb.Postscript(caller=caller).SerializeToString()

    async def _register(self, path: str, request: bytes, connection: str) -> bytes:
        try:
            reply = await self._register_with_any_journal(path, request)
        except StatusError as error:
            # A stock agent may try again for minutes without a word.
            if error.message != self._last_refusal:
                log.warning("a registration was refused: %r", str(error))
            self._last_refusal = error.message
            raise
        with suppress(DecodeError):
            self._services[connection] = pb.IncarnationResponse.FromString(
                reply
            ).service_incarnation
        if len(self._services) > REMEMBERED_CONNECTIONS:
            self._services.popitem(last=False)
        return reply

    async def _register_with_any_journal(self, path: str, request: bytes) -> bytes:
        """A new process has seen no history, so it has none to lose."""
        try:
            return await self._forward(path, request)
        except StatusError as error:
            if HISTORY_DIFFERS not in error.payloads:
                raise
        self._coordinator = self._coordinator.afresh()
        return await self._forward(path, request)

    async def _heartbeat(
        self, path: str, request: bytes, service: int, time_left: float | None
    ) -> bytes:
        """One that misses its deadline ends the agent, so answer it ourselves if we must."""
        patience = math.inf if time_left is None else time_left / 2
        allowed = self._max_outage - self._coordinator.outage_seconds
        timeout = min(patience, max(allowed, _SHORTEST_HEARTBEAT_SECONDS))
        method = Method(path, pb.Empty, pb.Empty)
        try:
            return await self._coordinator.call_bytes(method, request, timeout=timeout)
        except NoAnswerError:
            if allowed <= patience:
                raise
        return pb.IncarnationResponse(service_incarnation=service).SerializeToString()
