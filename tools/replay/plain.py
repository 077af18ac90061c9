"""Any protobuf message as plain data that JSON can hold, by reflection."""

import hashlib
import math
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from google.protobuf.message import Message

SHOWN_BYTES = 32

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Blob(dict[str, Any]):
    """What stands for a bytes field. Bytes may be a pickle, so they are never interpreted."""

    def __init__(self, data: bytes) -> None:
        super().__init__(bytes=len(data))
        if len(data) <= SHOWN_BYTES:
            self["hex"] = data.hex()
        else:
            self["sha256"] = hashlib.sha256(data).hexdigest()


def plain(message: Message) -> dict[str, Any]:
    """Fields at their default are included, since 0 is as good an index as any other."""
    return {
        field.name: _value(field, getattr(message, field.name))
        for field in message.DESCRIPTOR.fields
        if not field.has_presence or message.HasField(field.name)
    }


def timestamp(micros: int) -> str:
    return f"{_EPOCH + timedelta(microseconds=micros):%Y-%m-%dT%H:%M:%S.%fZ}"


def _value(field: Any, value: Any) -> Any:
    if field.enum_type is not None and isinstance(value, int):
        named = field.enum_type.values_by_number.get(value)
        return value if named is None else named.name
    match value:
        case str() | int():
            return value
        case bytes():
            return Blob(value)
        case float():
            return value if math.isfinite(value) else str(value)
        case Message():
            return plain(value)
    if isinstance(value, Mapping):
        entry = field.message_type.fields_by_name["value"]
        return {str(key): _value(entry, value[key]) for key in sorted(value)}
    return [_value(field, item) for item in value]
