"""One torchrun agent's place in a run: joining rounds, heartbeats, reports and the store."""

import asyncio
import logging
import math
import os
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from eventstore.hosting.environment import SystemClock
from eventstore.hosting.tasks import TaskGroup
from eventstore.status import Code, StatusError
from runtime.coordination import methods
from runtime.coordination.client.membership import HOLD_SECONDS, new_incarnation
from runtime.coordination.config import MAX_OUTAGE_SECONDS, milliseconds
from runtime.coordination.errors import STILL_WAITING
from runtime.errors import quoted
from runtime.wire.addresses import Address
from runtime.wire.client.dialing import PLAINTEXT
from runtime.wire.client.peer import AsyncPeer, NoAnswerError
from runtime.wire.pb import rendezvous_pb2 as wire
from runtime.wire.pb.rendezvous_events_pb2 import RoundEnded, RunClosed
from runtime.wire.pb.store_pb2 import StoreRequest, StoreResponse

log = logging.getLogger(__name__)

_FAREWELL_SECONDS = 10.0


@dataclass(frozen=True, kw_only=True)
class Terms:
    """What a node asks of its run. Times are in seconds."""

    run: str
    min_nodes: int
    max_nodes: int
    host: str = field(default_factory=socket.gethostname)
    is_alone: bool = False  # The coordinator is this node's own child, on loopback.
    last_call_timeout: float = 10.0  # For more nodes, once there are enough.
    join_timeout: float = 600.0  # For enough nodes.
    read_timeout: float = 60.0  # For the coordinator's first answer.
    max_outage: float = MAX_OUTAGE_SECONDS


@dataclass
class Round:
    number: int
    rank: int
    nodes: int
    member: wire.NodeId
    ended: RoundEnded | None = None


class RunClosedError(Exception):
    def __init__(self, closed: RunClosed, last_round: int) -> None:
        super().__init__(f"run {quoted(closed.run)} is over, since {closed.reason}.")
        self.is_harmless = not closed.failed and last_round < closed.round  # It only stood by.


class Node:
    """Belongs to one event loop, on which it calls `on_round_end`."""

    def __init__(
        self,
        coordinator: Sequence[Address],
        terms: Terms,
        on_round_end: Callable[[], object] = lambda: None,
    ) -> None:
        self.name = f"{terms.host}:{os.getpid()}"
        self.round: Round | None = None
        self._terms, self._on_round_end = terms, on_round_end
        dialer = PLAINTEXT if terms.is_alone else None
        self._peer = AsyncPeer(
            "coordinator", coordinator, max_outage=terms.max_outage, dialer=dialer
        )
        self._id = wire.NodeId(run=terms.run, incarnation=new_incarnation())
        self._tasks = TaskGroup(SystemClock())
        self._beating: asyncio.Task[None] | None = None
        self._reporting: asyncio.Task[None] | None = None
        self._has_met = False

    async def join(self, reason: str = "") -> Round:
        """Leave this round, which ends it, and wait for a place in the next."""
        await self._finish_reports()
        if self._beating is not None:
            self._beating.cancel()
        terms, self._id.join = self._terms, self._id.join + 1
        request = wire.JoinRequest(
            node=self._id,
            name=self.name,
            host=terms.host,
            min_nodes=terms.min_nodes,
            max_nodes=terms.max_nodes,
            last_call_ms=milliseconds(terms.last_call_timeout),
            last_round=self.round.number if self.round else 0,
            reason=reason,
            is_alone=terms.is_alone,
        )
        place = await self._wait_for_place(request)
        self.round = Round(place.round, place.rank, place.nodes, request.node)
        self._beating = self._tasks.start_for_callers(self._beat(self.round))
        return self.round

    def report(self, news: wire.ReportRequest) -> None:
        """It is sent in the background, after those before it."""
        news.node.CopyFrom(self._id)
        self._reporting = self._tasks.start_for_callers(self._report(news, self._reporting))

    async def leave(self, why: wire.LeaveRequest.Why) -> None:
        """If the coordinator is away for long, it will find this node silent instead."""
        with suppress(StatusError, TimeoutError):
            async with asyncio.timeout(_FAREWELL_SECONDS if self._has_met else 0):
                await self._finish_reports()
                await self._peer.call(methods.LEAVE, wire.LeaveRequest(node=self._id, why=why))
        await self._tasks.close()
        self._peer.close()

    async def change(self, request: StoreRequest) -> StoreResponse:
        return await self._peer.call(methods.CHANGE_ROUND_STORE, request)

    async def read(self, request: StoreRequest) -> StoreResponse:
        """A wait lasts until it is met or cancelled."""
        request.caller.hold_ms = milliseconds(HOLD_SECONDS)
        while True:
            try:
                return await self._peer.call(methods.READ_ROUND_STORE, request, hold=HOLD_SECONDS)
            except StatusError as error:
                if STILL_WAITING not in error.payloads:
                    raise

    async def _wait_for_place(self, request: wire.JoinRequest) -> wire.JoinResponse:
        terms, told = self._terms, ""
        if not self._has_met:
            await self._meet()
        deadline = time.monotonic() + terms.join_timeout
        while True:
            hold = min(max(deadline - time.monotonic(), 0.05), HOLD_SECONDS)
            request.hold_ms = milliseconds(hold)
            reply = await self._peer.call(methods.JOIN, request, hold=hold)
            if reply.round:
                return reply
            if reply.HasField("closed"):
                raise RunClosedError(reply.closed, request.last_round)
            if reply.stands_by:
                deadline = time.monotonic() + terms.join_timeout
            elif reply.waiting and time.monotonic() >= deadline:
                raise StatusError(
                    Code.DEADLINE_EXCEEDED,
                    f"run {quoted(terms.run)} had no place for this node in "
                    f"{terms.join_timeout:g} s: {reply.waiting}. Start the missing nodes with "
                    "the same --rdzv-id, lower --nnodes, or raise --rdzv-conf join_timeout=.",
                )
            if reply.waiting not in ("", told):
                log.warning("waiting for run %r: %s", terms.run, told := reply.waiting)

    async def _meet(self) -> None:
        try:
            await self._peer.call(
                methods.PING, methods.PING.request(), timeout=self._terms.read_timeout
            )
        except StatusError as error:
            if error.code in (Code.UNIMPLEMENTED, Code.UNAVAILABLE):
                fix = "--rdzv-endpoint must name a `perdure coordinator`."
                raise StatusError(error.code, f"{error.message.rstrip('.')}. {fix}") from None
            raise
        self._has_met = True

    async def _beat(self, current: Round) -> None:
        """Training needs no coordinator, so no outage is too long for this."""
        request = wire.BeatRequest(node=current.member, hold_ms=milliseconds(HOLD_SECONDS))
        while True:
            try:
                reply = await self._peer.call(
                    methods.BEAT, request, hold=HOLD_SECONDS, max_outage=math.inf
                )
            except StatusError as error:
                log.error("training goes on, but could not restart or recover: %s", error)
                return
            if reply.HasField("ended"):
                current.ended, request.knows_round_is_over = reply.ended, True
                self._on_round_end()

    async def _report(self, news: wire.ReportRequest, earlier: asyncio.Task[None] | None) -> None:
        if earlier is not None:
            await asyncio.wait([earlier])
        try:
            await self._peer.call(methods.REPORT, news)
        except StatusError as error:
            if not isinstance(error, NoAnswerError):  # The outage has been logged.
                log.warning("the journal did not take a report: %s", error)

    async def _finish_reports(self) -> None:
        if self._reporting is not None:
            await asyncio.wait([self._reporting])
