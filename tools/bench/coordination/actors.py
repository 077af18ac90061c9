"""The timed processes of the benchmarks of rendezvous: `actors KIND ARGUMENT…`.

Each prints a line when it is ready, and then one for each line of its input, once it has acted.
"""

import asyncio
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from runtime.coordination import methods
from runtime.coordination.torchrun.node import Node, Terms
from runtime.processes import allow_many_connections
from runtime.wire.addresses import parse_addresses
from runtime.wire.client.peer import AsyncPeer
from runtime.wire.pb import coordination_pb2 as pb

_HOLD_SECONDS = 60.0


def orders() -> Iterator[str]:
    print("ready", flush=True)
    for line in sys.stdin:
        yield line.strip()
        print("done", flush=True)


def rank(number: str, world_size: str) -> None:
    """Given a store's port, makes a group as a script under torchrun does. Given none, ends it."""
    import torch
    import torch.distributed as dist

    os.environ.update(RANK=number, WORLD_SIZE=world_size, MASTER_ADDR="127.0.0.1")
    os.environ.update(TORCHELASTIC_USE_AGENT_STORE="True", GLOO_SOCKET_IFNAME="lo")
    for port in orders():
        if port:
            os.environ["MASTER_PORT"] = port
            dist.init_process_group("gloo")
            dist.all_reduce(torch.ones(1))
        else:
            dist.destroy_process_group()


def our_nodes(address: str, count: str, total: str) -> None:
    """Given a run's id, they all join it, each on a connection of its own."""

    async def join(run: str) -> list[Node]:
        terms = Terms(run=run, min_nodes=int(total), max_nodes=int(total))
        nodes = [Node(parse_addresses(address), terms) for _ in range(int(count))]
        await asyncio.gather(*(node.join() for node in nodes))
        return nodes

    loop = asyncio.new_event_loop()
    _members = [loop.run_until_complete(join(run)) for run in orders()]
    os._exit(0)


def stock_nodes(address: str, count: str, total: str) -> None:
    from torch.distributed.elastic.rendezvous import RendezvousParameters
    from torch.distributed.elastic.rendezvous.registry import get_rendezvous_handler

    # Or the first node would start a second store, for trainers that there are none of.
    os.environ["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"

    def join(run: str) -> Any:
        settings = {"local_addr": "127.0.0.1", "is_host": False, "join_timeout": 3600}
        parameters = RendezvousParameters("c10d", address, run, int(total), int(total), **settings)
        handler = get_rendezvous_handler(parameters)
        return handler, handler.next_rendezvous()

    threads = ThreadPoolExecutor(int(count))
    _members = [list(threads.map(join, [run] * int(count))) for run in orders()]
    os._exit(0)


def tasks(address: str, count: str, first: str) -> None:
    """They all exchange a kilobyte of devices, each on a connection of its own.

    These are coroutines. As many agents, with their threads, would starve the coordinator.
    """

    async def exchange(index: int) -> None:
        peer = AsyncPeer("coordinator", parse_addresses(address))
        task, devices = pb.TaskId(job="worker", index=index), pb.Devices(devices=[bytes(1000)])
        await peer.call(methods.REGISTER, pb.IncarnationRequest(registering=task, incarnation=1))
        request = pb.WaitForAllTasksRequest(source=task, devices=devices)
        await peer.call(methods.WAIT_FOR_ALL, request, hold=_HOLD_SECONDS)

    async def exchange_all() -> None:
        await asyncio.gather(*map(exchange, range(int(first), int(first) + int(count))))

    loop = asyncio.new_event_loop()
    for _ in orders():
        loop.run_until_complete(exchange_all())
    os._exit(0)


if __name__ == "__main__":
    allow_many_connections()
    globals()[sys.argv[1]](*sys.argv[2:])
