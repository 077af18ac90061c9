"""The dispatcher's live half: its calls, and its watch on silent peers."""

import asyncio
import logging
import secrets
from functools import partial

from google.protobuf.message import Message

from runtime.data import methods
from runtime.data.dispatcher.decide import iterations, readers, stock_datasets, workers
from runtime.data.dispatcher.decide.policy import Policy
from runtime.data.dispatcher.decide.shared_tasks import HeardFrom, settle
from runtime.data.dispatcher.pushes import Pusher, probe_stock_workers
from runtime.data.dispatcher.state import State
from runtime.data.dispatcher.status import describe
from runtime.data.tfdata.dispatcher import StockAdapter
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb
from runtime.wire.pb.status_pb2 import Status
from runtime.wire.server.liveness import Watchdog
from runtime.wire.server.rpc import Call, RpcServer
from runtime.wire.server.service import Endpoints, Service

log = logging.getLogger(__name__)

_HEARTBEATS_PER_TIMEOUT = 6


class Dispatcher(Service[State]):
    def __init__(self, server: RpcServer[State], policy: Policy) -> None:
        self._host = host = server.host
        self._policy = policy
        self._incarnation = 0
        self._pusher = Pusher(host)
        # A stock client sends no heartbeat before its first read, however long that takes.
        self._yet_to_read: set[int] = set()
        self._starved: dict[int, float] = {}  # By reader, as of its last report.
        lose = partial(workers.lose, policy)
        self._workers = Watchdog(host, policy.worker_timeout, lambda state: state.workers, lose)
        self._readers = Watchdog(
            host,
            policy.job_timeout,
            lambda s: s.readers.keys() - self._yet_to_read,
            readers.abandon,
        )
        self._stock = StockAdapter(server, policy, self._workers.heard, self._heard_reader)
        server.unary(methods.WORKER_HEARTBEAT, self._heartbeat)
        server.query(methods.GET_DATASET, workers.get_dataset)
        server.command(methods.REGISTER_DATASET, stock_datasets.register)
        server.unary(methods.OPEN_READER, self._open_reader)
        server.unary(methods.REPORT, self._report)
        server.command(methods.COMMIT, readers.commit)
        server.command(methods.CLOSE_READER, readers.close_reader)
        server.command(methods.OPEN_ITERATION, iterations.open_iteration)
        server.command(methods.ADVANCE, iterations.advance)
        server.command(methods.CLOSE_ITERATION, iterations.close_iteration)

    async def run(self, where: Endpoints) -> None:
        await asyncio.gather(
            self._workers.run(),
            self._readers.run(),
            self._stock.run(),
            probe_stock_workers(self._host, self._workers.timeout, self._workers.heard),
        )

    def describe(self, state: State) -> Status:
        return describe(state, self._workers.silent_seconds, self._starved)

    def recovered(self, state: State) -> None:
        self._incarnation = secrets.randbits(64)
        self._yet_to_read.clear()

    def committed(self, event: Message) -> None:
        match event:
            case pb.SplitDrawn():
                pass  # First, since most events of a busy dispatcher are these.
            case pb.TaskCreated():
                self._pusher.push(event.task.task, self._incarnation)
            case pb.TaskAcknowledged():
                self._pusher.push(event.task, self._incarnation)
            case pb.ReaderOpened() if not event.info.key:
                self._yet_to_read.add(event.reader)
            case pb.ReaderClosed():
                self._yet_to_read.discard(event.reader)
                self._starved.pop(event.reader, None)
            case _:
                _log(event)

    def dropped(self) -> None:
        self._pusher.cancel()

    def _heard_reader(self, reader: int) -> None:
        self._yet_to_read.discard(reader)
        self._readers.heard(reader)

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
        reply = await call.execute(readers.open_reader, request, data.OpenReaderResponse)
        reply.report_seconds = self._readers.timeout / _HEARTBEATS_PER_TIMEOUT
        return reply

    async def _report(self, request: data.ReportRequest, call: Call[State]) -> data.Done:
        self._heard_reader(request.reader)
        reply = await call.execute(readers.report, request, data.Done)
        self._starved[request.reader] = request.starved_seconds
        return reply


def _log(event: Message) -> None:
    match event:
        case pb.WorkerRegistered():
            log.info("worker %r is at %r", event.info.name, event.info.address)
        case pb.WorkerLost():
            log.warning("worker %r went silent, and has been retired", event.name)
        case pb.SplitsOrphaned(reissued=True):
            log.warning("job %r: the work of task %d will be done again", event.job, event.task)
        case pb.JobWarning():
            log.warning("job %r: %s", event.job, ascii(event.text)[1:-1])
        case pb.IterationClosed(outcome=data.OUTCOME_FAILED):
            log.warning("job %r failed: %r", event.job, event.failure.message.partition("\n")[0])
