"""The coordinator's live half: waiting calls, the watch on time, and the spread of errors.

Its calls speak of tasks by name and know no dialect. `dialects` puts them on the wire.
"""

import asyncio
import logging
import secrets
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import NoReturn, TypeVar

from google.protobuf.message import Message

from eventstore.hosting.host import Host
from eventstore.machine import Decision
from eventstore.status import Code, StatusError
from runtime.coordination import methods
from runtime.coordination.decide import alive, attempts, barriers, keys, tasks
from runtime.coordination.decide.attempts import Registration
from runtime.coordination.decide.barriers import Arrival
from runtime.coordination.decide.checks import Caller, connected_task, current
from runtime.coordination.errors import STILL_WAITING, origin
from runtime.coordination.server.status import describe
from runtime.coordination.server.waiting import Seat, WaitingRoom, key_topic, topics_woken_by
from runtime.coordination.state import DEVICES, REGISTRATION, SHUTDOWN, Attempt, State
from runtime.wire.calls import Resp
from runtime.wire.client.dialing import PLAINTEXT
from runtime.wire.client.links import try_once
from runtime.wire.pb import coordination_events_pb2 as pb
from runtime.wire.pb import coordination_pb2 as wire
from runtime.wire.pb.status_pb2 import Status
from runtime.wire.server.liveness import Watchdog
from runtime.wire.server.rpc import Call
from runtime.wire.server.service import Service

log = logging.getLogger(__name__)

R = TypeVar("R")

DEADLINE_SWEEP_SECONDS = 0.1
# After an outage, time for calls that were made during it to arrive before deadlines are judged.
DEADLINE_GRACE_SECONDS = 1.0
_PUSH_SECONDS = 5.0
_PUSHES_AT_ONCE = 64

_ANY_TASK, _FAILURE = "any task", "failure"


