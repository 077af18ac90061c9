"""NumPy arrays as TensorFlow's TensorProto, and back. Strings are arrays of `bytes` objects."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import numpy.typing as npt
from google.protobuf.message import Message

from eventstore.status import Code, StatusError
from runtime.errors import exhausted, invalid
from runtime.wire.limits import MAX_MESSAGE_BYTES, too_large
from runtime.wire.pb.core_pb2 import TensorProto, TensorShapeProto

Array = npt.NDArray[Any]
DType = np.dtype[Any]
# A declared shape, in which -1 is any size. None is any shape.
Shape = tuple[int, ...] | None

MAX_TENSOR_BYTES = 2 << 30
MAX_RANK = 32

STRING = np.dtype(object)
# By TensorFlow's number: the type, and the list that holds its values.
_TYPES: dict[int, tuple[DType, str]] = {
    1: (np.dtype("<f4"), "float_val"),
    2: (np.dtype("<f8"), "double_val"),
    3: (np.dtype("<i4"), "int_val"),
    4: (np.dtype("u1"), "int_val"),
    5: (np.dtype("<i2"), "int_val"),
    6: (np.dtype("i1"), "int_val"),
    7: (STRING, "string_val"),
    8: (np.dtype("<c8"), "scomplex_val"),
    9: (np.dtype("<i8"), "int64_val"),
    10: (np.dtype("?"), "bool_val"),
    17: (np.dtype("<u2"), "int_val"),
    18: (np.dtype("<c16"), "dcomplex_val"),
    19: (np.dtype("<f2"), "half_val"),
    22: (np.dtype("<u4"), "uint32_val"),
    23: (np.dtype("<u8"), "uint64_val"),
}
_NUMBERS = {dtype: number for number, (dtype, _) in _TYPES.items()}
_BFLOAT16_NUMBER = 14
_LISTED_AS_THEY_ARE = ("float32", "float64", "int32", "int64")
_LACKING = {20: "resource", 21: "variant"}
_VARINT, _BYTES = 0, 2  # Protobuf's wire types.
_FIELDS_SEARCHED = 8
_REF_OFFSET = 100  # A reference to a type has that type's number, plus this.


@functools.cache
def bfloat16() -> DType:
    import ml_dtypes  # Version 0.7 takes a second to load, which would delay every restart.

    dtype: DType = np.dtype(ml_dtypes.bfloat16)
    return dtype


def is_bfloat16(dtype: DType) -> bool:
    return dtype.kind == "V" and dtype.type.__name__ == "bfloat16"


def dtype_of(number: int) -> DType:
    known = _TYPES.get(number) or _TYPES.get(number - _REF_OFFSET)
    if known is not None:
        return known[0]
    if number in (_BFLOAT16_NUMBER, _BFLOAT16_NUMBER + _REF_OFFSET):
        return bfloat16()
    if not 0 < number < 2 * _REF_OFFSET:
        raise invalid(f"{number} is not the number of a tensor type.")
    name = _LACKING.get(number, f"number {number}")
    raise StatusError(
        Code.UNIMPLEMENTED, f"a Perdure worker has no tensors of type {name}. Use another type."
    )


def number_of(dtype: DType) -> int:
    if is_bfloat16(dtype):
        return _BFLOAT16_NUMBER
    if dtype not in _NUMBERS:
        raise invalid(f"a tensor cannot hold {dtype}. Use numbers, booleans or bytes.")
    return _NUMBERS[dtype]


def kind_of(dtype: DType) -> str:
    """NumPy's letter for it, such as "f". NumPy itself does not know bfloat16 for a float."""
    return "f" if is_bfloat16(dtype) else dtype.kind


def widened(array: Array) -> Array:
    """For sums and the like, which would lose most of their terms in bfloat16."""
    return array.astype(np.float32) if is_bfloat16(array.dtype) else array


def describe(dtype: DType, shape: Sequence[int] | None) -> str:
    """Such as `float32[2,3]`."""
    sizes = "..." if shape is None else ",".join("?" if n < 0 else str(n) for n in shape)
    return f"{'string' if dtype == STRING else dtype}[{sizes}]"


