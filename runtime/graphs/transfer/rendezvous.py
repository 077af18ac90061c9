"""Where tensors wait for the tasks that will pull them.

A pull names a step and no session, and may come before that step's RunGraph. So a step is made
at its first mention, and a session adopts it when it runs a graph in it.
"""

import asyncio
import time
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager

from eventstore.status import Code, StatusError
from runtime.errors import exhausted, quoted
from runtime.graphs.cancellation import Cancellation
from runtime.graphs.transfer.relayed import Relayed
from runtime.graphs.values import Sent

MAX_STEPS = 100_000
STEP_TIMEOUT_SECONDS = 600.0
# How long a pull waits for its step's RunGraph. If that was answered before a restart, it will
# never come, and a stock peer that resends the pull would otherwise wait until the step expires.
UNCLAIMED_SECONDS = 30.0


class Step:
    def __init__(self, step_id: int) -> None:
        self.id = step_id
        self.cancellation = Cancellation()
        self.on_drop: list[Callable[[StatusError], object]] = []
        self.last_heard = time.monotonic()
        self.open_runs = 0
        self.relayed: Relayed | None = None  # If a relay pulls and is pulled from, in our place.
        # For a step that runs again: the sends that had gone before each tensor first came.
        self.earlier_sends: dict[str, Sequence[str]] = {}
        # An eager context's own step is never cleaned up, so each tensor goes as it is taken.
        self.is_endless = False
        self._has_run = False
        self._tensors: dict[str, Sent | StatusError] = {}
        self._waiters: dict[str, list[asyncio.Future[None]]] = {}
        self._takers: dict[str, int] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        """A step does not expire while a caller waits for it."""
        self.open_runs += 1
        self._has_run = True
        try:
            yield
        finally:
            self.open_runs -= 1
            self.last_heard = time.monotonic()

    def send(self, key: str, value: Sent | StatusError) -> None:
        """The first value stays: a run that is repeated must not change what a peer may have."""
        if self.cancellation.error is None and key not in self._tensors:
            self._tensors[key] = value
            _wake(self._waiters.pop(key, []))
            if self.relayed is not None:
                self.relayed.offer(key, value)

    def hand_to_relay(self) -> Relayed:
        """From now on. What was sent before a restart is on offer too."""
        if self.relayed is None:
            self.relayed = Relayed(self.cancellation)
            for key, value in self._tensors.items():
                self.relayed.offer(key, value)
        return self.relayed

    def note_stalled(self, is_stalled: bool) -> None:
        if self.relayed is not None:
            self.relayed.is_stalled = is_stalled

    async def until_relay_holds_sends(self) -> None:
        if self.relayed is not None:
            await self.relayed.until_all_held()

    async def receive(self, key: str, request_id: int = 0) -> Sent:
        """A tensor goes to one request, however often that is sent."""
        self.cancellation.check()
        if key not in self._tensors:
            await self._wait_for(key)
            self.cancellation.check()
        value = self._tensors.get(key)
        if value is None:
            raise _already_received(key)
        if isinstance(value, StatusError):
            raise StatusError(value.code, value.message)
        if self.is_endless:
            del self._tensors[key]
        elif self._takers.setdefault(key, request_id) != request_id:
            raise _already_received(key)
        return value

    def has_sent(self, keys: Iterable[str]) -> bool:
        return all(key in self._tensors for key in keys)

    async def receive_in_turn(self, key: str, own_sends: Container[str]) -> Sent:
        """Not before the sends that may have led to it, which is all that orders some writes."""
        value = await self.receive(key)
        for earlier in self.earlier_sends.pop(key, ()):
            if earlier in own_sends and earlier not in self._tensors:
                await self._wait_for(earlier)
                self.cancellation.check()
        return value

    async def _wait_for(self, key: str) -> None:
        loop = asyncio.get_running_loop()
        waiter = loop.create_future()
        self._waiters.setdefault(key, []).append(waiter)
        timer = None if self._has_run else loop.call_later(UNCLAIMED_SECONDS, self._give_up, waiter)
        try:
            await waiter
        finally:
            if timer is not None:
                timer.cancel()
            if waiter in self._waiters.get(key, ()):
                self._waiters[key].remove(waiter)

    def _give_up(self, waiter: asyncio.Future[None]) -> None:
        if not (self._has_run or waiter.done()):
            # With this code our own workers pull again, and stock ones fail their step.
            message = f"nothing has run step {self.id} here. A restart may have lost its tensors."
            waiter.set_exception(StatusError(Code.DEADLINE_EXCEEDED, message))

    def release(self, request_id: int) -> None:
        """The request has its tensor, and will not be sent again."""
        for key, taker in self._takers.items():
            if taker == request_id:
                self._tensors[key] = _already_received(key)

    def fail(self, error: StatusError) -> None:
        """Fail all that waits on this step, now or later, and free its tensors."""
        self.cancellation.cancel(error)
        self._tensors.clear()
        while self._waiters:
            _wake(self._waiters.popitem()[1])


class Rendezvous:
    def __init__(self) -> None:
        self._steps: dict[int, Step] = {}
        self._by_pull: dict[int, Step] = {}

    def __len__(self) -> int:
        return len(self._steps)

    def step(self, step_id: int) -> Step:
        step = self._steps.get(step_id)
        if step is None:
            if len(self._steps) >= MAX_STEPS:
                raise exhausted(
                    f"a worker holds at most {MAX_STEPS:,} steps. Clean up those that have ended."
                )
            step = self._steps[step_id] = Step(step_id)
        step.last_heard = time.monotonic()
        return step

    async def pull(self, step_id: int, key: str, request_id: int) -> Sent:
        step = self.step(step_id)
        value = await step.receive(key, request_id)
        if request_id and request_id not in self._by_pull and not step.is_endless:
            self._by_pull[request_id] = step
            step.on_drop.append(lambda _: self._by_pull.pop(request_id, None))
        return value

    def release(self, request_id: int) -> None:
        if request_id in self._by_pull:
            self._by_pull[request_id].release(request_id)

    def drop(self, step_id: int, error: StatusError) -> None:
        if (step := self._steps.pop(step_id, None)) is not None:
            step.fail(error)
            while step.on_drop:
                step.on_drop.pop()(error)

    def is_running(self, step_id: int) -> bool:
        return step_id in self._steps and self._steps[step_id].open_runs > 0

    def idle_for(self, seconds: float) -> list[int]:
        since = time.monotonic() - seconds
        return [s.id for s in self._steps.values() if not s.open_runs and s.last_heard <= since]

    def close(self, error: StatusError) -> None:
        for step_id in list(self._steps):
            self.drop(step_id, error)


def _wake(waiters: list[asyncio.Future[None]]) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_result(None)


def _already_received(key: str) -> StatusError:
    name = quoted(key.split(";")[3])
    return StatusError(Code.ABORTED, f"{name} has already been received in this step.")
