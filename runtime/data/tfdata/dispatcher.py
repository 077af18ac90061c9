"""The calls of stock workers and clients, and the watch on those that fall silent."""

import asyncio
import secrets
from collections.abc import Callable
from functools import partial

from eventstore.status import Code, StatusError
from runtime.data.dispatcher.decide import rounds, splits, stock_clients, stock_datasets, workers
from runtime.data.dispatcher.decide.policy import Policy
from runtime.data.dispatcher.decide.shared_tasks import HeardFrom, settle
from runtime.data.dispatcher.state import State
from runtime.data.tfdata import graphs, methods, views
from runtime.data.tfdata.removals import Removals
from runtime.errors import require
from runtime.wire.pb import stock_data_pb2 as stock
from runtime.wire.server.liveness import Watchdog
from runtime.wire.server.rpc import Call, RpcServer

PROTOCOL_VERSION = 9  # Stock peers refuse any other.


class StockAdapter:
    def __init__(
        self,
        server: RpcServer[State],
        policy: Policy,
        heard_worker: Callable[[str], None],
        heard_client: Callable[[int], None],
    ) -> None:
        self._host, self._policy = server.host, policy
        self._heard_worker, self._heard_client = heard_worker, heard_client
        self._removals = Removals()
        version = stock.GetVersionResponse(version=PROTOCOL_VERSION)
        config = stock.GetConfigResponse(config={"deployment_mode": policy.deployment_mode})
        server.query(methods.GET_VERSION, lambda state, request: version)
        server.query(methods.GET_CONFIG, lambda state, request: config)
        server.query(methods.GET_WORKERS, views.list_workers)
        server.unary(methods.REGISTER_DATASET, self._register)
        server.query(methods.GET_METADATA, stock_datasets.get_metadata)
        server.query(methods.GET_GRAPH, stock_datasets.get_graph)
        server.command(methods.DISABLE_COMPRESSION, stock_datasets.decide_compression)
        server.command(methods.OPEN_JOB, stock_clients.open_job)
        server.command(methods.JOIN_ITERATION, partial(stock_clients.join, policy))
        server.unary(methods.CLIENT_HEARTBEAT, self._client_heartbeat)
        server.command(methods.RELEASE_CLIENT, stock_clients.release)
        server.unary(methods.MAYBE_REMOVE_TASK, self._maybe_remove_task)
        server.unary(methods.WORKER_HEARTBEAT, self._worker_heartbeat)
        server.unary(methods.WORKER_UPDATE, self._worker_update)
        server.command(methods.GET_SPLIT, splits.get_split)
        for method in methods.SNAPSHOT_CALLS:
            server.unary(method, _refuse_snapshots)

    async def run(self) -> None:
        host, policy = self._host, self._policy
        idle = partial(stock_clients.idle_iterations, policy)
        unclaimed = stock_clients.unclaimed_jobs
        await asyncio.gather(
            Watchdog(host, policy.iteration_timeout, idle, stock_clients.collect_iteration).run(),
            Watchdog(host, policy.iteration_timeout, unclaimed, stock_clients.collect_job).run(),
        )

    async def _register(
        self, request: stock.RegisterDatasetRequest, call: Call[State]
    ) -> stock.DatasetId:
        dataset = request.dataset if request.HasField("dataset") else secrets.token_hex(12)
        definition = await asyncio.to_thread(graphs.define, request, dataset)
        return await self._host.execute(stock_datasets.register, definition)

    async def _client_heartbeat(
        self, request: stock.ClientHeartbeatRequest, call: Call[State]
    ) -> stock.ClientHeartbeatResponse:
        self._heard_client(request.client)
        await self._host.execute(settle, HeardFrom(client=request.client))
        await self._host.execute(rounds.negotiate, request)
        reply = await self._host.read(lambda s: views.client_instructions(s, request.client))
        reply.deployment_mode = self._policy.deployment_mode
        return reply

    async def _maybe_remove_task(
        self, request: stock.MaybeRemoveTaskRequest, call: Call[State]
    ) -> stock.MaybeRemoveTaskResponse:
        def consumers_now(state: State) -> int | None:
            return rounds.consumers_of(state, request.task)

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
        self._heard_worker(request.address)
        await self._host.execute(partial(workers.stock_heartbeat, self._policy), request)
        await self._host.execute(settle, HeardFrom(worker=request.address))
        return await self._host.read(lambda state: views.worker_instructions(state, request))

    async def _worker_update(
        self, request: stock.WorkerUpdateRequest, call: Call[State]
    ) -> stock.Empty:
        reply = await self._host.execute(workers.stock_update, request)
        await self._host.execute(settle, HeardFrom(worker=request.address))
        return reply


async def _refuse_snapshots(request: stock.Empty, call: Call[State]) -> stock.Empty:
    raise StatusError(
        Code.UNIMPLEMENTED,
        "a Perdure dispatcher does not write distributed snapshots. "
        "Use Dataset.save, or a stock dispatcher for that job.",
    )
