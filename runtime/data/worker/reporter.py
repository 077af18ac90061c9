"""A data worker's side of its conversation with the dispatcher."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import NoReturn

from eventstore import failpoints
from eventstore.hosting.host import Host
from eventstore.hosting.tasks import result_of
from eventstore.status import HISTORY_DIFFERS, Code, StatusError, ignoring_outages
from runtime.data import methods
from runtime.data.worker import decide
from runtime.data.worker.state import State
from runtime.wire.addresses import Address
from runtime.wire.client.peer import AsyncPeer
from runtime.wire.client.retry import Backoff
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb.data_worker_events_pb2 import DispatcherChanged

log = logging.getLogger(__name__)

_OUTAGE_SECONDS = 5.0  # After this long a heartbeat is made anew, from the state as it then is.


class Reporter:
    def __init__(self, host: Host[State], dispatcher: Sequence[Address]) -> None:
        self.dispatcher = AsyncPeer("dispatcher", dispatcher, max_outage=_OUTAGE_SECONDS)
        self._host = host
        self._downloads: dict[str, asyncio.Task[data.DatasetDef]] = {}
        self._hurry = asyncio.Event()
        # Stock clients' tasks from before a restart. The dispatcher must see that they are gone.
        self.interrupted: set[int] = set()
        # The dispatcher process that has checked our history against its own.
        self._incarnation: int | None = None

    def hurry(self) -> None:
        """Send the next heartbeat now."""
        self._hurry.set()

    async def run(self, info: data.WorkerInfo) -> NoReturn:
        backoff = Backoff()
        with closing(self.dispatcher):
            while True:
                self._hurry.clear()
                pause = backoff.next_pause()
                with ignoring_outages():  # Of our own journal, or of the dispatcher.
                    pause = await self._beat(info)
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await self._hurry.wait()

    def check_push(self, request: data.ProcessTaskRequest) -> None:
        if request.incarnation != self._incarnation or request.task.worker != self._host.identity:
            self.hurry()
            raise StatusError(Code.UNAVAILABLE, "this worker has yet to register with the caller")

    async def dataset(self, dataset: str) -> data.DatasetDef:
        """A pipeline, from our own journal, or else fetched and journaled."""
        if definition := await self._host.read(lambda state: state.datasets.get(dataset)):
            return definition
        if dataset not in self._downloads:
            download = self._host.tasks.start_for_callers(self._download(dataset))
            download.add_done_callback(lambda _: self._downloads.pop(dataset))
            self._downloads[dataset] = download
        return await result_of(self._downloads[dataset])

    async def _download(self, dataset: str) -> data.DatasetDef:
        request = data.GetDatasetRequest(dataset=dataset)
        try:
            definition = await self.dispatcher.call(methods.GET_DATASET, request)
        except StatusError as error:
            raise StatusError(Code.UNAVAILABLE, error.message) from None
        await self._host.execute(decide.store_dataset, definition)
        return definition

    async def _beat(self, info: data.WorkerInfo) -> float:
        """Returns how long to wait before the next."""
        await self._host.execute(decide.drop, self.interrupted, cause="restart")
        self.interrupted.clear()
        # Pushes also bring history, so the journal may have seen more of it than the peer.
        sent, journaled = await self._host.read(
            lambda state: (decide.heartbeat(state, info), state.dispatcher)
        )
        if journaled is not None:
            self.dispatcher.history.saw(journaled)
        if sent.completed:
            failpoints.reach("before-report")
        try:
            answer = await self.dispatcher.call(methods.WORKER_HEARTBEAT, sent)
        except StatusError as error:
            if HISTORY_DIFFERS not in error.payloads:
                raise
            await self._start_afresh(error.message)
            return 0
        if sent.completed:
            failpoints.reach("after-report")
        assert self.dispatcher.history.seen is not None
        exchange = decide.Exchange(sent, answer, self.dispatcher.history.seen)
        await self._host.execute(decide.reconcile, exchange, cause="heartbeat")
        if self._incarnation != answer.incarnation:
            log.info("registered with %s", self.dispatcher.description)
            self._incarnation = answer.incarnation
        return float(answer.interval_seconds)

    async def _start_afresh(self, reason: str) -> None:
        log.warning("%s. Dropping every task that came from the old history.", reason)
        self._incarnation = None
        await self._host.record([DispatcherChanged(reason=reason)])
        self.dispatcher = self.dispatcher.afresh()