def checked_bytes(dtype: DType, shape: Sequence[int]) -> int:
    """The size of such a tensor, if there may be one. Call this before allocating it."""
    if len(shape) > MAX_RANK:
        raise invalid(f"a tensor has {len(shape):,} dimensions, and the limit is {MAX_RANK}.")
    if shape and min(shape) < 0:
        raise invalid(f"a tensor cannot have the shape {list(shape)}.")
    size = math.prod(shape) * dtype.itemsize
    # NumPy refuses even an empty array, if its other sizes overflow.
    if (size or math.prod(filter(None, shape)) * dtype.itemsize) > MAX_TENSOR_BYTES:
        raise exhausted(
            f"a tensor of {describe(dtype, shape)} is past the limit of {MAX_TENSOR_BYTES:,} "
            "bytes. Split it into several."
        )
    return size


def check_fits_message(arrays: Iterable[Array], what: str) -> None:
    """Call before encoding, which would take several times the memory before gRPC refused it."""
    if (
        size := sum(array.nbytes for array in arrays if array.dtype != STRING)
    ) >= MAX_MESSAGE_BYTES:
        raise too_large(what, size)


def fits(shape: Sequence[int], declared: Shape) -> bool:
    return declared is None or (
        len(shape) == len(declared)
        and all(want in (-1, size) for size, want in zip(shape, declared, strict=True))
    )


def encode_shape(shape: Shape) -> TensorShapeProto:
    if shape is None:
        return TensorShapeProto(unknown_rank=True)
    return TensorShapeProto(dim=[TensorShapeProto.Dim(size=size) for size in shape])


def decode_shape(proto: TensorShapeProto) -> Shape:
    return None if proto.unknown_rank else tuple(dim.size for dim in proto.dim)


def layout(proto: TensorProto) -> tuple[DType, tuple[int, ...]]:
    """The type and shape that a tensor declares, checked against the limits."""
    shape = proto.tensor_shape.SerializeToString()
    return (_layout if len(shape) < 100 else _layout.__wrapped__)(proto.dtype, shape)


@functools.lru_cache(maxsize=1024)  # A job has few, and each dimension is slow to read.
def _layout(number: int, encoded_shape: bytes) -> tuple[DType, tuple[int, ...]]:
    dimensions = TensorShapeProto.FromString(encoded_shape).dim
    dtype, shape = dtype_of(number), tuple(dim.size for dim in dimensions)
    checked_bytes(dtype, shape)
    return dtype, shape


def encode_layout(array: Array, into: TensorProto) -> TensorProto:
    into.MergeFromString(_encoded_layout(array.dtype, array.shape))
    return into


@functools.lru_cache(maxsize=1024)
def _encoded_layout(dtype: DType, shape: tuple[int, ...]) -> bytes:
    sizes = encode_shape(shape) if shape else None
    return TensorProto(dtype=number_of(dtype), tensor_shape=sizes).SerializeToString()


def encode(array: Array, into: TensorProto | None = None) -> TensorProto:
    """Give `into` where the tensor is part of a message: assigning it would copy it again."""
    proto = encode_layout(array, TensorProto() if into is None else into)
    if array.dtype == STRING:
        proto.string_val.extend(array.ravel())
    else:
        proto.tensor_content = array.tobytes()
    return proto


def encode_if_uniform(array: Array, into: TensorProto) -> bool:
    """Encode one value that is broadcast, such as a table of zeros, as that value alone."""
    if array.size < 2 or any(array.strides) or array.dtype.name not in _LISTED_AS_THEY_ARE:
        return False
    _list_in(encode_layout(array, into), array.dtype).append(array.flat[0].item())
    return True


def decoded_bytes(proto: TensorProto) -> int:
    """How much memory `decode` will take, at most."""
    dtype, shape = layout(proto)
    is_padded = len(_list_in(proto, dtype)) > 1
    return checked_bytes(dtype, shape) if is_padded else proto.ByteSize()


