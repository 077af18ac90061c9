"""The operations of PyTorch's store, on the keys of the attempt or on those of a run's round."""

from eventstore.machine import Decision
from runtime.coordination.decide import checks
from runtime.coordination.decide.keys import (
    incremented,
    require_room,
    require_room_for,
    require_size,
)
from runtime.coordination.keyspace import Keyspace
from runtime.errors import invalid, require
from runtime.wire.pb import coordination_events_pb2 as pb
from runtime.wire.pb.store_pb2 import StoreRequest, StoreResponse


def change(keys: Keyspace, run: str, request: StoreRequest) -> Decision[StoreResponse]:
    for key in request.keys:
        checks.require_length("the key", key, checks.MAX_KEY_BYTES)
    values = list(request.values)
    require_size(max(map(len, values), default=0))
    match request.op, list(request.keys), values:
        case StoreRequest.SET, names, _ if len(names) == len(values):
            return _set(keys, run, dict(zip(names, values, strict=True)))
        case StoreRequest.COMPARE_AND_SET, [key], [value, *expected]:
            held = keys.values.get(key)
            if held in expected or (held is None and (request.number or not expected)):
                return Decision(_set(keys, run, {key: value}).events, StoreResponse(number=1))
            return Decision([], StoreResponse(values=[] if held is None else [held]))
        case StoreRequest.ADD, [key], []:
            event = incremented(keys, key, request.number, run)
            return Decision([event], StoreResponse(number=event.total))
        case StoreRequest.APPEND, [key], [value]:
            is_new = key not in keys.values
            require_size(len(keys.values.get(key, b"")) + len(value))
            require_room(keys, is_new, is_new * len(key) + len(value))
            return Decision([pb.KeyAppended(key=key, value=value, run=run)], StoreResponse())
        case StoreRequest.DELETE, [key], []:
            events = [pb.KeyDeleted(key=key, run=run)] if key in keys.values else []
            return Decision(events, StoreResponse(number=len(events)))
        case StoreRequest.PUSH, [key], [value]:
            require_room(keys, 1, len(key) + len(value))
            return Decision([pb.QueuePushed(key=key, value=value, run=run)], StoreResponse())
        case StoreRequest.POP, [key], []:
            if (queue := keys.queues.get(key)) is None:
                return Decision([], StoreResponse())
            reply = StoreResponse(number=len(queue), values=[queue[0]])
            return Decision([pb.QueuePopped(key=key, run=run)], reply)
    raise invalid("the request is no well-formed change to a store")


def _set(keys: Keyspace, run: str, entries: dict[str, bytes]) -> Decision[StoreResponse]:
    require_room_for(keys, entries)
    events = [pb.KeySet(key=key, value=value, run=run) for key, value in entries.items()]
    return Decision(events, StoreResponse())


def read(keys: Keyspace, request: StoreRequest) -> StoreResponse:
    """For a wait, this is the answer once it is over."""
    names = list(request.keys)
    match request.op:
        case StoreRequest.GET:
            return StoreResponse(values=_values(keys, names))
        case StoreRequest.CHECK:
            return StoreResponse(number=int(all(map(keys.has, names))))
        case StoreRequest.COUNT:
            return StoreResponse(number=len(keys.values))
        case StoreRequest.LIST:
            return StoreResponse(keys=keys.ordered)
        case StoreRequest.LENGTH:
            return StoreResponse(number=len(keys.queues.get(only_key(request), ())))
        case StoreRequest.WAIT:
            size = sum(len(keys.values.get(key, b"")) for key in names)
            return StoreResponse(
                number=len(keys.queues.get(names[0], ())) if names else 0,
                values=_values(keys, names) if size <= request.number else [],
            )
    raise invalid("the request is no well-formed read of a store")


def only_key(request: StoreRequest) -> str:
    require(len(request.keys) == 1, "this operation takes one key")
    return request.keys[0]


def _values(keys: Keyspace, names: list[str]) -> list[bytes]:
    values = [keys.values.get(key, b"") for key in names]
    size, fix = sum(map(len, values)), "Get fewer keys at once."
    checks.require_room("bytes in one reply", size, checks.MAX_STORED_BYTES, fix)
    return values
