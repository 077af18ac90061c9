"""The key-value store."""

import re
from collections.abc import Mapping

from eventstore.machine import Decision
from eventstore.status import Code, StatusError
from runtime.coordination.decide import checks
from runtime.coordination.keyspace import Keyspace, normalized
from runtime.coordination.state import Attempt
from runtime.errors import quoted
from runtime.wire.pb import coordination_events_pb2 as pb
from runtime.wire.pb import coordination_pb2 as wire

_DECIMAL = re.compile(rb"\s*([+-]?[0-9]{1,19})\s*")
_INT64 = range(-(2**63), 2**63)


def stored_as(key: str) -> str:
    checks.require_length("the key", key, checks.MAX_KEY_BYTES)
    return normalized(key)


def insert(attempt: Attempt, key: str, value: bytes, overwrite: bool) -> Decision[wire.Empty]:
    key = stored_as(key)
    require_size(len(value))
    if key in attempt.keys.values and not overwrite:
        raise StatusError(Code.ALREADY_EXISTS, f"the key {quoted(key)} already exists")
    require_room_for(attempt.keys, {key: value})
    return Decision([pb.KeySet(key=key, value=value)], wire.Empty())


def increment(attempt: Attempt, key: str, by: int) -> Decision[wire.EntryResponse]:
    event = incremented(attempt.keys, stored_as(key), by)
    return Decision(
        [event], wire.EntryResponse(entry=wire.Entry(key=key, value=b"%d" % event.total))
    )


def count_at(keys: Keyspace, key: str) -> int | None:
    number = _DECIMAL.fullmatch(keys.values.get(key, b"0"))
    return None if number is None else int(number[1])


def incremented(keys: Keyspace, key: str, by: int, run: str = "") -> pb.KeyIncremented:
    if (count := count_at(keys, key)) is None:
        message = f"cannot increment {quoted(key)}, whose value is not a decimal integer"
        raise StatusError(Code.FAILED_PRECONDITION, message)
    total = count + by
    if total not in _INT64:
        raise StatusError(Code.OUT_OF_RANGE, f"adding {by} to {quoted(key)} would overflow 64 bits")
    require_room_for(keys, {key: b"%d" % total})
    return pb.KeyIncremented(key=key, by=by, total=total, run=run)


def delete(attempt: Attempt, key: str) -> Decision[wire.Empty]:
    key = stored_as(key)
    exists = key in attempt.keys.values or attempt.keys.below(key)
    return Decision([pb.KeyDeleted(key=key)] if exists else [], wire.Empty())


def try_get(attempt: Attempt, key: str) -> wire.EntryResponse:
    value = attempt.keys.values.get(stored_as(key))
    if value is None:
        raise StatusError(Code.NOT_FOUND, f"the key {quoted(key)} does not exist")
    return wire.EntryResponse(entry=wire.Entry(key=key, value=value))


def directory(attempt: Attempt, key: str) -> wire.DirectoryResponse:
    listing = wire.DirectoryResponse(key=key)
    for below in attempt.keys.below(stored_as(key)):
        listing.entries.add(key=below, value=attempt.keys.values[below])
    return listing


def require_size(size: int) -> None:
    fix = "Share it through a file."
    checks.require_room("bytes in one value", size, checks.MAX_VALUE_BYTES, fix)


def require_room_for(keys: Keyspace, entries: Mapping[str, bytes]) -> None:
    new = sum(key not in keys.values for key in entries)
    require_room(keys, new, sum(keys.growth(key, value) for key, value in entries.items()))


def require_room(keys: Keyspace, count: int, size: int) -> None:
    """For so many more keys or queued values, and so many more bytes."""
    fix = "Delete keys that the job no longer needs."
    checks.require_room("keys", len(keys.values) + keys.queued + count, checks.MAX_KEYS, fix)
    checks.require_room("bytes of keys and values", keys.size + size, checks.MAX_STORED_BYTES, fix)
