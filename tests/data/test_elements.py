import collections
import enum
import io
import struct
import sys
import zlib

import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from runtime.data import DataError
from runtime.data.collate import collate, to_numpy, to_torch
from runtime.data.encoding.elements import decode_all, encode
from runtime.data.encoding.frames import frame_trailer, parse_frame
from runtime.wire.pb.data_pb2 import Chunk


def encoded(value):
    encode(value, (buffer := io.BytesIO()).write)
    return buffer.getvalue()


def sent(value):
    data = encoded(value)
    return decode_all(data, 1, len(data))[0]


def assert_same(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, dict):
        assert_same(list(got.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray | np.generic):
        assert (got.dtype, got.shape, got.tobytes()) == (
            expected.dtype,
            expected.shape,
            expected.tobytes(),
        )
    else:
        assert repr(got) == repr(expected)


LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.complex_numbers(),
    st.binary(),
    st.text(st.characters()),
    arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)),
    arrays.arrays(arrays.unicode_string_dtypes(), 2),
)
ELEMENTS = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        st.lists(inner),
        st.lists(inner).map(tuple),
        st.dictionaries(st.text() | st.integers(), inner),
    ),
    max_leaves=8,
)


@given(ELEMENTS)
def test_an_element_arrives_as_it_was(element):
    assert_same(sent(element), element)


@pytest.mark.parametrize(
    "value",
    [
        np.float32(1.5),
        np.bool_(True),
        np.str_("é"),
        np.str_(""),
        np.arange(12).reshape(3, 4).T,
        np.arange(10)[::3],
        np.ones(3, ml_dtypes.bfloat16),
        np.array([(1, 2.5)], [("a", "<i4"), ("b", "<f8")]),
        "\udc80",
        -(2**63) - 1,
    ],
    ids=ascii,
)
def test_unusual_values_arrive_as_they_were(value):
    assert_same(sent(value), value)


@pytest.mark.parametrize(
    "tensor",
    [
        torch.arange(6.0).reshape(2, 3).T,
        torch.ones(3, dtype=torch.bfloat16),
        torch.tensor(True),
        torch.empty(0, 4),
        torch.ones(2, requires_grad=True),
        torch.arange(6)[4::5],
    ],
    ids=str,
)
def test_a_tensor_arrives_as_a_tensor(tensor):
    got = sent(tensor)
    assert (got.dtype, got.shape) == (tensor.dtype, tensor.shape)
    assert torch.equal(got, tensor.detach())


def test_a_ragged_array_keeps_its_rows():
    got = sent(np.array([np.arange(1), np.arange(3)], dtype=object))
    assert got.dtype == object
    assert [row.tolist() for row in got] == [[0], [0, 1, 2]]


def test_arrays_arrive_writable():
    assert sent(np.arange(3)).flags.writeable


def test_subclasses_arrive_as_their_plain_kinds():
    point = collections.namedtuple("Point", "x y")(1, enum.IntEnum("Kind", "A B").B)
    assert_same(sent(collections.UserDict(at=point)), {"at": (1, 2)})


def test_what_cannot_be_sent_is_named():
    with pytest.raises(DataError, match=r"holds a builtins\.set.*Add a map"):
        encoded({"tags": {1}})
    with pytest.raises(DataError, match="dense"):
        encoded(torch.eye(2).to_sparse())
    (loop := []).append(loop)
    with pytest.raises(DataError, match="nested"):
        encoded(loop)


def test_the_encoding_never_changes():
    """Saved states hold checksums of it."""
    element = {"a": [1, 2.5, None, True], "b": ("é", b"x", 2**70), "c": np.eye(2, dtype="<f4")}
    assert zlib.crc32(encoded([element, np.int8(3), torch.ones(2), 1j])) == 1927448516


def test_raw_bytes_are_never_taken_for_objects():
    data = struct.pack("<Bq", 10, 4) + b"1;|O" + bytes(8)
    with pytest.raises(DataError, match="objects"):
        decode_all(data, 1, len(data))


