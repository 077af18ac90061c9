"""Any protobuf message as plain data that JSON can hold, by reflection."""

import hashlib
import math
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from google.protobuf.message import Message

from runtime.wire import tensors
from runtime.wire.pb.core_pb2 import TensorProto

SHOWN_BYTES = 32
SHOWN_VALUES = 8

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Blob(dict[str, Any]):
    """What stands for a bytes field. Bytes may be a pickle, so they are never interpreted."""

    def __init__(self, data: bytes) -> None:
        super().__init__(bytes=len(data))
        if len(data) <= SHOWN_BYTES:
            self["hex"] = data.hex()
        else:
            self["sha256"] = hashlib.sha256(data).hexdigest()


class Tensor(dict[str, Any]):
    """What stands for a tensor: its type and shape, and its values if few, or else their range."""

    @classmethod
    def of(cls, array: tensors.Array) -> "Tensor":
        summary = cls(tensor=tensors.describe(array.dtype, array.shape))
        if array.size <= SHOWN_VALUES:
            summary["values"] = [_element(value) for value in array.flat]
        elif array.dtype.kind in "biuf":
            summary.update(min=_element(np.fmin.reduce(array, None)))
            summary.update(max=_element(np.fmax.reduce(array, None)))
            if nans := np.count_nonzero(np.isnan(array)):
                summary["nans"] = int(nans)
        return summary

    @classmethod
    def of_proto(cls, proto: TensorProto) -> "Tensor":
        if {field.name for field, _ in proto.ListFields()} <= {"dtype", "tensor_shape"}:
            return cls(tensor=tensors.describe(*tensors.layout(proto)))  # Its values were staged.
        return cls.of(tensors.decode(proto))


def _element(value: Any) -> Any:
    if isinstance(value, bytes):
        return Blob(value)
    if isinstance(value, np.inexact):  # By way of text, or a float32's 0.1 would gain digits.
        return float(str(value)) if value.dtype.kind == "f" and np.isfinite(value) else str(value)
    return value.item()


def plain(message: Message) -> dict[str, Any]:
    """Fields at their default are included, since 0 is as good an index as any other."""
    if isinstance(message, TensorProto):
        return Tensor.of_proto(message)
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
