"""Opening a port, with its guard in front of every call."""

import errno
import functools
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Container
from contextlib import asynccontextmanager
from typing import Any

import grpc

from eventstore.status import StatusError
from runtime.errors import ConfigError, invalid
from runtime.wire.addresses import Address
from runtime.wire.calls import SIZE_LIMITS, Context, Handler, to_grpc
from runtime.wire.server.access import Guard, Port

log = logging.getLogger(__name__)

Route = Callable[[str], Handler]  # By a call's path.

_OPTIONS = [
    *SIZE_LIMITS,
    ("grpc.so_reuseport", 0),  # Or a second server would silently share the port.
    # Every task of a large job may call at once, and by default those past 1,000 are dropped.
    ("grpc.server.max_pending_requests", 1 << 17),
    ("grpc.server.max_pending_requests_hard_limit", 1 << 17),
    ("grpc.http2.max_ping_strikes", 0),  # Our clients ping far more often than gRPC allows.
    ("grpc.keepalive_permit_without_calls", 1),
]
# Frees the waiting calls of a host that has vanished. Slow, since a stock peer may be slow to pong.
_WATCHING_CALLERS = [
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.keepalive_timeout_ms", 60_000),
    ("grpc.http2.max_pings_without_data", 0),
]


@asynccontextmanager
async def listening(
    port: Port, route: Route, *, watch_callers: bool = True
) -> AsyncIterator[Address]:
    """Serve for the length of the block, which is given the address that was bound."""
    logging.getLogger("grpc._cython.cygrpc").addFilter(_is_news)
    options = [*_OPTIONS, *(_WATCHING_CALLERS if watch_callers else ())]
    server = grpc.aio.server(handlers=[_Door(route, port.guard)], options=options)
    try:
        number = _bind(server, port)
        await server.start()
        yield Address(port.address.host, number)
    finally:
        # Our clients retry, so a call cut short costs less than waiting for streams to end.
        await server.stop(grace=0.1)


def answering(
    answer: Callable[[str, bytes, Context], Awaitable[bytes]], *, streams: Container[str] = ()
) -> Route:
    """A route for a server with no host, which answers every path with one function.

    The paths in `streams` take many requests, which are answered in turn.
    """

    async def serve(path: str, request: bytes, context: Context) -> bytes:
        try:
            return await answer(path, request, context)
        except StatusError as error:
            await context.abort(*to_grpc(error))

    async def serve_each(path: str, requests: object, context: Context) -> None:
        while isinstance(request := await context.read(), bytes):
            await context.write(await serve(path, request, context))

    def route(path: str) -> Handler:
        if path in streams:
            return grpc.stream_stream_rpc_method_handler(functools.partial(serve_each, path))
        return grpc.unary_unary_rpc_method_handler(functools.partial(serve, path))

    return route


def cannot_listen(address: Address, flag: str, error: OSError) -> ConfigError:
    reason = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror
    return ConfigError(
        f"cannot listen on {address}: {reason}. "
        f"Choose another address with {flag}; port 0 picks a free one."
    )


def check_for_later(port: Port) -> None:
    """A standby must hear of a bad address now, and not when its owner has died."""
    if (error := _try_binding(port.address)) is None:
        return
    if error.errno != errno.EADDRINUSE:
        raise cannot_listen(port.address, port.flag, error)
    # It may be the owner's, on this same host.
    log.warning("%s %s is in use. A takeover fails unless it is free.", port.flag, port.address)


def _is_news(record: logging.LogRecord) -> bool:
    """gRPC logs a traceback when a caller leaves just as its answer is sent. Callers may."""
    return not (record.exc_info and isinstance(record.exc_info[1], grpc.aio.InternalError))


def _try_binding(address: Address) -> OSError | None:
    try:
        family, kind, _, _, place = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0]
        with socket.socket(family, kind) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(place)
    except UnicodeError:  # The resolver's word for an impossible host name.
        return OSError(errno.EINVAL, "no such host is known")
    except OSError as error:
        return error
    return None


def _bind(server: grpc.aio.Server, port: Port) -> int:
    # gRPC does not say why a bind failed, and prints a log of its own. So try it first.
    if (error := _try_binding(port.address)) is not None:
        raise cannot_listen(port.address, port.flag, error)
    try:
        if port.credentials is None:
            return server.add_insecure_port(str(port.address))
        return server.add_secure_port(str(port.address), port.credentials)
    except RuntimeError:
        message = f"cannot listen on {port.address}. Choose another {port.flag}."
        raise ConfigError(message) from None


class _Door(grpc.GenericRpcHandler):
    def __init__(self, route: Route, guard: Guard | None) -> None:
        self._route = route
        self._guard = guard

    def service(self, details: grpc.HandlerCallDetails) -> Handler:
        handler = self._route(details.method)
        return handler if self._guard is None else _guarded(handler, details.method, self._guard)


def _guarded(handler: Any, path: str, guard: Guard) -> Handler:
    """Takes the request as a stream, so that a stranger is refused before we hold its bytes."""

    async def serve(requests: object, context: Context) -> Any:
        try:
            guard(path, context)
            request = requests if handler.request_streaming else await context.read()
            if not (handler.request_streaming or isinstance(request, bytes)):
                raise invalid("the call carries no request")
        except StatusError as error:
            await context.abort(*to_grpc(error))
        answer = handler.unary_unary or handler.unary_stream or handler.stream_stream
        return await answer(request, context)

    if handler.response_streaming:
        return grpc.stream_stream_rpc_method_handler(serve)
    return grpc.stream_unary_rpc_method_handler(serve)
