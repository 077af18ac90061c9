"""What flows along an edge: a tensor, a variable's handle, or the mark of a dead branch."""

import enum
from typing import Final

from runtime.graphs import offload
from runtime.graphs.variables.tables import Handle, Name
from runtime.wire import tensors
from runtime.wire.pb import graphs_journal_pb2 as pb
from runtime.wire.pb.core_pb2 import TensorProto
from runtime.wire.tensors import Array


class Dead(enum.Enum):
    DEAD = enum.auto()


DEAD: Final = Dead.DEAD

Value = Array | Handle | Dead
# What can cross to another task.
Sent = Array | Dead


def encode_tensor(array: Array, into: TensorProto) -> None:
    offload.spend(array.nbytes)
    tensors.encode(array, into)


def decode_tensor(proto: TensorProto, content: bytes | memoryview = b"") -> Array:
    return tensors.decode(proto, content, before_copying=offload.spend)


def encode_value(value: Value, into: pb.Value) -> None:
    if value is DEAD:
        into.dead = True
    elif isinstance(value, Handle):
        into.handle.CopyFrom(encode_handle(value))
    else:
        encode_tensor(value, into.tensor)


def decode_value(proto: pb.Value) -> Value:
    return decode_handle(proto.handle) if proto.HasField("handle") else decode_sent(proto)


def encode_handle(handle: Handle) -> pb.Value.Handle:
    dtype, shape = tensors.number_of(handle.dtype), tensors.encode_shape(handle.shape)
    return pb.Value.Handle(variable=handle.name.proto(), dtype=dtype, shape=shape)


def decode_handle(handle: pb.Value.Handle) -> Handle:
    dtype, shape = tensors.dtype_of(handle.dtype), tensors.decode_shape(handle.shape)
    return Handle(Name.of(handle.variable), dtype, shape)


def decode_sent(proto: pb.Value) -> Sent:
    return DEAD if proto.dead else decode_tensor(proto.tensor)
