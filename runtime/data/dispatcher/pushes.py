"""The calls that the dispatcher makes to workers. All may fail: heartbeats make up for them."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

import grpc
from google.protobuf.message import Message

from eventstore.hosting.host import Host
from eventstore.status import StatusError
from runtime.data import methods
from runtime.data.dispatcher.state import State
from runtime.data.tfdata import methods as stock_methods
from runtime.data.tfdata.views import task_definition
from runtime.wire.client.dialing import PLAINTEXT, UNHURRIED, Dialer, cluster_dialer
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import stock_data_pb2 as stock

_PUSH_SECONDS = 5.0
_PUSHES_AT_ONCE = 32  # Each may carry a whole graph.
_MAX_WAITING_PUSHES = 65_536
_PROBES_PER_TIMEOUT = 4


class Pusher:
    """Tells a worker of a task now, rather than at its next heartbeat."""

    def __init__(self, host: Host[State]) -> None:
        self._host = host
        self._dialer = cluster_dialer()
        self._pushes: set[asyncio.Task[None]] = set()
        self._turns = asyncio.Semaphore(_PUSHES_AT_ONCE)

    def push(self, task: int, incarnation: int) -> None:
        if len(self._pushes) < _MAX_WAITING_PUSHES:
            push = asyncio.create_task(self._push(task, incarnation))
            self._pushes.add(push)
            push.add_done_callback(self._pushes.discard)

    def cancel(self) -> None:
        for push in self._pushes:
            push.cancel()

    async def _push(self, number: int, incarnation: int) -> None:
        def find(state: State) -> tuple[str, data.TaskDef | stock.TaskDef] | None:
            if (task := state.tasks.get(number)) is None:
                return None
            worker = state.workers[task.worker].info
            is_stock = worker.HasField("stock")
            return worker.address, task_definition(state, task) if is_stock else task

        async with self._turns:
            with suppress(StatusError):
                match await self._host.read(find):
                    case address, stock.TaskDef() as task:
                        pushed = stock.ProcessTaskRequest(task=task)
                        await _call(PLAINTEXT, address, stock_methods.PROCESS_TASK.path, pushed)
                    case address, data.TaskDef() as task:
                        request = data.ProcessTaskRequest(
                            task=task, incarnation=incarnation, stamp=self._host.stamp()
                        )
                        await _call(self._dialer, address, methods.PROCESS_TASK.path, request)


async def probe_stock_workers(
    host: Host[State], worker_timeout: float, heard: Callable[[str], None]
) -> NoReturn:
    """Stock workers beat every 30 s, far too seldom to go by. So we ask them."""
    interval = worker_timeout / _PROBES_PER_TIMEOUT

    async def probe(address: str) -> None:
        path = stock_methods.GET_WORKER_TASKS.path
        if await _call(PLAINTEXT, address, path, stock.Empty(), 2 * interval):
            heard(address)

    def addresses(state: State) -> list[str]:
        return [key for key, worker in state.workers.items() if worker.info.HasField("stock")]

    async with asyncio.TaskGroup() as probes:
        while True:
            with suppress(StatusError):
                for address in await host.read(addresses):
                    probes.create_task(probe(address))
            await host.clock.sleep(interval)


async def _call(
    dialer: Dialer, address: str, path: str, request: Message, timeout: float = _PUSH_SECONDS
) -> bool:
    try:
        async with dialer.aio_channel(address, UNHURRIED) as channel:
            call: Any = channel.unary_unary(path)
            await call(request.SerializeToString(), timeout=timeout, metadata=dialer.metadata)
    except grpc.RpcError:
        return False
    return True
