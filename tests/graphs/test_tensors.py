"""The tensor codec. Stock TensorFlow's side of it is tested with the kernels."""

from contextlib import suppress

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from runtime.sessions import Code, StatusError
from runtime.wire import tensors
from runtime.wire.pb.core_pb2 import TensorProto
from runtime.wire.pb.worker_pb2 import RecvTensorResponse
from tests.sessions.support import fails

TYPES = st.sampled_from(["?", "u1", "i2", "i4", "u8", "f2", "f4", "f8", "c8"])


@given(arrays.arrays(TYPES, arrays.array_shapes(min_dims=0, min_side=0)))
def test_every_way_of_encoding_gives_the_same_array_back(array):
    array = array.T
    data = tensors.encode_as_field(RecvTensorResponse(require_ack=True), 1, array)
    rest, field = tensors.split_field(memoryview(data), 1)
    head, content = tensors.split_field(field, 4)
    assert RecvTensorResponse.FromString(rest) == RecvTensorResponse(require_ack=True)
    for decoded in (
        tensors.decode(tensors.encode(array)),
        tensors.decode(RecvTensorResponse.FromString(data).tensor),
        tensors.decode(TensorProto.FromString(head), content),
    ):
        assert (decoded.dtype, decoded.shape) == (array.dtype, array.shape)
        assert decoded.tobytes() == array.tobytes()


def decoded(dtype, size, **values):
    proto = TensorProto(dtype=dtype, tensor_shape=tensors.encode_shape((size,)), **values)
    return tensors.decode(proto).tolist()


def test_lists_repeat_their_last_value_and_strings_follow_their_lengths():
    assert decoded(1, 2) == [0, 0]
    assert decoded(3, 3, int_val=[7]) == [7, 7, 7]
    assert decoded(9, 3, int64_val=[1, 2]) == [1, 2, 2]
    assert decoded(19, 1, half_val=[0x3C00]) == [1]
    assert decoded(8, 1, scomplex_val=[1, 2]) == [1 + 2j]
    assert decoded(7, 2, tensor_content=b"\x80\x01\x00" + b"a" * 128) == [b"a" * 128, b""]
    assert decoded(7, 3, string_val=[b"a", b"b\0"]) == [b"a", b"b\0", b"b\0"]
    with fails(Code.INVALID_ARGUMENT, "2 values do not make"):
        decoded(1, 1, float_val=[1, 2])
    with fails(Code.UNIMPLEMENTED, "variant"):
        decoded(21, 1)


@given(st.integers(-1, 25), st.integers(-1, 4), st.binary(max_size=16))
def test_any_bytes_give_a_tensor_or_a_status(dtype, size, content):
    with suppress(StatusError):
        assert len(decoded(dtype, size, tensor_content=content)) == size


def test_a_table_of_one_value_is_encoded_as_that_value():
    proto = TensorProto()
    assert tensors.encode_if_uniform(np.broadcast_to(np.float32(0.1), (10**6, 64)), proto)
    assert (proto.ByteSize() < 40, tensors.decode(proto)[-1, -1]) == (True, np.float32(0.1))
