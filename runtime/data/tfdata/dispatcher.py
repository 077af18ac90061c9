"""The dispatcher, with `/tensorflow.data.DispatcherService/` as an adapter on its own model."""

import asyncio
import secrets
from collections.abc import Iterable
from functools import partial

from google.protobuf.message import Message

from eventstore.status import Code, StatusError
from runtime.data.dispatcher.decide.policy import Policy
from runtime.data.dispatcher.decide.shared_exits import consumers_of
from runtime.data.dispatcher.decide.shared_tasks import HeardFrom, settle
from runtime.data.dispatcher.pushes import Push
from runtime.data.dispatcher.service import Dispatcher
from runtime.data.dispatcher.state import State
from runtime.data.methods import REGISTER_DATASET as REGISTER_PYTHON_DATASET
from runtime.data.tfdata import graphs, methods, views
from runtime.data.tfdata.decide import clients, datasets, rounds, splits, workers
from runtime.data.tfdata.removals import Removals
from runtime.errors import require
from runtime.wire.client.dialing import PLAINTEXT
from runtime.wire.client.links import try_once
from runtime.wire.pb import dispatcher_events_pb2 as pb
from runtime.wire.pb import stock_data_pb2 as stock
from runtime.wire.pb.data_pb2 import TaskDef
from runtime.wire.server.liveness import Watchdog
from runtime.wire.server.rpc import Call, RpcServer

PROTOCOL_VERSION = 9  # Stock peers refuse any other.
_PROBES_PER_TIMEOUT = 4


class DispatcherWithTfData(Dispatcher):
    def __init__(self, server: RpcServer[State], policy: Policy) -> None:
        super().__init__(server, policy)
        self._removals = Removals()
        self._probe_seconds = policy.worker_timeout / _PROBES_PER_TIMEOUT
        # A stock client sends no heartbeat before its first read, however long that takes.
        self._yet_to_read: set[int] = set()
        idle, timeout = partial(clients.idle_iterations, policy), policy.iteration_timeout
        Watchdog(self._host, timeout, idle, clients.collect_iteration)
        Watchdog(self._host, timeout, clients.unclaimed_jobs, clients.collect_job)

        server.command(REGISTER_PYTHON_DATASET, self._capped(datasets.register))
        version = stock.GetVersionResponse(version=PROTOCOL_VERSION)
        config = stock.GetConfigResponse(config={"deployment_mode": policy.deployment_mode})
        server.query(methods.GET_VERSION, lambda state, request: version)
        server.query(methods.GET_CONFIG, lambda state, request: config)
        server.query(methods.GET_WORKERS, views.list_workers)
        server.unary(methods.REGISTER_DATASET, self._register)
        server.query(methods.GET_METADATA, datasets.get_metadata)
        server.query(methods.GET_GRAPH, datasets.get_graph)
        server.command(methods.DISABLE_COMPRESSION, datasets.decide_compression)
        server.command(methods.OPEN_JOB, clients.open_job)
        server.command(methods.JOIN_ITERATION, partial(clients.join, policy))
        server.unary(methods.CLIENT_HEARTBEAT, self._client_heartbeat)
        server.command(methods.RELEASE_CLIENT, clients.release)
        server.unary(methods.MAYBE_REMOVE_TASK, self._maybe_remove_task)
        server.unary(methods.WORKER_HEARTBEAT, self._worker_heartbeat)
        server.unary(methods.WORKER_UPDATE, self._worker_update)
        server.command(methods.GET_SPLIT, splits.get_split)
        for method in methods.SNAPSHOT_CALLS:
            server.unary(method, _refuse_snapshots)

    def recovered(self, state: State) -> None:
        super().recovered(state)
        self._yet_to_read.clear()
        self._host.tasks.repeat(self._probe_workers, every=self._probe_seconds)

    def committed(self, event: Message) -> None:
        super().committed(event)
        if isinstance(event, pb.ReaderOpened) and not event.info.key:
            self._yet_to_read.add(event.reader)
        elif isinstance(event, pb.ReaderClosed):
            self._yet_to_read.discard(event.reader)

    def _watched_readers(self, state: State) -> Iterable[int]:
        return state.readers.keys() - self._yet_to_read

    def _make_push(self, state: State, task: TaskDef) -> Push:
        worker = state.workers[task.worker].info
        if not worker.HasField("stock"):
            return super()._make_push(state, task)
        request = stock.ProcessTaskRequest(task=views.task_definition(state, task))
        return Push(PLAINTEXT, worker.address, methods.PROCESS_TASK, request)

    async def _probe_workers(self) -> None:
        """Stock workers beat every 30 s, far too seldom to go by. So we ask them."""

        def addresses(state: State) -> list[str]:
            return [key for key, worker in state.workers.items() if worker.info.HasField("stock")]

        async def probe(address: str) -> None:
            seconds = 2 * self._probe_seconds
            if await try_once(PLAINTEXT, address, methods.GET_WORKER_TASKS, stock.Empty(), seconds):
                self._workers.heard(address)

        for address in await self._host.read(addresses):
            self._host.tasks.start(probe(address))

    async def _register(
        self, request: stock.RegisterDatasetRequest, call: Call[State]
    ) -> stock.DatasetId:
        dataset = request.dataset if request.HasField("dataset") else secrets.token_hex(12)
        definition = await asyncio.to_thread(graphs.define, request, dataset)
        return await self._host.execute(self._capped(datasets.register), definition)

    async def _client_heartbeat(
        self, request: stock.ClientHeartbeatRequest, call: Call[State]
    ) -> stock.ClientHeartbeatResponse:
        self._yet_to_read.discard(request.client)
        self._readers.heard(request.client)
        await self._host.execute(settle, HeardFrom(client=request.client))
        await self._host.execute(rounds.negotiate, request)
        reply = await self._host.read(lambda s: views.client_instructions(s, request.client))
        reply.deployment_mode = self._policy.deployment_mode
        return reply

    async def _maybe_remove_task(
        self, request: stock.MaybeRemoveTaskRequest, call: Call[State]
    ) -> stock.MaybeRemoveTaskResponse:
        def consumers_now(state: State) -> int | None:
            return consumers_of(state, request.task)

        if (consumers := await self._host.read(consumers_now)) is not None:
            if not consumers:
                raise StatusError(Code.FAILED_PRECONDITION, "the job has no coordinated reads")
            require(0 <= request.consumer < consumers, f"there is no consumer {request.consumer}")
            remove = partial(self._host.execute, partial(rounds.remove, self._policy), request.task)
            await self._removals.wait(request, consumers, remove)
        return stock.MaybeRemoveTaskResponse(removed=await self._host.read(consumers_now) is None)

    async def _worker_heartbeat(
        self, request: stock.WorkerHeartbeatRequest, call: Call[State]
    ) -> stock.WorkerHeartbeatResponse:
        self._workers.heard(request.address)
        await self._host.execute(partial(workers.heartbeat, self._policy), request)
        await self._host.execute(settle, HeardFrom(worker=request.address))
        return await self._host.read(lambda state: views.worker_instructions(state, request))

    async def _worker_update(
        self, request: stock.WorkerUpdateRequest, call: Call[State]
    ) -> stock.Empty:
        reply = await self._host.execute(workers.update, request)
        await self._host.execute(settle, HeardFrom(worker=request.address))
        return reply


async def _refuse_snapshots(request: stock.Empty, call: Call[State]) -> stock.Empty:
    raise StatusError(
        Code.UNIMPLEMENTED,
        "a Perdure dispatcher does not write distributed snapshots. "
        "Use Dataset.save, or a stock dispatcher for that job.",
    )