@given(ELEMENTS, st.data())
def test_damaged_bytes_give_a_data_error_or_a_value(element, draw):
    data = bytearray(encoded(element))
    data[draw.draw(st.integers(0, len(data) - 1))] ^= draw.draw(st.integers(1, 255))
    try:
        assert len(decode_all(bytes(data), 1, len(data))) == 1
    except DataError as error:
        message = str(error)
    else:
        return
    assert "malformed" in message


@pytest.mark.parametrize("frame", [b"", b"abc", b"\xff" * 8, b"\x0a\x01\x05\x03\x00\x00\x00"])
def test_a_malformed_frame_is_refused(frame):
    with pytest.raises(DataError, match="malformed"):
        parse_frame(frame, 1)


def described(tag, head, data=b""):
    return struct.pack("<Bq", tag, len(head)) + head.encode() + data


@pytest.mark.parametrize(
    "data",
    [
        described(10, "1;<M8[s/0]", bytes(8)),  # NumPy would divide by zero, in C.
        described(10, "1;[('a', '<m8[s/0]')]", bytes(8)),
        described(10, "1;[('a', ())]", bytes(8)),
        described(10, "1;[('a', '|O')]", bytes(8)),
        described(10, f"1;[{'-' * 10_000}1]"),
        described(10, "1;finfo", bytes(8)),
        described(11, ";<U1", b"\xff" * 4),
        described(12, f"{2**63 - 1},255,0;uint8"),
        described(12, "0;qint8"),
    ],
    ids=range(9),
)
def test_a_nonsensical_array_is_refused(data):
    with pytest.raises(DataError, match="malformed"):
        decode_all(data, 1, len(data))


def test_countless_empty_records_take_no_time():
    data = described(10, f"{2**50};[]")
    assert decode_all(data, 1, len(data))[0].shape == (2**50,)


def test_a_type_from_a_missing_package_names_that_package(monkeypatch):
    data = encoded(torch.ones(1))
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(DataError, match="torch, which is not installed"):
        decode_all(data, 1, len(data))


def test_a_frame_whose_indices_do_not_add_up_is_refused():
    chunk = Chunk(pieces=[1], digests=[0], indices=[4], index_counts=[2])
    with pytest.raises(DataError, match="malformed"):
        parse_frame(encoded(1) + frame_trailer(chunk), 1)


def test_collating_stacks_what_it_can():
    elements = [
        {"x": np.full(2, n), "pair": (n, "s"), "ids": [n, n], "ragged": np.arange(n + 1)}
        for n in range(2)
    ]
    expected = {
        "x": np.array([[0, 0], [1, 1]]),
        "pair": (np.array([0, 1]), ["s", "s"]),
        "ids": np.array([[0, 0], [1, 1]]),
        "ragged": [np.arange(1), np.arange(2)],
    }
    assert_same(collate(elements), expected)
    tensors = to_torch(collate(elements))
    assert isinstance(tensors["ragged"][1], torch.Tensor)
    assert_same(to_numpy(tensors), expected)


def test_collating_names_a_key_that_differs():
    with pytest.raises(DataError, match="'extra'"):
        collate([{"a": 1}, {"a": 1, "extra": 2}])


def test_a_list_is_a_structure_only_if_it_holds_arrays():
    assert collate([["a", "b"], ["c", "d"]]) == [["a", "b"], ["c", "d"]]
    assert collate([[{"box": 1}]]) == [[{"box": 1}]]
    pairs = collate([[np.zeros(1), 1], [np.ones(1), 2]])
    assert_same(pairs, [np.array([[0.0], [1.0]]), np.array([1, 2])])


def test_no_number_is_rounded_on_the_way():
    assert collate([2**63 + 1, 5]).tolist() == [2**63 + 1, 5]
    assert collate([2**63 + 1, -5]) == [2**63 + 1, -5]
    assert_same(to_numpy(torch.tensor([1.5], dtype=torch.bfloat16)), np.array([1.5], np.float32))
