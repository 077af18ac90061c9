"""Calls that wait for the state to change. None of this is durable: callers send them again."""

import asyncio
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from google.protobuf.message import Message

from eventstore.status import Code, StatusError
from runtime.coordination.decide.checks import require_room
from runtime.coordination.errors import verdict
from runtime.wire.pb import coordination_events_pb2 as pb

MAX_WAITING_CALLS = 262_144


def key_topic(run: str, key: str) -> Hashable:
    return "key", run, key


def count_topics(run: str, key: str, count: int) -> tuple[Hashable, ...]:
    """Those who wait for a counter sleep through its single steps, until the one that is theirs."""
    return ("count", run, key, count), ("count", run, key)


def topics_woken_by(
    event: pb.KeySet | pb.KeyIncremented | pb.KeyAppended | pb.QueuePushed,
) -> tuple[Hashable, ...]:
    if isinstance(event, pb.KeyIncremented) and event.by == 1:
        return key_topic(event.run, event.key), ("count", event.run, event.key, event.total)
    return key_topic(event.run, event.key), ("count", event.run, event.key)


class Seat(NamedTuple):
    """A place for one call at a time. A newer call ends the one that is there with `code`."""

    place: Hashable
    code: Code


class Waiter:
    def __init__(self, call: int) -> None:
        self.call = call
        self._woken = asyncio.Event()
        self._event: Message | None = None
        self._error: StatusError | None = None

    @property
    def is_woken(self) -> bool:
        return self._woken.is_set()

    def wake(self, event: Message | None = None) -> None:
        if not self._woken.is_set():
            self._event = event
            self._woken.set()

    def end(self, error: StatusError) -> None:
        self._error = error
        self.wake()

    async def next_event(self) -> Message | None:
        """The first to wake this waiter since it last asked."""
        await self._woken.wait()
        self._woken.clear()
        if self._error is not None:
            raise self._error
        return self._event


class WaitingRoom:
    """An event wakes only the calls that it concerns, so a barrier's cost is linear in its size."""

    def __init__(self) -> None:
        self._all: set[Waiter] = set()
        self._by_topic: dict[Hashable, dict[Waiter, None]] = {}  # The oldest first.
        self._seated: dict[Hashable, Waiter] = {}

    def __len__(self) -> int:
        return len(self._all)

    def wake(self, topic: Hashable, event: Message) -> None:
        for waiter in self._by_topic.get(topic, ()):
            waiter.wake(event)

    def wake_one(self, topic: Hashable, event: Message) -> None:
        for waiter in self._by_topic.get(topic, ()):
            if not waiter.is_woken:
                return waiter.wake(event)
        return None

    def wake_all(self) -> None:
        for waiter in self._all:
            waiter.wake()

    @contextmanager
    def enter(self, call: int, topics: tuple[Hashable, ...], seat: Seat | None) -> Iterator[Waiter]:
        require_room("waiting calls", len(self._all) + 1, MAX_WAITING_CALLS, "Wait for fewer keys.")
        waiter = Waiter(call)
        self._all.add(waiter)
        for topic in topics:
            self._by_topic.setdefault(topic, {})[waiter] = None
        if seat is not None:
            earlier = self._seated.get(seat.place)
            # Copies of one call may arrive in any order, and we cannot tell which is still wanted.
            if earlier is not None and earlier.call != call:
                earlier.end(verdict(seat.code, "a newer call from the same task replaced this one"))
            self._seated[seat.place] = waiter
        try:
            yield waiter
        finally:
            self._all.remove(waiter)
            for topic in topics:
                del self._by_topic[topic][waiter]
                if not self._by_topic[topic]:
                    del self._by_topic[topic]
            if seat is not None and self._seated.get(seat.place) is waiter:
                del self._seated[seat.place]