def decode(
    proto: TensorProto,
    content: bytes | memoryview = b"",
    *,
    before_copying: Callable[[int], object] | None = None,
) -> Array:
    """The array is read-only. One that repeats a single value takes no memory.

    `content` stands for `tensor_content`, where `split_field` has taken that out.
    """
    dtype, shape = layout(proto)
    count = math.prod(shape)
    if before_copying is not None and (not content or dtype == STRING):
        before_copying(count * dtype.itemsize)
    if content := content or proto.tensor_content:
        if dtype == STRING:
            values = _objects(_split_strings(bytes(content), count))
        elif len(content) == count * dtype.itemsize:
            values = np.frombuffer(content, dtype)
        else:
            raise invalid(f"{len(content):,} bytes do not make a {describe(dtype, shape)}.")
    else:
        values = _listed(proto, dtype)
        if len(values) > count:
            raise invalid(f"{len(values):,} values do not make a {describe(dtype, shape)}.")
        if len(values) < count and len(values) <= 1:
            blank = _objects([b""]) if dtype == STRING else np.zeros(1, dtype)
            return np.broadcast_to((values if len(values) else blank).reshape(()), shape)
        if len(values) < count:
            values = np.pad(values, (0, count - len(values)), mode="edge")
    values.flags.writeable = False
    return values.reshape(shape)


def raw_bytes(array: Array) -> memoryview:
    """A numeric array's bytes, with no copy if it is contiguous."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def encode_as_field(rest: Message, number: int, array: Array) -> bytes:
    """Serialize `rest` with a tensor in that field, in one copy where protobuf makes three."""
    parts: list[bytes | memoryview]
    if array.dtype == STRING or not array.size:
        parts = [encode(array).SerializeToString()]
    else:
        head = _encoded_layout(array.dtype, array.shape)
        content = _field_head(TensorProto.TENSOR_CONTENT_FIELD_NUMBER, array.nbytes)
        parts = [head, content, raw_bytes(array)]
    return b"".join([_field_head(number, sum(map(len, parts))), *parts, rest.SerializeToString()])


def split_field(data: memoryview, number: int) -> tuple[bytes, memoryview]:
    """A serialized message without one large field, and that field's bytes with no copy.

    It looks among the first few fields only, and otherwise leaves the message whole.
    """
    at = 0
    with suppress(IndexError):
        for _ in range(_FIELDS_SEARCHED):
            tag, body = read_varint(data, at)
            value, end = read_varint(data, body)
            if tag == number << 3 | _BYTES and end + value <= len(data):
                return b"".join([data[:at], data[end + value :]]), data[end : end + value]
            if tag & 7 not in (_VARINT, _BYTES):
                break
            at = end + value if tag & 7 == _BYTES else end
    return bytes(data), data[:0]


def read_varint(data: bytes | memoryview, at: int) -> tuple[int, int]:
    """The number, and where it ends. Raises IndexError if it does not."""
    value = 0
    for count in range(10):
        value |= (data[at + count] & 0x7F) << 7 * count
        if data[at + count] < 0x80:
            return value, at + count + 1
    raise IndexError


def encode_varint(number: int) -> bytes:
    data = bytearray()
    while number >= 0x80:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    data.append(number)
    return bytes(data)


def _field_head(number: int, size: int) -> bytes:
    return bytes([number << 3 | _BYTES]) + encode_varint(size)


def _list_in(proto: TensorProto, dtype: DType) -> Any:
    return proto.half_val if is_bfloat16(dtype) else getattr(proto, _TYPES[_NUMBERS[dtype]][1])


def _listed(proto: TensorProto, dtype: DType) -> Array:
    values = list(_list_in(proto, dtype))
    if dtype == STRING:
        return _objects(values)
    if dtype == np.float16 or is_bfloat16(dtype):
        return np.array(values, np.int32).astype(np.uint16).view(dtype)
    if dtype.kind == "c":
        if len(values) % 2:
            raise invalid("a complex tensor has a real part with no imaginary one.")
        return np.array(values, np.finfo(dtype).dtype).view(dtype)
    return (
        np.array(values, np.int32).astype(dtype) if dtype.itemsize < 4 else np.array(values, dtype)
    )


def _objects(strings: Sequence[bytes]) -> Array:
    return np.array(strings, STRING)


def _split_strings(content: bytes, count: int) -> list[bytes]:
    """All the lengths come first, as varints, and then all the bytes."""
    lengths: list[int] = []
    at = 0
    with suppress(IndexError):
        for _ in range(count):
            length, at = read_varint(content, at)
            lengths.append(length)
    if len(lengths) < count or at + sum(lengths) != len(content):
        raise invalid(f"{len(content):,} bytes do not make {count:,} strings.")
    strings = []
    for length in lengths:
        strings.append(content[at : at + length])
        at += length
    return strings
