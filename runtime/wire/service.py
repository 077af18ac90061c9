"""The life of a server, which is the same for every role."""

import asyncio
import socket
from collections.abc import Callable
from typing import Any

from eventstore.host import Host, Observer
from eventstore.machine import S
from runtime.wire.addresses import Address
from runtime.wire.server import RpcServer


class Service(Observer[S]):
    """The live half of a role. Its constructor registers the role's calls on the server."""

    async def run(self, bound: Address, advertised: Address) -> None:
        """Do the role's background work until cancelled. An error here ends the server."""
        await asyncio.Event().wait()


async def serve(
    host: Host[S],
    make_service: Callable[[RpcServer[S]], Service[S]],
    listen: Address,
    advertise: Address | None,
    on_ready: Callable[[Address], None],
) -> None:
    """Serve until cancelled. The port stays closed until the state has been replayed."""
    server = RpcServer(host)
    tasks: list[asyncio.Task[Any]] = []
    try:
        service = make_service(server)
        host.observe(service)
        await host.start()
        bound = await server.start(listen)
        tasks.append(asyncio.create_task(service.run(bound, reachable_at(bound, advertise))))
        tasks.append(asyncio.create_task(host.until_failed()))
        on_ready(bound)
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    finally:
        await server.stop()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await host.stop()


def reachable_at(bound: Address, advertised: Address | None) -> Address:
    """Where peers should dial a server. An advertised port of 0 stands for the bound one."""
    if advertised is not None:
        return Address(advertised.host, advertised.port or bound.port)
    if bound.host in ("0.0.0.0", "::"):
        return Address(socket.gethostname(), bound.port)
    return bound
