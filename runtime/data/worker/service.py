"""The data worker's live half: its calls, and the reads that it has open."""

import asyncio
from contextlib import aclosing, suppress

from google.protobuf.message import Message

from eventstore.status import Code, StatusError
from runtime.data import methods
from runtime.data.encoding.programs import NEEDS_PROGRAM, is_withheld, restored
from runtime.data.errors import DataError
from runtime.data.worker import decide
from runtime.data.worker.reporter import Reporter
from runtime.data.worker.runners import Runners
from runtime.data.worker.state import State
from runtime.errors import require
from runtime.wire.addresses import Address
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import data_worker_events_pb2 as pb
from runtime.wire.pb import status_pb2 as status
from runtime.wire.server.rpc import Call, RpcServer, Send
from runtime.wire.server.service import Endpoints, Service, reachable_at

# A reader often learns of a task a moment before its worker does.
_TASK_WAIT_SECONDS = 0.5


class DataWorker(Service[State]):
    def __init__(
        self,
        server: RpcServer[State],
        dispatcher: list[Address],
        token: str,
        transfer: Address | None,
    ) -> None:
        self._host = server.host
        self._transfer = transfer
        self._reporter = Reporter(server.host, dispatcher)
        self._runners = Runners(server.host, token)
        self._token = token
        self._given: dict[str, data.DatasetDef] = {}  # With their withheld programs, by dataset.
        self._task_arrived = asyncio.Event()
        server.unary(methods.GIVE_PROGRAM, self._take_program)
        server.unary(methods.PROCESS_TASK, self._process_task)
        server.query(methods.GET_WORKER_TASKS, decide.list_tasks)
        server.streaming(methods.READ.path, data.ReadRequest, self._read)

    async def run(self, where: Endpoints) -> None:
        transfer = reachable_at(where.bound, self._transfer or where.advertised)
        await self._reporter.run(
            data.WorkerInfo(
                worker=self._host.identity,
                name=self._host.stream,
                address=str(where.advertised),
                transfer_address=str(transfer),
                stock_address=str(where.stock or ""),
            )
        )

    def describe(self, state: State) -> status.Status:
        mine = status.DataWorker(
            task_count=len(state.running),
            dataset_count=len(state.datasets),
            dispatcher=self._reporter.dispatcher.addresses,
            dispatcher_trouble=self._reporter.dispatcher.trouble,
        )
        return status.Status(data_worker=mine)

    def recovered(self, state: State) -> None:
        self._host.tasks.repeat(self._runners.watch, every=1)
        self._reporter.interrupted = {n for n, t in state.running.items() if t.HasField("stock")}

    def committed(self, event: Message) -> None:
        match event:
            case pb.TaskAccepted():
                self._task_arrived.set()
                self._task_arrived = asyncio.Event()
            case pb.TaskFinished():
                self._reporter.hurry()
            case pb.DatasetDiscarded():
                self._runners.discard(event.dataset)
                self._given.pop(event.dataset, None)
            case pb.DispatcherChanged():
                self.dropped()

    def dropped(self) -> None:
        self._runners.stop_all()
        self._given.clear()

    async def _process_task(self, request: data.ProcessTaskRequest, call: Call[State]) -> data.Done:
        self._reporter.check_push(request)
        return await self._host.execute(decide.process_task, request, cause="push")

    async def _take_program(self, request: data.GiveProgramRequest, call: Call[State]) -> data.Done:
        stored = await self._reporter.dataset(request.dataset)
        require(is_withheld(stored), "that dataset has its program")
        try:
            self._given[request.dataset] = restored(stored, request.program, self._token)
        except DataError as error:
            raise StatusError(Code.PERMISSION_DENIED, str(error)) from None
        return data.Done()

    async def _read(self, request: data.ReadRequest, send: Send) -> None:
        task = await self._find_task(request)
        definition = self._given.get(task.dataset) or await self._reporter.dataset(task.dataset)
        if is_withheld(definition):
            raise StatusError(Code.ABORTED, "it lacks the pipeline", {NEEDS_PROGRAM: b""})
        async with aclosing(self._runners.frames(definition, request)) as frames:
            async for frame in frames:
                await send(frame)

    async def _find_task(self, request: data.ReadRequest) -> data.TaskDef:
        with suppress(TimeoutError):
            async with asyncio.timeout(_TASK_WAIT_SECONDS):
                while True:
                    arrived = self._task_arrived
                    if task := await self._host.read(lambda s: decide.find_task(s, request)):
                        return task
                    self._reporter.hurry()
                    await arrived.wait()
        raise StatusError(Code.UNAVAILABLE, f"task {request.task} is not known here yet")
