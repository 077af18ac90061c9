"""Serving a Python dataset to stock clients, which ask for one element at a time.

They keep no cursor, so here the worker does. What it had drawn is lost with its process, and the
dispatcher issues it again.
"""

import asyncio
import itertools
import math
from collections.abc import AsyncGenerator
from contextlib import aclosing

from google.protobuf.message import Message

from eventstore.hosting.tasks import TaskGroup
from eventstore.status import HISTORY_DIFFERS, Code, StatusError
from runtime.data.crashes import Failures
from runtime.data.encoding.frames import left_after, parse_frame
from runtime.data.errors import DataError
from runtime.data.pipeline.spans import Span
from runtime.data.tfdata.methods import GET_ELEMENT, GET_SPLIT
from runtime.data.worker import decide
from runtime.data.worker.service import DataWorker
from runtime.data.worker.state import State
from runtime.errors import invalid
from runtime.wire.addresses import Address
from runtime.wire.client.retry import Backoff
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import stock_data_pb2 as stock
from runtime.wire.pb.data_worker_events_pb2 import TaskDropped, TaskFinished
from runtime.wire.server.rpc import RpcServer


class DataWorkerWithTfData(DataWorker):
    def __init__(
        self,
        server: RpcServer[State],
        dispatcher: list[Address],
        token: str,
        transfer: Address | None,
    ) -> None:
        super().__init__(server, dispatcher, token, transfer)
        self._feeds: dict[int, _Feed] = {}
        server.unary(GET_ELEMENT, lambda request, call: self._get_element(request))

    def committed(self, event: Message) -> None:
        super().committed(event)
        if isinstance(event, TaskFinished | TaskDropped) and event.task in self._feeds:
            self._feeds.pop(event.task).close()

    def dropped(self) -> None:
        while self._feeds:
            self._feeds.popitem()[1].close()
        super().dropped()

    async def _get_element(self, request: stock.GetElementRequest) -> stock.GetElementResponse:
        task = await self._host.read(lambda state: decide.find_stock_task(state, request.task))
        if task is not None:
            if task.task in self._reporter.interrupted:
                raise StatusError(Code.UNAVAILABLE, f"task {task.task} was cut short by a restart")
            if task.task not in self._feeds:
                self._feeds[task.task] = _Feed(self._elements(task), self._host.tasks)
            if (element := await self._feeds[task.task].next()) is not None:
                return stock.GetElementResponse(element=element)
            await self._host.execute(decide.finish, task.task)
        return stock.GetElementResponse(end_of_sequence=True)

    async def _elements(self, task: data.TaskDef) -> AsyncGenerator[bytes]:
        drawn = itertools.count(1)
        async for span in self._spans(task):
            failures = Failures(lambda index: f"the record with source index {index}")
            request = data.ReadRequest(key=task.task, needed=next(drawn))
            backoff = Backoff()
            while not span.is_empty:
                request.span.CopyFrom(data.Span(**span._asdict()))
                try:
                    definition = await self._reporter.dataset(task.dataset)
                    async with aclosing(self._runners.frames(definition, request)) as frames:
                        async for frame in frames:
                            chunk, pieces = parse_frame(frame, task.task)
                            failures.note_progress()
                            span = left_after(span, chunk)
                            for element in (v for piece in pieces for v in piece.values):
                                yield element
                            if chunk.HasField("failure"):
                                failures.judge(chunk.failure)
                except StatusError as error:  # The runner was replaced, or a server is away.
                    failures.judge_error(error)
                    await self._host.clock.sleep(backoff.next_pause())

    async def _spans(self, task: data.TaskDef) -> AsyncGenerator[Span]:
        epoch = task.stock.epoch
        if task.stock.sharding == stock.DYNAMIC:
            while (split := await self._draw_split(task.task)) is not None:
                yield Span(epoch, split, 0, 0, split + 1, 0)
        else:
            yield Span(epoch, 0, 0, 0, task.stock.splits, 0)

    async def _draw_split(self, task: int) -> int | None:
        """With a request id, so that unlike a stock worker we lose none to a lost reply."""
        request = stock.GetSplitRequest(task=task)
        try:
            reply = await self._reporter.dispatcher.call(GET_SPLIT, request, max_outage=math.inf)
        except StatusError as error:
            if HISTORY_DIFFERS in error.payloads:
                await asyncio.Event().wait()  # Until the next heartbeat drops this task.
            raise DataError(f"the dispatcher gave no split: {error}") from None
        return None if reply.end_of_splits else int.from_bytes(reply.split.tensor_content, "little")


class _Feed:
    """Runs a task's elements in a task of its own, so that a call that is cancelled spoils none."""

    def __init__(self, elements: AsyncGenerator[bytes], tasks: TaskGroup) -> None:
        self._queue: asyncio.Queue[bytes | None] = asyncio.Queue(maxsize=1)
        self._error: StatusError | None = None
        self._pump = tasks.start(self._run(elements))
        self._pump.add_done_callback(self._ended)

    async def next(self) -> bytes | None:
        element = await self._queue.get()
        if element is None:
            self._queue.put_nowait(None)  # For the next caller.
            if self._error is not None:
                raise self._error.with_traceback(None)
        return element

    def close(self) -> None:
        self._pump.cancel()

    def _ended(self, pump: asyncio.Task[None]) -> None:
        if pump.cancelled() or pump.exception():
            self._error = StatusError(Code.UNAVAILABLE, "the task was taken from this worker")
            if self._queue.full():
                self._queue.get_nowait()
            self._queue.put_nowait(None)

    async def _run(self, elements: AsyncGenerator[bytes]) -> None:
        try:
            async with aclosing(elements):
                async for element in elements:
                    await self._queue.put(element)
        except DataError as error:
            self._error = invalid(str(error))
        await self._queue.put(None)
