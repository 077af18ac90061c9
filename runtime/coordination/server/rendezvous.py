"""The live half of torchrun's rendezvous: its calls, its last calls and its silent nodes."""

import logging
from collections.abc import Callable, Hashable
from typing import TypeVar

from google.protobuf.message import Message

from eventstore.hosting.host import Observer
from eventstore.machine import Decision
from eventstore.status import Code, StatusError
from runtime.coordination import methods
from runtime.coordination.config import beat_seconds, milliseconds
from runtime.coordination.decide import rounds, store
from runtime.coordination.decide.checks import Caller
from runtime.coordination.errors import STILL_WAITING, verdict
from runtime.coordination.server.service import DEADLINE_SWEEP_SECONDS, Coordinator
from runtime.coordination.server.store import read_store
from runtime.coordination.state import State
from runtime.wire.pb import rendezvous_events_pb2 as pb
from runtime.wire.pb import rendezvous_pb2 as wire
from runtime.wire.pb.store_pb2 import StoreRequest, StoreResponse
from runtime.wire.server.liveness import Watchdog
from runtime.wire.server.rpc import Call, RpcServer

log = logging.getLogger(__name__)

R = TypeVar("R")


class Rendezvous(Observer[State]):
    def __init__(self, server: RpcServer[State], coordinator: Coordinator, timeout: float) -> None:
        self._host, self._coordinator = server.host, coordinator
        self._watchdog = Watchdog(self._host, timeout, rounds.agents, self._expire)
        self._longest_hold = beat_seconds(milliseconds(timeout))
        self._host.observe(self)
        server.unary(methods.JOIN, self._join)
        server.unary(methods.BEAT, self._beat)
        server.command(methods.REPORT, rounds.report)
        server.command(methods.LEAVE, rounds.leave)
        server.command(methods.CHANGE_ROUND_STORE, _change_store)
        server.unary(methods.READ_ROUND_STORE, self._read_store)

    def recovered(self, state: State) -> None:
        self._host.tasks.repeat(self._advance_all, every=DEADLINE_SWEEP_SECONDS)

    def committed(self, event: Message) -> None:
        wake = self._coordinator.room.wake
        match event:
            case pb.RoundOpened():
                size = len(event.members)
                log.info("run %r: round %d opened on %d nodes", event.run, event.round, size)
                wake(("run", event.run), event)
            case pb.RoundEnded():
                log.info("run %r: round %d ended: %r", event.run, event.round, event.reason)
                wake(("round", event.run), event)
            case pb.RunClosed() | pb.RunCollected():
                wake(("run", event.run), event)
            case pb.NodeLeft():
                wake(("node", event.incarnation), event)

    async def _join(self, request: wire.JoinRequest, call: Call[State]) -> wire.JoinResponse:
        who = request.node
        self._watchdog.heard((who.run, who.incarnation))
        if request.is_alone:
            await self._host.execute(rounds.drop_earlier_launch, who)
        await self._host.execute(rounds.join, request)
        await self._advance(who.run)

        def look(state: State) -> wire.JoinResponse | None:
            if who.run not in state.runs.open:  # Its id has come free, so the caller asks again.
                return rounds.place(state.runs, who) or wire.JoinResponse()
            return rounds.place(state.runs, who)

        def explain(state: State) -> wire.JoinResponse:
            if (found := look(state)) is not None:
                return found
            run = state.runs.open[who.run]
            return wire.JoinResponse(waiting=rounds.progress(run), stands_by=run.is_running)

        found = await self._held(request.hold_ms, look, ("run", who.run))
        return found or await self._host.read(explain)

    async def _beat(self, request: wire.BeatRequest, call: Call[State]) -> wire.BeatResponse:
        who = request.node
        self._watchdog.heard((who.run, who.incarnation))

        def look(state: State) -> pb.RoundEnded | None:
            return None if request.knows_round_is_over else rounds.why_over(state.runs, who)

        ended = await self._held(request.hold_ms, look, *_member_topics(who))
        return wire.BeatResponse(ended=ended)

    async def _read_store(self, request: StoreRequest, call: Call[State]) -> StoreResponse:
        who = request.node

        def before_waiting(state: State) -> None:
            if request.ends_with_round and (ended := rounds.why_over(state.runs, who)):
                raise verdict(Code.ABORTED, f"the round is over, since {ended.reason}")

        return await read_store(
            self._coordinator,
            Caller(hold_seconds=request.caller.hold_ms / 1000),
            request,
            who.run,
            lambda state: rounds.require_member(state.runs, who).keys,
            before_waiting,
            _member_topics(who),
        )

    async def _held(
        self, hold_ms: int, look: Callable[[State], R | None], *topics: Hashable
    ) -> R | None:
        """No longer than a node may pause between heartbeats, since these calls are those."""
        caller = Caller(hold_seconds=min(hold_ms / 1000, self._longest_hold))
        try:
            return await self._coordinator.until(caller, look, topics)
        except StatusError as error:
            if STILL_WAITING not in error.payloads:
                raise
            return None

    def _time(self, now: int) -> int | None:
        return now if self._coordinator.judges_deadlines else None

    async def _advance(self, run: str) -> None:
        await self._host.execute(
            lambda state, _, now: rounds.advance(state.runs, run, self._time(now)), None
        )

    async def _advance_all(self) -> None:
        def due(state: State) -> list[str]:
            now = self._time(self._host.clock.now())
            return [name for name, run in state.runs.open.items() if rounds.is_due(run, now)]

        for run in await self._host.read(due):
            await self._advance(run)

    def _expire(self, state: State, agent: rounds.Agent, now: int) -> Decision[None]:
        return rounds.expire(state.runs, agent, self._watchdog.timeout, now)


def _member_topics(who: wire.NodeId) -> tuple[Hashable, ...]:
    return ("round", who.run), ("node", who.incarnation)


def _change_store(state: State, request: StoreRequest, now: int) -> Decision[StoreResponse]:
    run = rounds.require_member(state.runs, request.node)
    return store.change(run.keys, run.id, request)
