"""The key-value store."""

import re

from eventstore.machine import Decision
from eventstore.status import Code, StatusError
from runtime.coordination.decide import checks
from runtime.coordination.keyspace import normalized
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
    checks.require_room(
        "bytes in one value", len(value), checks.MAX_VALUE_BYTES, "Share it through a file."
    )
    if key in attempt.keys.values and not overwrite:
        raise StatusError(Code.ALREADY_EXISTS, f"the key {quoted(key)} already exists")
    _require_room(attempt, key, value)
    return Decision([pb.KeySet(key=key, value=value)], wire.Empty())


def increment(attempt: Attempt, key: str, by: int) -> Decision[wire.EntryResponse]:
    stored = stored_as(key)
    number = _DECIMAL.fullmatch(attempt.keys.values.get(stored, b"0"))
    if number is None:
        message = f"cannot increment {quoted(key)}, whose value is not a decimal integer"
        raise StatusError(Code.FAILED_PRECONDITION, message)
    total = int(number[1]) + by
    if total not in _INT64:
        raise StatusError(Code.OUT_OF_RANGE, f"adding {by} to {quoted(key)} would overflow 64 bits")
    entry = wire.Entry(key=key, value=b"%d" % total)
    _require_room(attempt, stored, entry.value)
    event = pb.KeyIncremented(key=stored, by=by, total=total)
    return Decision([event], wire.EntryResponse(entry=entry))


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


def _require_room(attempt: Attempt, key: str, value: bytes) -> None:
    keys, fix = attempt.keys, "Delete keys that the job no longer needs."
    checks.require_room("keys", len(keys.values) + (key not in keys.values), checks.MAX_KEYS, fix)
    size = keys.size + keys.growth(key, value)
    checks.require_room("bytes of keys and values", size, checks.MAX_STORED_BYTES, fix)
