"""Elements as bytes. Decoding builds plain values and runs no code, unlike unpickling.

A value is a tag byte, a signed 64-bit number, and then whatever that tag calls for. Saved
positions hold checksums of this encoding, so a value's bytes must never change.
"""

import ast
import functools
import importlib
import math
import re
import struct
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from runtime.data.collate import is_tensor
from runtime.data.errors import DataError

Write = Callable[[Any], object]

MAX_DEPTH = 64
_HEAD = struct.Struct("<Bq")
_FLOAT_HEAD = struct.Struct("<Bd")
_HEAD_BYTES, _pack, _unpack = _HEAD.size, _HEAD.pack, _HEAD.unpack_from

# What the number is, and what follows it:
_NONE = 0
_BOOL = 1  # The value.
_INT = 2  # The value.
_FLOAT = 3  # The value, as a double.
_BIG_INT = 4  # A length; that many bytes of two's complement.
_BYTES = 5  # A length; the bytes.
_TEXT = 6  # A length; UTF-8.
_LIST = 7  # A count; the items.
_TUPLE = 8  # A count; the items.
_DICT = 9  # A count; each key and its value.
_ARRAY = 10  # A length; "SHAPE;DTYPE" in UTF-8; the data in C order.
_SCALAR = 11  # As an array, of no dimensions.
_TENSOR = 12  # As an array, with torch's name for the dtype.
_OBJECTS = 13  # The shape as a tuple; the items as a list.
_COMPLEX = 14  # Two floats.
_DECIMAL = 15  # A length; its digits as `str` gives them.

# What `dtype.str` can be. NumPy would take far more, and some of that crashes the process.
_TYPE_CODE = re.compile(r"[<>|]([biufcSUV][0-9]+|[Mm]8(\[([1-9][0-9]*)?[A-Za-z]+\])?)")
# What Python, NumPy and torch raise when given nonsense.
_MALFORMED = (
    *(ValueError, TypeError, LookupError, ArithmeticError),
    *(SyntaxError, RuntimeError, SystemError, struct.error),
)


def encode(value: Any, write: Write, depth: int = 0) -> None:
    kind = type(value)
    if kind is np.ndarray:
        _encode_array(_ARRAY, value, write, depth)
    elif kind is int and -(2**63) <= value < 2**63:
        write(_pack(_INT, value))
    elif kind is dict and depth < MAX_DEPTH:
        _encode_mapping(value, write, depth)
    elif kind is tuple and depth < MAX_DEPTH:
        _encode_sequence(_TUPLE, value, write, depth)
    # Early, because some are also floats, strings or bytes.
    elif kind is not str and isinstance(value, np.generic):
        _encode_array(_SCALAR, np.asarray(value), write, depth)
    elif isinstance(value, str):
        data = value.encode(errors="surrogatepass")
        write(_pack(_TEXT, len(data)) + data)
    elif isinstance(value, (bytes, bytearray)):
        write(_pack(_BYTES, len(value)))
        write(value)
    elif isinstance(value, float):
        write(_FLOAT_HEAD.pack(_FLOAT, value))
    elif depth >= MAX_DEPTH:
        raise DataError(f"an element is nested more than {MAX_DEPTH} deep. Does it hold itself?")
    elif isinstance(value, (list, tuple)):
        _encode_sequence(_LIST if isinstance(value, list) else _TUPLE, value, write, depth)
    elif isinstance(value, Mapping):
        _encode_mapping(value, write, depth)
    else:
        _encode_other(value, write, depth)


def _encode_sequence(tag: int, items: Sequence[Any], write: Write, depth: int) -> None:
    write(_pack(tag, len(items)))
    for item in items:
        encode(item, write, depth + 1)


def _encode_mapping(mapping: Mapping[Any, Any], write: Write, depth: int) -> None:
    write(_pack(_DICT, len(mapping)))
    for key, item in mapping.items():
        encode(key, write, depth + 1)
        encode(item, write, depth + 1)


