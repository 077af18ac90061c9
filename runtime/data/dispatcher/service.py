"""The dispatcher's live half: its calls, and its watch on silent peers."""

import logging
import math
import secrets
from collections.abc import Iterable
from functools import partial

from google.protobuf.message import Message

from eventstore.machine import Decide, Q, R
from runtime.data import methods
from runtime.data.dispatcher.decide import iterations, pools, readers, storage, workers
from runtime.data.dispatcher.decide.policy import Policy
from runtime.data.dispatcher.decide.shared_tasks import HeardFrom, settle
from runtime.data.dispatcher.pushes import Push, Pusher
from runtime.data.dispatcher.state import State
from runtime.data.dispatcher.status import describe
from runtime.wire.client.dialing import cluster_dialer
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb
from runtime.wire.pb.status_pb2 import Status
from runtime.wire.server.liveness import Watchdog
from runtime.wire.server.rpc import Call, RpcServer
from runtime.wire.server.service import Service

log = logging.getLogger(__name__)

_HEARTBEATS_PER_TIMEOUT = 6


class Dispatcher(Service[State]):
    def __init__(self, server: RpcServer[State], policy: Policy) -> None:
        self._host = host = server.host
        self._policy = policy
        self._incarnation = 0
        self._dialer = cluster_dialer()
        self._pusher = Pusher(host, self._make_push)
        self._starved: dict[int, float] = {}  # By reader, as of its last report.
        self._use = data.Use()
        lose = partial(workers.lose, policy)
        self._workers = Watchdog(host, policy.worker_timeout, lambda state: state.workers, lose)
        self._readers = Watchdog(host, policy.job_timeout, self._watched_readers, readers.abandon)

        server.unary(methods.WORKER_HEARTBEAT, self._heartbeat)
        server.query(methods.GET_DATASET, workers.get_dataset)
        server.unary(methods.OPEN_READER, self._open_reader)
        server.unary(methods.REPORT, self._report)
        server.unary(methods.RESCALE, self._rescale)
        server.command(methods.COMMIT, self._capped(readers.commit))
        server.command(methods.DELETE, storage.delete)
        server.command(methods.CLOSE_READER, readers.close_reader)
        server.command(methods.OPEN_ITERATION, iterations.open_iteration)
        server.command(methods.ADVANCE, iterations.advance)
        server.command(methods.CLOSE_ITERATION, iterations.close_iteration)

    def describe(self, state: State) -> Status:
        return describe(state, self._workers.silent_seconds, self._starved)

    def recovered(self, state: State) -> None:
        self._incarnation = secrets.randbits(64)

    def committed(self, event: Message) -> None:
        match event:
            case pb.SplitDrawn():
                pass  # First, since most events of a busy dispatcher are these.
            case pb.TaskCreated():
                self._pusher.push(event.task.task)
            case pb.TaskAcknowledged():
                self._pusher.push(event.task)
            case pb.ReaderClosed():
                self._starved.pop(event.reader, None)
            case _:
                _log(event)

    def _capped(self, rule: Decide[State, Q, R]) -> Decide[State, Q, R]:
        return storage.capped(self._policy.max_stored_bytes, rule)

    def _watched_readers(self, state: State) -> Iterable[int]:
        return state.readers

    def _make_push(self, state: State, task: data.TaskDef) -> Push:
        request = data.ProcessTaskRequest(task=task, incarnation=self._incarnation)
        address = state.workers[task.worker].info.address
        return Push(self._dialer, address, methods.PROCESS_TASK, request)

    async def _heartbeat(
        self, request: data.WorkerHeartbeatRequest, call: Call[State]
    ) -> data.WorkerHeartbeatResponse:
        self._workers.heard(request.worker.worker)
        await self._host.execute(partial(workers.heartbeat, self._policy), request)
        await self._host.execute(settle, HeardFrom(worker=request.worker.worker))
        reply = await self._host.read(lambda state: workers.instructions(state, request))
        reply.interval_seconds = self._workers.timeout / _HEARTBEATS_PER_TIMEOUT
        reply.incarnation = self._incarnation
        return reply

    async def _open_reader(
        self, request: data.OpenReaderRequest, call: Call[State]
    ) -> data.OpenReaderResponse:
        reply = await call.execute(
            self._capped(readers.open_reader), request, data.OpenReaderResponse
        )
        reply.report_seconds = self._readers.timeout / _HEARTBEATS_PER_TIMEOUT
        return reply

    async def _report(self, request: data.ReportRequest, call: Call[State]) -> data.Done:
        self._readers.heard(request.reader)
        reply = await call.execute(readers.report, request, data.Done)
        self._starved[request.reader] = request.starved_seconds
        for field, seconds in request.use.ListFields():
            if 0 < seconds < math.inf:
                setattr(self._use, field.name, getattr(self._use, field.name) + seconds)
        return reply

    async def _rescale(
        self, request: data.RescaleRequest, call: Call[State]
    ) -> data.RescaleResponse:
        await call.execute(partial(pools.rescale, self._policy), request, data.Done)
        reply = await self._host.read(pools.describe_workers)
        reply.use.CopyFrom(self._use)
        return reply


def _log(event: Message) -> None:
    match event:
        case pb.WorkerRegistered():
            log.info("worker %r is at %r", event.info.name, event.info.address)
        case pb.WorkerLost(ended=""):
            log.warning("worker %r went silent, and has been retired", event.name)
        case pb.SplitsOrphaned(reissued=True):
            log.warning("job %r: the work of task %d will be done again", event.job, event.task)
        case pb.JobWarning():
            log.warning("job %r: %s", event.job, ascii(event.text)[1:-1])
        case pb.IterationClosed(outcome=data.OUTCOME_FAILED):
            log.warning("job %r failed: %r", event.job, event.failure.message.partition("\n")[0])
