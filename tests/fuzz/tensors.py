"""Tensors, as a feed carries them and as a peer's answer does, which is split without a copy."""

import math
from contextlib import suppress

import numpy as np
from google.protobuf.message import DecodeError

from eventstore.status import StatusError
from runtime.wire import tensors
from runtime.wire.pb.core_pb2 import TensorProto
from runtime.wire.pb.worker_pb2 import RecvTensorResponse
from tests.fuzz.harness import REFUSED
from tests.fuzz.mutations import EDGES, mutate_bytes

_TYPE_NUMBERS = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 17, 18, 19, 22, 23]
_LISTS = [field.name for field in TensorProto.DESCRIPTOR.fields if field.name.endswith("_val")]
_LARGEST_DECODED = 8 << 20  # A short list may rightly be padded to the limit of 2 GiB.


def fuzz(case):
    array = _array(case.random)
    proto = tensors.encode(array)
    _assert_same(_decode(case, proto), array)
    for mutant in case.mutants(_mutate, proto):
        if (decoded := _decode(case, mutant)) is not REFUSED:
            assert (decoded.dtype, decoded.shape) == tensors.layout(mutant)
            assert not decoded.flags.writeable
            if decoded.size < 10_000:
                _assert_same(tensors.decode(tensors.encode(decoded)), decoded)

    rest = RecvTensorResponse(send_start_micros=case.random.getrandbits(50))
    answer = tensors.encode_as_field(rest, rest.TENSOR_FIELD_NUMBER, array)
    _assert_same(tensors.decode(RecvTensorResponse.FromString(answer).tensor), array)
    for mutant in (answer, *case.mutants(mutate_bytes, answer)):
        _check_split(case, mutant)


def _decode(case, proto):
    try:
        needed = tensors.decoded_bytes(proto)
    except StatusError:
        needed = 0
    if needed > _LARGEST_DECODED:
        return REFUSED
    return case.decode(tensors.decode, proto, StatusError, size=proto.ByteSize(), allowance=needed)


def _check_split(case, data):
    """Whatever protobuf can parse, it parses to the same in two parts."""

    def split(data):
        return tensors.split_field(memoryview(data), RecvTensorResponse.TENSOR_FIELD_NUMBER)

    rest, field = case.decode(split, data, (), size=len(data))
    try:
        whole = RecvTensorResponse.FromString(data)
    except DecodeError:
        return
    joined = RecvTensorResponse(tensor=TensorProto.FromString(bytes(field)))
    joined.MergeFromString(rest)
    whole.tensor.SetInParent()
    assert joined.SerializeToString() == whole.SerializeToString()


def _array(random):
    dtype = tensors.dtype_of(random.choice(_TYPE_NUMBERS))
    shape = [random.randrange(5) for _ in range(random.randrange(4))]
    count = math.prod(shape)
    if dtype == tensors.STRING:
        values = np.array([random.randbytes(random.randrange(200)) for _ in range(count)], dtype)
    else:
        values = np.frombuffer(random.randbytes(count * dtype.itemsize), dtype)
    return values.reshape(shape).T


def _mutate(random, valid):
    proto = TensorProto()
    proto.CopyFrom(valid)
    dimensions = proto.tensor_shape.dim
    match random.randrange(8):
        case 0:
            proto.dtype = random.choice([*range(-1, 25), 101, 107, 114, 200, 2**31 - 1])
        case 1 if dimensions:
            random.choice(dimensions).size = random.choice(EDGES)
        case 1 | 2:
            size = random.choice(EDGES)
            for _ in range(random.choice([1, 1, 2, 31, 70])):
                dimensions.add(size=size)
        case 3 | 4:
            _list_values(random, proto)
        case 5 if proto.string_val:  # The other form of strings, with the lengths first.
            lengths = bytes(len(string) % 128 for string in proto.string_val)
            strings = (string[: len(string) % 128] for string in proto.string_val)
            proto.tensor_content = lengths + b"".join(strings)
        case 5 | 6:
            proto.tensor_content = mutate_bytes(random, proto.tensor_content)
        case _:
            try:
                return TensorProto.FromString(mutate_bytes(random, proto.SerializeToString()))
            except DecodeError:
                proto.tensor_shape.unknown_rank = True
    return proto


def _list_values(random, proto):
    """As stock peers send small tensors."""
    proto.ClearField("tensor_content")
    count = random.choice([0, 1, 2, 3, 4, 8])
    for name in _LISTS:
        values = getattr(proto, name)
        for _ in range(count):
            with suppress(ValueError):  # Out of this list's range.
                values.append(b"s" if name == "string_val" else random.choice(EDGES))


def _assert_same(got, expected):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if expected.dtype == tensors.STRING:
        assert got.tolist() == expected.tolist()
    else:
        assert got.tobytes() == expected.tobytes()