def _encode_other(value: Any, write: Write, depth: int) -> None:
    if value is None:
        write(_pack(_NONE, 0))
    elif isinstance(value, bool):
        write(_pack(_BOOL, value))
    elif is_tensor(value):
        _encode_tensor(value, write)
    elif isinstance(value, int):
        data = value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True)
        write(_pack(_BIG_INT, len(data)) + data)
    elif isinstance(value, complex):
        write(_pack(_COMPLEX, 0) + struct.pack("<dd", value.real, value.imag))
    elif isinstance(value, Decimal):
        data = str(value).encode()
        write(_pack(_DECIMAL, len(data)) + data)
    elif isinstance(value, np.ndarray) and not isinstance(value, np.ma.MaskedArray):
        _encode_array(_ARRAY, np.asarray(value), write, depth)
    else:
        raise DataError(
            f"an element holds a {type(value).__module__}.{type(value).__qualname__}, which cannot "
            "be sent. Add a map that turns it into arrays, CPU tensors, numbers, strings or "
            "bytes, in dicts, tuples and lists."
        )


def _encode_array(tag: int, array: Any, write: Write, depth: int) -> None:
    dtype = array.dtype
    if dtype.kind in "biufc":
        write(_array_head(tag, array.shape, dtype))
        write(array if array.flags.c_contiguous else array.tobytes())
    elif dtype.hasobject:
        write(_pack(_OBJECTS, 0))
        encode(array.shape, write, depth + 1)
        encode(list(array.flat), write, depth + 1)
    else:
        write(_array_head(tag, array.shape, dtype) + array.tobytes())


def _encode_tensor(tensor: Any, write: Write) -> None:
    torch = importlib.import_module("torch")
    if tensor.device.type != "cpu" or tensor.layout != torch.strided or tensor.is_quantized:
        raise DataError(
            f"an element holds a {tensor.layout} tensor on {tensor.device}. "
            "Only dense, unquantized CPU tensors can be sent."
        )
    write(_array_head(_TENSOR, tuple(tensor.shape), str(tensor.dtype).removeprefix("torch.")))
    if tensor.numel():
        flat = tensor.detach().resolve_conj().resolve_neg().contiguous()
        write(flat.as_strided((flat.numel(),), (1,)).view(torch.uint8).numpy())


@functools.lru_cache(maxsize=1024)
def _array_head(tag: int, shape: tuple[int, ...], dtype: Any) -> bytes:
    if isinstance(dtype, str):
        name = dtype
    elif dtype.names is not None:
        name = repr(dtype.descr)
    else:
        name = dtype.name if dtype.type.__module__ == "ml_dtypes" else dtype.str
    text = f"{','.join(map(str, shape))};{name}".encode()
    return _pack(tag, len(text)) + text


def decode_all(data: bytes, count: int, end: int) -> list[Any]:
    """The `count` elements that fill `data[:end]`. Their arrays own their memory."""
    values, at = [], 0
    try:
        for _ in range(count):
            value, at = _decode(data, at, 0)
            values.append(value)
    except _MALFORMED as error:
        raise DataError(f"a data worker sent malformed elements: {error!s:.300}") from None
    except ModuleNotFoundError as error:
        raise DataError(
            f"an element has a type from {error.name}, which is not installed here. Install it."
        ) from None
    if at != end:
        raise DataError("a data worker sent malformed elements: their lengths do not add up")
    return values


