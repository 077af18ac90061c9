"""Stands between a stock agent and the coordinator, so that the agent never sees an outage.

Requests pass through as bytes. The relay adds only what stock protocols lack: a request id, the
attempt, and for TensorFlow's anonymous calls the service that their connection registered with.
"""

import asyncio
import functools
import logging
import random
from collections import OrderedDict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import grpc
from google.protobuf.message import DecodeError

from eventstore.status import HISTORY_DIFFERS, Code, StatusError
from runtime.coordination import methods
from runtime.coordination.upstream import Upstream
from runtime.wire import calls
from runtime.wire.addresses import Address
from runtime.wire.calls import Context, Handler
from runtime.wire.pb import coordination_pb2 as pb
from runtime.wire.server.access import Port
from runtime.wire.server.ports import listening

log = logging.getLogger(__name__)

REMEMBERED_CONNECTIONS = 4096
_LONGEST_HEARTBEAT_SECONDS = 5.0


@asynccontextmanager
async def relaying(
    coordinator: Sequence[Address], port: Port, *, attempt: str, max_outage: float
) -> AsyncIterator[Address]:
    """Run a relay, and give the address that it bound."""
    upstream = Upstream(coordinator, max_outage)
    try:
        # It knows an agent by its connection, which must outlast even a long pause of the agent.
        async with listening(port, _Relay(upstream, attempt).route, watch_callers=False) as bound:
            yield bound
    finally:
        await upstream.close()


class _Relay:
    def __init__(self, upstream: Upstream, attempt: str) -> None:
        self._upstream = upstream
        self._attempt = attempt
        self._services: OrderedDict[str, int] = OrderedDict()  # Each connection's incarnation.
        self._last_refusal = ""

    def route(self, path: str) -> Handler:
        return grpc.unary_unary_rpc_method_handler(functools.partial(self._serve, path))

    async def _serve(self, path: str, request: bytes, context: Context) -> bytes:
        try:
            return await self._answer(path, request, context)
        except StatusError as error:
            await context.abort(*calls.to_grpc(error))

    async def _answer(self, path: str, request: bytes, context: Context) -> bytes:
        if not path.startswith((methods.TF, methods.XLA)):
            message = f"this is a Perdure relay for stock agents, which does not serve {path}"
            raise StatusError(Code.UNIMPLEMENTED, message)
        name, connection = methods.name_of(path), context.peer()
        if name == methods.name_of(methods.REGISTER.path):
            return await self._register(path, self._signed(request, 0), connection)
        service = self._services.get(connection, 0)
        request = self._signed(request, service)
        if name in methods.NEED_IDS:
            return await self._upstream.call_once(path, request)
        if name == methods.name_of(methods.HEARTBEAT.path) and service:
            self._services.move_to_end(connection)
            return await self._heartbeat(path, request, service, context.time_remaining())
        return await self._upstream.call(path, request)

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
            return await self._upstream.call(path, request)
        except StatusError as error:
            if HISTORY_DIFFERS not in error.payloads:
                raise
        self._upstream.forget_history()
        return await self._upstream.call(path, request)

    async def _heartbeat(
        self, path: str, request: bytes, service: int, time_left: float | None
    ) -> bytes:
        """One that misses its deadline ends the agent, so answer it ourselves if we must."""
        beat = asyncio.create_task(self._upstream.call(path, request))
        patience = None if time_left is None else time_left / 2
        try:
            for seconds in _pieces(patience):
                if (await asyncio.wait([beat], timeout=seconds))[0]:
                    return beat.result()
                self._upstream.suspect()
        finally:
            beat.cancel()
        return pb.IncarnationResponse(service_incarnation=service).SerializeToString()


def _pieces(patience: float | None) -> tuple[float | None, ...]:
    """Look for another coordinator early enough that this heartbeat can still reach it."""
    if patience is None:
        return _LONGEST_HEARTBEAT_SECONDS, None
    first = min(patience / 2, _LONGEST_HEARTBEAT_SECONDS)
    return first, patience - first
