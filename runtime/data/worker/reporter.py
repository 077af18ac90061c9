"""A data worker's side of its conversation with the dispatcher."""

import asyncio
import functools
import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from eventstore import failpoints
from eventstore.hosting.environment import SerialThread
from eventstore.hosting.host import Host
from eventstore.status import HISTORY_DIFFERS, Code, StatusError
from runtime.data import methods
from runtime.data.errors import DataError
from runtime.data.tfdata.methods import GET_SPLIT
from runtime.data.worker import decide
from runtime.data.worker.state import State
from runtime.wire.addresses import Address
from runtime.wire.client.peer import Peer, riding_out_outages
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb.data_worker_events_pb2 import DispatcherChanged
from runtime.wire.pb.stock_data_pb2 import GetSplitRequest

log = logging.getLogger(__name__)

_CALL_SECONDS = 5.0
_DOWNLOAD_SECONDS = 60.0
_RETRY_SECONDS = 0.2


class Reporter:
    def __init__(self, host: Host[State], dispatcher: Sequence[Address]) -> None:
        self._host = host
        self._peer = Peer("dispatcher", dispatcher, timeout=_CALL_SECONDS)
        self._heartbeats = SerialThread("heartbeats")
        self._downloads = SerialThread("downloads")  # So that a large one delays no heartbeat.
        self._downloading = asyncio.Lock()
        self._hurry = asyncio.Event()
        # Stock clients' tasks from before a restart. The dispatcher must see that they are gone.
        self.interrupted: set[int] = set()
        # The dispatcher process that has checked our history against its own.
        self._incarnation: int | None = None

    @property
    def dispatcher(self) -> Peer:
        return self._peer

    def hurry(self) -> None:
        """Send the next heartbeat now."""
        self._hurry.set()

    async def run(self, info: data.WorkerInfo) -> NoReturn:
        try:
            while True:
                self._hurry.clear()
                pause = _RETRY_SECONDS
                with riding_out_outages():  # Of our own journal, or of the dispatcher.
                    pause = await self._beat(info)
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await self._hurry.wait()
        finally:
            self._peer.close()
            self._heartbeats.close()
            self._downloads.close()

    def check_push(self, request: data.ProcessTaskRequest) -> None:
        if request.incarnation != self._incarnation or request.task.worker != self._host.identity:
            self.hurry()
            raise StatusError(Code.UNAVAILABLE, "this worker has yet to register with the caller")

    async def dataset(self, dataset: str) -> data.DatasetDef:
        """A pipeline, from our own journal, or else fetched and journaled."""
        async with self._downloading:
            definition = await self._host.read(lambda state: state.datasets.get(dataset))
            if definition is None:
                request = data.GetDatasetRequest(dataset=dataset)
                fetch = functools.partial(self._peer.call, timeout=_DOWNLOAD_SECONDS)
                try:
                    definition = await self._downloads.run(fetch, methods.GET_DATASET, request)
                except StatusError as error:
                    raise StatusError(Code.UNAVAILABLE, error.message) from None
                await self._host.execute(decide.store_dataset, definition)
            return definition

    async def draw_split(self, task: int) -> int | None:
        """With a request id, so that unlike a stock worker we lose none to a lost reply."""
        draw = functools.partial(self._peer.call_once, timeout=math.inf)
        try:
            reply = await self._downloads.run(draw, GET_SPLIT, GetSplitRequest(task=task))
        except StatusError as error:
            if HISTORY_DIFFERS in error.payloads:
                await asyncio.Event().wait()  # Until the next heartbeat drops this task.
            raise DataError(f"the dispatcher gave no split: {error}") from None
        value = int.from_bytes(reply.split.tensor_content, "little")
        return None if reply.end_of_splits else value

    async def _beat(self, info: data.WorkerInfo) -> float:
        """Returns how long to wait before the next."""
        await self._host.execute(decide.drop, self.interrupted, cause="restart")
        self.interrupted.clear()
        # Pushes also bring history, so the journal may have seen more of it than the peer.
        sent, journaled = await self._host.read(
            lambda state: (decide.heartbeat(state, info), state.dispatcher)
        )
        if journaled is not None:
            self._peer.history.saw(journaled)
        if sent.completed:
            failpoints.reach("before-report")
        try:
            answer = await self._heartbeats.run(self._peer.call, methods.WORKER_HEARTBEAT, sent)
        except StatusError as error:
            if HISTORY_DIFFERS not in error.payloads:
                raise
            await self._start_afresh(error.message)
            return 0
        if sent.completed:
            failpoints.reach("after-report")
        assert self._peer.history.seen is not None
        exchange = decide.Exchange(sent, answer, self._peer.history.seen)
        await self._host.execute(decide.reconcile, exchange, cause="heartbeat")
        if self._incarnation != answer.incarnation:
            log.info("registered with %s", self._peer.description)
            self._incarnation = answer.incarnation
        return float(answer.interval_seconds)

    async def _start_afresh(self, reason: str) -> None:
        log.warning("%s. Dropping every task that came from the old history.", reason)
        self._incarnation = None
        await self._host.record([DispatcherChanged(reason=reason)])
        self._peer = self._peer.afresh()