def _decode(data: bytes, at: int, depth: int) -> tuple[Any, int]:
    tag, number = _unpack(data, at)
    at += _HEAD_BYTES
    if tag == _INT:
        return number, at
    if tag == _BOOL:
        return bool(number), at
    if tag == _FLOAT:
        return _FLOAT_HEAD.unpack_from(data, at - _HEAD_BYTES)[1], at
    end = at + number
    if not at <= end <= len(data) or depth > MAX_DEPTH + 2:
        raise ValueError("a length or depth is out of range")
    if tag in (_ARRAY, _SCALAR):
        shape, dtype, size = _array_type(data[at:end])
        if dtype.kind == "V":  # NumPy would visit each item, and empty ones can be countless.
            array = np.ndarray(shape, dtype, bytearray(data[end : end + size * dtype.itemsize]))
        else:
            array = np.frombuffer(data, dtype, size, end).reshape(shape).copy()
        return array if tag == _ARRAY else array[()], end + array.nbytes
    if tag == _TEXT:
        return data[at:end].decode(errors="surrogatepass"), end
    if tag == _BYTES:
        return data[at:end], end
    if tag in (_LIST, _TUPLE, _DICT):
        items = []
        for _ in range(2 * number if tag == _DICT else number):
            item, at = _decode(data, at, depth + 1)
            items.append(item)
        if tag == _DICT:
            return dict(zip(items[::2], items[1::2], strict=True)), at
        return items if tag == _LIST else tuple(items), at
    return _decode_other(tag, data, at, end, depth)


def _decode_other(tag: int, data: bytes, at: int, end: int, depth: int) -> tuple[Any, int]:
    if tag == _TENSOR:
        torch = importlib.import_module("torch")
        shape, name = _parse_head(data[at:end])
        dtype = vars(torch).get(name)
        if not isinstance(dtype, torch.dtype) or name.startswith(("qint", "quint")):
            raise ValueError(f"torch has no unquantized dtype {name!r}")
        raw = np.frombuffer(data, np.uint8, math.prod(shape) * dtype.itemsize, end).copy()
        flat = torch.from_numpy(raw).view(dtype) if raw.size else torch.empty(0, dtype=dtype)
        return flat.reshape(shape), end + raw.size
    if tag == _NONE:
        return None, at
    if tag == _BIG_INT:
        return int.from_bytes(data[at:end], "little", signed=True), end
    if tag == _COMPLEX:
        return complex(*struct.unpack_from("<dd", data, at)), at + 16
    if tag == _DECIMAL:
        return Decimal(data[at:end].decode()), end
    if tag == _OBJECTS:
        shape, at = _decode(data, at, depth + 1)
        items, at = _decode(data, at, depth + 1)
        return np.fromiter(items, object, len(items)).reshape(shape), at
    raise ValueError(f"tag {tag} is unknown. Is the worker a newer release?")


def _parse_head(head: bytes) -> tuple[tuple[int, ...], str]:
    dimensions, _, name = head.decode().partition(";")
    shape = tuple(map(int, dimensions.split(","))) if dimensions else ()
    if min(shape, default=0) < 0:
        raise ValueError("a dimension is negative")
    return shape, name


@functools.lru_cache(maxsize=1024)
def _array_type(head: bytes) -> tuple[tuple[int, ...], Any, int]:
    shape, name = _parse_head(head)
    if name.startswith("["):
        try:
            fields = ast.literal_eval(name)
        except MemoryError:  # The parser's word for nesting that is too deep.
            raise ValueError("a dtype is nested too deep") from None
        _check_codes(fields)
        dtype = np.lib.format.descr_to_dtype(fields)
    elif name.isidentifier():
        kind = vars(importlib.import_module("ml_dtypes")).get(name)
        if not (isinstance(kind, type) and issubclass(kind, np.generic)):
            raise ValueError(f"ml_dtypes has no dtype {name!r}")
        dtype = np.dtype(kind)
    else:
        _check_codes(name)
        dtype = np.dtype(name)
    return shape, dtype, math.prod(shape)


def _check_codes(described: Any) -> None:
    """Above all, refuse objects: their bytes would be taken for pointers."""
    if isinstance(described, list):
        for _, inner, *shape in described:
            if any(type(size) is not int for sizes in shape for size in sizes):
                raise ValueError("a field has a malformed shape")
            _check_codes(inner)
    elif isinstance(described, tuple):  # A code, and its metadata.
        _check_codes(described[0])
        if not isinstance(described[1], dict):
            raise ValueError("a field has malformed metadata")
    elif not _TYPE_CODE.fullmatch(described):
        raise ValueError(f"{described!r} is not a dtype of raw data, or is one of objects")
