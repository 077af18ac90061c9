"""The dispatcher's live half: its calls, its watch on silent peers, and its pushes to workers."""

import asyncio
import logging
import secrets
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import grpc
from google.protobuf.message import Message

from eventstore.status import StatusError
from runtime.data import methods
from runtime.data.dispatcher.decide import iterations, readers, workers
from runtime.data.dispatcher.state import State
from runtime.liveness import Watchdog
from runtime.wire.addresses import Address
from runtime.wire.calls import CHANNEL_OPTIONS
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb
from runtime.wire.server import Call, RpcServer
from runtime.wire.service import Service

log = logging.getLogger(__name__)

WORKER_TIMEOUT_SECONDS = 15.0
JOB_TIMEOUT_SECONDS = 120.0
_HEARTBEATS_PER_TIMEOUT = 6
_PUSH_SECONDS = 2.0
_MAX_PUSHES = 256


class Dispatcher(Service[State]):
    def __init__(self, server: RpcServer[State], worker_timeout: float, job_timeout: float) -> None:
        self._host = host = server.host
        self._incarnation = 0
        self._pushes: set[asyncio.Task[None]] = set()
        self._workers = Watchdog(host, worker_timeout, lambda state: state.workers, workers.lose)
        self._readers = Watchdog(host, job_timeout, lambda state: state.readers, readers.abandon)
        server.unary(methods.WORKER_HEARTBEAT, self._heartbeat)
        server.query(methods.GET_DATASET, workers.get_dataset)
        server.unary(methods.OPEN_READER, self._open_reader)
        server.unary(methods.REPORT, self._report)
        server.command(methods.COMMIT, readers.commit)
        server.command(methods.CLOSE_READER, readers.close_reader)
        server.command(methods.OPEN_ITERATION, iterations.open_iteration)
        server.command(methods.ADVANCE, iterations.advance)
        server.command(methods.CLOSE_ITERATION, iterations.close_iteration)

    async def run(self, bound: Address, advertised: Address) -> None:
        await asyncio.gather(self._workers.run(), self._readers.run())

    def recovered(self, state: State) -> None:
        self._incarnation = secrets.randbits(64)

    def committed(self, event: Message) -> None:
        match event:
            case pb.TaskCreated():
                self._in_background(self._push(event.task.task))
            case pb.TaskAcknowledged():
                self._in_background(self._push(event.task))
            case pb.WorkerRegistered():
                log.info("worker %r is at %r", event.info.name, event.info.address)
            case pb.WorkerLost():
                log.warning("worker %r went silent, and its work goes to the others", event.name)
            case pb.IterationClosed(outcome=data.OUTCOME_FAILED):
                log.warning(
                    "job %r failed: %r", event.job, event.failure.message.partition("\n")[0]
                )

    def dropped(self) -> None:
        for push in self._pushes:
            push.cancel()

    async def _heartbeat(
        self, request: data.WorkerHeartbeatRequest, call: Call[State]
    ) -> data.WorkerHeartbeatResponse:
        self._workers.heard(request.worker.worker)
        reply = await call.execute(workers.heartbeat, request, data.WorkerHeartbeatResponse)
        reply.interval_seconds = self._workers.timeout / _HEARTBEATS_PER_TIMEOUT
        reply.incarnation = self._incarnation
        return reply

    async def _open_reader(
        self, request: data.OpenReaderRequest, call: Call[State]
    ) -> data.OpenReaderResponse:
        reply = await call.execute(readers.open_reader, request, data.OpenReaderResponse)
        reply.report_seconds = self._readers.timeout / _HEARTBEATS_PER_TIMEOUT
        return reply

    async def _report(self, request: data.ReportRequest, call: Call[State]) -> data.Done:
        self._readers.heard(request.reader)
        return await call.execute(readers.report, request, data.Done)

    def _in_background(self, push: Coroutine[Any, Any, None]) -> None:
        if len(self._pushes) >= _MAX_PUSHES:
            push.close()
            return
        task = asyncio.create_task(push)
        self._pushes.add(task)
        task.add_done_callback(self._pushes.discard)

    async def _push(self, number: int) -> None:
        """A push only saves time: the next heartbeat brings whatever it fails to."""

        def find(state: State) -> tuple[data.TaskDef, str] | None:
            task = state.tasks.get(number)
            return None if task is None else (task, state.workers[task.worker].info.address)

        with suppress(StatusError, grpc.RpcError):
            if found := await self._host.read(find):
                request = data.ProcessTaskRequest(
                    task=found[0], incarnation=self._incarnation, stamp=self._host.stamp()
                )
                async with grpc.aio.insecure_channel(found[1], CHANNEL_OPTIONS) as channel:
                    push: Any = channel.unary_unary(methods.PROCESS_TASK.path)
                    await push(request.SerializeToString(), timeout=_PUSH_SECONDS)
