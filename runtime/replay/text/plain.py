"""Any protobuf message as plain data that JSON can hold, by reflection."""

import functools
import hashlib
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xxhash
from google.protobuf.message import Message

from eventstore.status import StatusError
from runtime.wire import tensors
from runtime.wire.pb.core_pb2 import TensorProto

SHOWN_BYTES = 32
SHOWN_VALUES = 4
_STRETCH = 1 << 20  # Elements at a time, so that summarising a large table copies little.
# What our protos call a field that holds a moment.
_TIME_FIELD = re.compile(r"time|since|deadline|to|as_of|\w+_(at|before)")
_LATEST_TIME = 200_000_000_000 * 10**6  # Dates end with the year 9999.

_describe = functools.lru_cache(1024)(tensors.describe)  # NumPy is slow to name a type.


class Time(int):
    """Microseconds since 1970: a number in JSON, and a date for people."""


class BytesSummary(dict[str, Any]):
    """The size and hash of a bytes field. It may be a pickle, so it is never interpreted."""

    def __init__(self, data: bytes) -> None:
        super().__init__(bytes=len(data))
        if len(data) <= SHOWN_BYTES:
            self["hex"] = data.hex()
        else:
            self["sha256"] = hashlib.sha256(data).hexdigest()

    def __str__(self) -> str:
        return f"{self['bytes']:,} bytes"


class TensorSummary(dict[str, Any]):
    """A tensor's type and range, and a hash that tells two apart."""

    @classmethod
    def of(cls, array: tensors.Array) -> "TensorSummary":
        summary, digest = cls(tensor=_describe(array.dtype, array.shape)), xxhash.xxh3_64()
        bounds: list[Any] = []
        for start in range(0, array.size, _STRETCH):
            part = array.reshape(-1)[start : start + _STRETCH]
            digest.update(repr(part.tolist()).encode() if part.dtype == object else part.tobytes())
            part = tensors.widened(part)
            if part.dtype.kind in "fc" and not (finite := np.isfinite(part)).all():
                nan = int(np.isnan(part).sum())
                summary["nan"] = summary.get("nan", 0) + nan
                summary["infinite"] = summary.get("infinite", 0) + int((~finite).sum()) - nan
                part = part[finite]
            if part.size and part.dtype.kind in "fiub":
                bounds += part.min().item(), part.max().item()
        if array.size <= SHOWN_VALUES and tensors.kind_of(array.dtype) in "fiub":
            summary["values"] = [_number(value) for value in array.ravel().tolist()]
        if bounds:
            summary.update(min=min(bounds), max=max(bounds))
        summary["xxh3"] = digest.hexdigest()
        return summary

    def __str__(self) -> str:
        def shown(value: Any) -> str:
            return f"{value:.6g}" if isinstance(value, float) else str(value)

        if self.get("values"):
            return f"{self['tensor']} = {', '.join(map(shown, self['values']))}"
        text = self["tensor"]
        if "min" in self:
            text += f" from {shown(self['min'])} to {shown(self['max'])}"
        odd = {"NaN": self.get("nan"), "infinite": self.get("infinite")}
        return ", ".join([text, *(f"{count:,} {name}" for name, count in odd.items() if count)])


def summary_of(proto: TensorProto) -> TensorSummary:
    try:
        if len(proto.ListFields()) == 1 + proto.HasField("tensor_shape"):
            # Any elements are elsewhere.
            return TensorSummary(tensor=_describe(*tensors.layout(proto)))
        return TensorSummary.of(tensors.decode(proto))
    except StatusError:
        return TensorSummary(tensor=f"a tensor of {proto.ByteSize():,} bytes")


def plain(message: Message) -> dict[str, Any]:
    """A message as a dict. It keeps fields at their default, since 0 is an index like any other."""
    if isinstance(message, TensorProto):
        return summary_of(message)
    return {
        field.name: _value(field, getattr(message, field.name))
        for field in message.DESCRIPTOR.fields
        if not field.has_presence or message.HasField(field.name)
    }


def _number(value: float) -> float | str:
    return value if math.isfinite(value) else str(value)


@functools.cache
def _holds_time(field: Any) -> bool:
    return field.type == field.TYPE_INT64 and bool(_TIME_FIELD.fullmatch(field.name))


def _value(field: Any, value: Any) -> Any:
    if field.enum_type is not None and isinstance(value, int):
        named = field.enum_type.values_by_number.get(value)
        return value if named is None else named.name
    match value:
        case int() if 0 < value < _LATEST_TIME and _holds_time(field):
            return Time(value)
        case str() | int():
            return value
        case bytes():
            return BytesSummary(value)
        case float():
            return _number(value)
        case Message():
            return plain(value)
    if isinstance(value, Mapping):
        entry = field.message_type.fields_by_name["value"]
        return {str(key): _value(entry, value[key]) for key in sorted(value)}
    return [_value(field, item) for item in value]


def plain_snapshot(parts: Iterable[Message]) -> dict[str, Any]:
    """The parts of a snapshot, merged into one message, as plain data."""
    first, *later = parts
    whole = type(first)()
    for part in (first, *later):
        whole.MergeFrom(part)
    return plain(whole)
