"""The life of a server, which is the same for every role."""

import asyncio
import functools
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from eventstore.hosting.host import Host, Observer
from eventstore.hosting.tasks import first_of
from eventstore.machine import S
from runtime.wire.addresses import Address
from runtime.wire.calls import GET_STATUS
from runtime.wire.pb.status_pb2 import Status
from runtime.wire.server.access import Port
from runtime.wire.server.health import serve_health
from runtime.wire.server.ports import listening
from runtime.wire.server.rpc import RpcServer
from runtime.wire.server.status import status_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ports:
    main: Port
    stock: Port | None = None  # In plaintext, for stock peers' calls alone.
    advertise: Address | None = None


@dataclass(frozen=True)
class Endpoints:
    """Where a server listens, and where its peers should dial it."""

    bound: Address
    advertised: Address
    stock: Address | None = None


class Service(Observer[S]):
    """The live half of a role. Its constructor registers the role's calls on the server."""

    async def run(self, where: Endpoints) -> None:
        """Do what must outlast the host's epochs, until cancelled. An error ends the server.

        All other background work belongs in `host.tasks`, and starts in `recovered`.
        """
        await asyncio.Event().wait()

    def describe(self, state: S) -> Status:
        """The role's own part of the server's status."""
        return Status()


async def serve(
    host: Host[S],
    make_service: Callable[[RpcServer[S]], Service[S]],
    ports: Ports,
    on_ready: Callable[[Address], None],
) -> None:
    """Serve until cancelled. The ports stay closed until the state has been replayed."""
    server = RpcServer(host)
    serve_health(server)
    server.unary(GET_STATUS, lambda request, call: status_of(server))
    # On the way out the ports close first, so that no call meets a service that is half gone.
    async with hosting(server, make_service) as run, AsyncExitStack() as open_ports:
        bound = await open_ports.enter_async_context(listening(ports.main, server.route))
        advertised, stock = reachable_at(bound, ports.advertise), None
        if ports.stock is not None:
            stock = await open_ports.enter_async_context(listening(ports.stock, server.stock_route))
            log.info("serving stock peers on %s", stock)
            if stock.host == bound.host or _is_wildcard(stock):
                stock = Address(advertised.host, stock.port)
        on_ready(bound)
        await run(Endpoints(bound, advertised, stock))


@asynccontextmanager
async def hosting(
    server: RpcServer[S], make_service: Callable[[RpcServer[S]], Service[S]]
) -> AsyncIterator[Callable[..., Awaitable[None]]]:
    """Replay the server's stream into a service, and release the stream after the block.

    The block is given a function that runs the service until it, its host or any of the further
    arguments ends.
    """
    host = server.host

    async def run(where: Endpoints, *until: Coroutine[Any, Any, object]) -> None:
        await first_of(service.run(where), host.until_failed(), *until)

    try:
        service = make_service(server)
        server.describers[host.machine.role] = functools.partial(host.read, service.describe)
        host.observe(service)
        await host.start()
        yield run
    finally:
        await host.stop()


def reachable_at(bound: Address, advertised: Address | None) -> Address:
    """Where peers should dial a server. An advertised port of 0 stands for the bound one."""
    if advertised is not None:
        return Address(advertised.host, advertised.port or bound.port)
    return Address(socket.gethostname(), bound.port) if _is_wildcard(bound) else bound


def _is_wildcard(address: Address) -> bool:
    return address.host in ("0.0.0.0", "::")
