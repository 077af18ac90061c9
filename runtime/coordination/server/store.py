"""Reads of a store, of which some wait."""

from collections.abc import Callable, Hashable

from google.protobuf.message import Message

from runtime.coordination.decide import store
from runtime.coordination.decide.checks import Caller
from runtime.coordination.decide.keys import count_at
from runtime.coordination.keyspace import Keyspace
from runtime.coordination.server.service import Coordinator
from runtime.coordination.server.waiting import count_topics, key_topic
from runtime.coordination.state import State
from runtime.wire.pb import coordination_events_pb2 as pb
from runtime.wire.pb.store_pb2 import StoreRequest, StoreResponse

_WRITES = pb.KeySet, pb.KeyIncremented, pb.KeyAppended, pb.QueuePushed


class _Read:
    """Is answered at the first look."""

    def __init__(self, request: StoreRequest, run: str) -> None:
        self.request = request
        self.topics: tuple[Hashable, ...] = ()

    def look(self, keys: Keyspace) -> StoreResponse | None:
        return store.read(keys, self.request)

    def hear(self, event: Message | None) -> StoreResponse | None:
        """What an event shows counts even if a later one has undone it."""
        return None


class _WaitForKeys(_Read):
    def __init__(self, request: StoreRequest, run: str) -> None:
        self.request = request
        self._missing = dict.fromkeys(request.keys)
        self.topics = tuple(key_topic(run, key) for key in self._missing)

    def look(self, keys: Keyspace) -> StoreResponse | None:
        # Each key is passed over once, so that a wait for many is linear in their number.
        while self._missing:
            if not keys.has(next(reversed(self._missing))):
                return None
            self._missing.popitem()
        return super().look(keys)

    def hear(self, event: Message | None) -> None:
        if isinstance(event, _WRITES):
            self._missing.pop(event.key, None)


class _WaitForCount(_Read):
    def __init__(self, request: StoreRequest, run: str) -> None:
        self._key, self._count = store.only_key(request), request.number
        self.topics = count_topics(run, self._key, self._count)

    def look(self, keys: Keyspace) -> StoreResponse | None:
        return StoreResponse() if (count_at(keys, self._key) or 0) >= self._count else None

    def hear(self, event: Message | None) -> StoreResponse | None:
        is_reached = isinstance(event, pb.KeyIncremented) and event.total >= self._count
        return StoreResponse() if is_reached else None


class _WaitForItem(_Read):
    def __init__(self, request: StoreRequest, run: str) -> None:
        self._key = store.only_key(request)
        self.topics = (key_topic(run, self._key),)

    def look(self, keys: Keyspace) -> StoreResponse | None:
        return StoreResponse() if self._key in keys.queues else None


_WAITS: dict[int, type[_Read]] = {
    StoreRequest.WAIT: _WaitForKeys,
    StoreRequest.WAIT_FOR_COUNT: _WaitForCount,
    StoreRequest.WAIT_FOR_ITEM: _WaitForItem,
}


async def read_store(
    coordinator: Coordinator,
    caller: Caller,
    request: StoreRequest,
    run: str,
    keys_in: Callable[[State], Keyspace],
    before_waiting: Callable[[State], None] = lambda state: None,
    topics: tuple[Hashable, ...] = (),
) -> StoreResponse:
    """`keys_in` and `before_waiting` raise to refuse the caller, and `topics` say when they may."""
    read = _WAITS.get(request.op, _Read)(request, run)

    def look(state: State) -> StoreResponse | None:
        if (found := read.look(keys_in(state))) is None:
            before_waiting(state)
        return found

    return await coordinator.until(caller, look, (*read.topics, *topics), given=read.hear)