class Coordinator(Service[State]):
    """`addresses` are those of stock TensorFlow tasks, which expect errors to be pushed to them."""

    def __init__(
        self, host: Host[State], config: wire.Config, addresses: Mapping[str, str]
    ) -> None:
        self.config = config
        self._host = host
        self._addresses = addresses
        self.room = WaitingRoom()
        self._timeout = config.heartbeat_timeout_ms / 1000
        self._watchdog = Watchdog(host, self._timeout, tasks.beating, self._expire)
        self._grace_ends = 0.0
        self._last_event: Message | None = None
        self._failed = asyncio.Event()
        self._devices: tuple[object, bytes] = None, b""  # The last answer, and what it rests on.

    def describe(self, state: State) -> Status:
        return describe(state, len(self.room), self._host.clock.now())

    @property
    def judges_deadlines(self) -> bool:
        return self._host.clock.monotonic() >= self._grace_ends

    # Following the journal

    def recovered(self, state: State) -> None:
        self._grace_ends = self._host.clock.monotonic() + DEADLINE_GRACE_SECONDS
        self._host.tasks.repeat(self._expire_barriers, every=DEADLINE_SWEEP_SECONDS)
        self._host.tasks.retry(self._push_failures)

    def committed(self, event: Message) -> None:
        match event:
            case pb.QueuePushed() if event.run:
                # A stock client whose wait ends will pop, and fails if another was quicker.
                self.room.wake_one(key_topic(event.run, event.key), event)
            case pb.KeySet() | pb.KeyIncremented() | pb.KeyAppended() | pb.QueuePushed():
                for topic in topics_woken_by(event):
                    self.room.wake(topic, event)
            case pb.BarrierPassed() | pb.BarrierFailed():
                self.room.wake(("barrier", event.barrier), event)
            case pb.AliveAgreed():
                for task in event.alive:
                    self.room.wake(("task", task), event)
            case pb.TaskRegistered() | pb.TaskFailed() | pb.TaskShutDown() | pb.TaskReset():
                self.room.wake(("task", event.task), event)
                self.room.wake(_ANY_TASK, event)
            case pb.AttemptOpened():
                log.info("attempt %d opened, since %s", event.number, event.reason)
                self.room.wake_all()
        previous, self._last_event = self._last_event, event
        if isinstance(event, pb.BarrierFailed):
            log.warning("%r", event.failure.message)
        elif isinstance(event, pb.TaskFailed) and not _same_failure(event, previous):
            log.warning("%r", event.failure.message)
            if event.spreads:
                self.room.wake(_FAILURE, event)
                self._failed.set()

    def dropped(self) -> None:
        self.room.wake_all()

    # Calls that are answered at once

    async def read(self, caller: Caller, view: Callable[[Attempt], R]) -> R:
        return await self._host.read(lambda state: view(current(state, caller)))

    async def change(
        self,
        call: Call[State],
        caller: Caller,
        rule: Callable[[Attempt, int], Decision[Resp]],
        reply: type[Resp],
    ) -> Resp:
        """Decide once however often the call is sent, if it has a request id."""
        return await call.execute(lambda s, _, now: rule(current(s, caller), now), None, reply)

    async def heartbeat(self, caller: Caller, task: str) -> wire.IncarnationResponse:
        def beat(attempt: Attempt, now: int) -> Decision[wire.IncarnationResponse | StatusError]:
            events, error = tasks.heartbeat(attempt, caller, task, now)
            return Decision(events, error or self._greeting(attempt.opened.service_incarnation))

        self._watchdog.heard((task, caller.incarnation or 0))
        return await self._decide(caller, beat)

    # Calls that wait

    async def register(
        self, caller: Caller, task: str, recoverable: bool, config: wire.Config
    ) -> wire.IncarnationResponse:
        incarnation, fresh = caller.incarnation or 0, 1 + secrets.randbelow(2**64 - 1)
        request = Registration(task, incarnation, caller.attempt, recoverable, config, fresh)
        service = await self._host.execute(attempts.register, request)
        if isinstance(service, StatusError):
            raise service
        self._watchdog.heard((task, incarnation))
        caller = caller._replace(service_incarnation=service)
        await self.until(
            caller,
            lambda state: attempts.is_answered(current(state, caller), caller, task) or None,
            (("barrier", REGISTRATION), ("task", task)),
            Seat((REGISTRATION, task), Code.ALREADY_EXISTS),
        )
        return self._greeting(service)

    async def poll(self, caller: Caller, task: str, *, alone: bool = True) -> NoReturn:
        """Wait for an error, and raise it. Stock agents crash if a poll ever returns."""
        raise await self.until(
            caller,
            lambda state: tasks.error_for(current(state, caller), caller, task),
            (_FAILURE, ("task", task)),
            Seat(("poll", task), Code.CANCELLED) if alone else None,
        )

    async def get(self, caller: Caller, key: str) -> wire.EntryResponse:
        stored = keys.stored_as(key)

        def look(state: State) -> bytes | None:
            return current(state, caller).keys.values.get(stored)

        if (value := await self._host.read(look)) is None:  # Most gets need not wait.
            # The value is taken from its event, since it may be deleted before we look again.
            value = await self.until(caller, look, (key_topic("", stored),), given=_value_set_by)
        return wire.EntryResponse(entry=wire.Entry(key=key, value=value))

    async def barrier(self, caller: Caller, arrival: Arrival) -> wire.BarrierResponse:
        name, task = arrival.barrier, arrival.task
        counter = await self._decide(
            caller, lambda a, now: barriers.arrive(a, caller, arrival, now)
        )

        def look(state: State) -> wire.BarrierResponse | None:
            if barriers.outcome(current(state, caller), name, counter):
                return wire.BarrierResponse(counter=counter)
            connected_task(state.attempt, caller, task)
            return None

        seat = Seat((name, counter, task), Code.CANCELLED)
        return await self.until(caller, look, (("barrier", name), ("task", task)), seat)

    async def alive(self, caller: Caller, task: str, members: Sequence[str]) -> pb.AliveAgreed:
        await self._decide(caller, lambda attempt, _: alive.ask(attempt, caller, task, members))
        return await self.until(
            caller,
            lambda state: alive.answer(current(state, caller), caller, task),
            (("task", task),),
            Seat(("alive", task, hash(frozenset(members))), Code.CANCELLED),
        )

    async def watch(self, caller: Caller, job: str, version: int) -> wire.TaskStates:
        return await self.until(
            caller, lambda state: tasks.watch(current(state, caller), job, version), (_ANY_TASK,)
        )

    async def wait_for_all(self, caller: Caller, task: str, devices: Sequence[bytes]) -> bytes:
        def look(state: State) -> bytes | None:
            attempt = current(state, caller)
            if not barriers.outcome(attempt, DEVICES, 0):
                return None
            # All get the same bytes. One copy each would grow with the square of the tasks.
            if self._devices[0] is not (barrier := attempt.barrier(DEVICES)):
                self._devices = barrier, tasks.all_devices(attempt).SerializeToString()
            return self._devices[1]

        await self._decide(
            caller, lambda a, now: tasks.report_devices(a, caller, task, devices, now)
        )
        return await self.until(caller, look, (("barrier", DEVICES),))

    async def shut_down(self, caller: Caller, task: str) -> wire.Empty:
        await self._host.execute(lambda s, _, now: tasks.shut_down(s, caller, task, now), None)
        await self.until(
            caller,
            lambda state: tasks.has_shut_down(state, caller, task) or None,
            (("barrier", SHUTDOWN), ("task", task)),
        )
        return wire.Empty()

    async def _decide(
        self, caller: Caller, rule: Callable[[Attempt, int], Decision[R | StatusError]]
    ) -> R:
        reply = await self._host.execute(lambda s, _, now: rule(current(s, caller), now), None)
        if isinstance(reply, StatusError):
            raise reply
        return reply

    async def until(
        self,
        caller: Caller,
        look: Callable[[State], R | None],
        topics: tuple[Hashable, ...],
        seat: Seat | None = None,
        given: Callable[[Message | None], R | None] = lambda event: None,
    ) -> R:
        """Look now, and after each event on these topics, until there is something to see."""
        with self.room.enter(caller.call, topics, seat) as waiter:
            if (found := await self._host.read(look)) is not None:
                return found
            with suppress(TimeoutError):
                async with asyncio.timeout(caller.hold_seconds):
                    while found is None:
                        if (found := given(await waiter.next_event())) is None:
                            found = await self._host.read(look)
                    return found
        self._host.check_serving()  # A successor may have what this call waits for.
        raise StatusError(Code.DEADLINE_EXCEEDED, "still waiting", {STILL_WAITING: b""})

    def _greeting(self, service_incarnation: int) -> wire.IncarnationResponse:
        return wire.IncarnationResponse(
            service_incarnation=service_incarnation,
            heartbeat_timeout_ms=self.config.heartbeat_timeout_ms,
        )

    # Background work

    def _expire(self, state: State, process: tasks.Process, now: int) -> Decision[None]:
        return tasks.expire(state.attempt, process, self._timeout)

    async def _expire_barriers(self) -> None:
        def overdue(state: State) -> list[str]:
            now, rounds = self._host.clock.now(), state.attempt.open_barriers.items()
            return [name for name, barrier in rounds if barrier.round.deadline <= now]

        if self.judges_deadlines:
            for name in await self._host.read(overdue):
                await self._host.execute(tasks.expire_barrier, name, cause="deadline")

    async def _push_failures(self) -> NoReturn:
        def audience(state: State) -> tuple[pb.Failure | None, list[str]]:
            everyone = state.attempt.tasks.values()
            connected = [task.name for task in everyone if task.phase == pb.Task.CONNECTED]
            return state.attempt.failure, [name for name in connected if name in self._addresses]

        # It begins with a round, since the last process may have died before it told everyone.
        while True:
            self._failed.clear()
            failure, names = await self._host.read(audience)
            while failure is not None and names:
                some, names = names[:_PUSHES_AT_ONCE], names[_PUSHES_AT_ONCE:]
                await asyncio.gather(*(_push(self._addresses[name], failure) for name in some))
            await self._failed.wait()


def _same_failure(event: pb.TaskFailed, previous: Message | None) -> bool:
    """One time-out can fail every task, which is news only once."""
    return isinstance(previous, pb.TaskFailed) and previous.failure == event.failure


def _value_set_by(event: Message | None) -> bytes | None:
    if isinstance(event, pb.KeyIncremented):
        return b"%d" % event.total
    return event.value if isinstance(event, pb.KeySet) else None


async def _push(address: str, failure: pb.Failure) -> None:
    request = wire.PushErrorRequest(
        code=failure.code, message=failure.message, payload=origin(failure)
    )
    await try_once(PLAINTEXT, address, methods.PUSH_ERROR, request, _PUSH_SECONDS)
