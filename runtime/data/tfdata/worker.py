"""Serving a Python dataset to stock clients, which ask for one element at a time.

They keep no cursor, so here the worker does. What it had drawn is lost with its process, and the
dispatcher issues it again.
"""

import asyncio
import itertools
from collections.abc import AsyncGenerator
from contextlib import aclosing

from eventstore.hosting.host import Host
from eventstore.status import Code, StatusError
from runtime.data.crashes import Failures
from runtime.data.encoding.frames import parse_frame
from runtime.data.errors import DataError
from runtime.data.pipeline.order import left_after
from runtime.data.pipeline.spans import Span
from runtime.data.worker import decide
from runtime.data.worker.reporter import Reporter
from runtime.data.worker.runners import Runners
from runtime.data.worker.state import State
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import stock_data_pb2 as stock

_RETRY_SECONDS = 0.2


class StockReads:
    def __init__(self, host: Host[State], reporter: Reporter, runners: Runners) -> None:
        self._host, self._reporter, self._runners = host, reporter, runners
        self._feeds: dict[int, _Feed] = {}

    async def get_element(self, request: stock.GetElementRequest) -> stock.GetElementResponse:
        task = await self._host.read(lambda state: decide.find_stock_task(state, request.task))
        if task is not None:
            if task.task in self._reporter.interrupted:
                raise StatusError(Code.UNAVAILABLE, f"task {task.task} was cut short by a restart")
            if task.task not in self._feeds:
                self._feeds[task.task] = _Feed(self._elements(task))
            if (element := await self._feeds[task.task].next()) is not None:
                return stock.GetElementResponse(element=element)
            await self._host.execute(decide.finish, task.task)
        return stock.GetElementResponse(end_of_sequence=True)

    def close(self, task: int) -> None:
        if (feed := self._feeds.pop(task, None)) is not None:
            feed.close()

    def close_all(self) -> None:
        for task in list(self._feeds):
            self.close(task)

    async def _elements(self, task: data.TaskDef) -> AsyncGenerator[bytes]:
        drawn = itertools.count(1)
        async for span in self._spans(task):
            failures = Failures(lambda index: f"the record with source index {index}")
            request = data.ReadRequest(key=task.task, needed=next(drawn))
            while not span.is_empty:
                request.span.CopyFrom(data.Span(**span._asdict()))
                try:
                    definition = await self._reporter.dataset(task.dataset)
                    async with aclosing(self._runners.frames(definition, request)) as frames:
                        async for frame in frames:
                            chunk, pieces = parse_frame(frame, task.task)
                            span = left_after(span, pieces)
                            for element in (v for piece in pieces for v in piece.values):
                                yield element
                            if chunk.HasField("failure"):
                                failures.judge(chunk.failure)
                except StatusError:  # The runner was replaced, or a server is away.
                    await self._host.clock.sleep(_RETRY_SECONDS)

    async def _spans(self, task: data.TaskDef) -> AsyncGenerator[Span]:
        epoch = task.stock.epoch
        if task.stock.sharding == stock.DYNAMIC:
            while (split := await self._reporter.draw_split(task.task)) is not None:
                yield Span(epoch, split, 0, 0, split + 1, 0)
        else:
            yield Span(epoch, 0, 0, 0, task.stock.splits, 0)


class _Feed:
    """Runs a task's elements in a task of its own, so that a call that is cancelled spoils none."""

    def __init__(self, elements: AsyncGenerator[bytes]) -> None:
        self._queue: asyncio.Queue[bytes | None] = asyncio.Queue(maxsize=1)
        self._error: StatusError | None = None
        self._pump = asyncio.create_task(self._run(elements))

    async def next(self) -> bytes | None:
        element = await self._queue.get()
        if element is None:
            self._queue.put_nowait(None)  # For the next caller.
            if self._error is not None:
                raise self._error.with_traceback(None)
        return element

    def close(self) -> None:
        if not self._pump.done():
            self._pump.cancel()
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
            self._error = StatusError(Code.INVALID_ARGUMENT, str(error))
        await self._queue.put(None)
