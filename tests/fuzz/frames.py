"""Frames of elements, as a loader receives them from a data worker."""

import io
import math
import struct

import ml_dtypes
import numpy as np
import torch

from runtime.data.encoding.elements import encode
from runtime.data.encoding.frames import frame_trailer, parse_frame
from runtime.data.errors import DataError
from runtime.data.pipeline.order import flatten
from runtime.wire.pb.data_pb2 import Chunk
from tests.fuzz.harness import REFUSED
from tests.fuzz.mutations import EDGES, mutate_bytes, mutate_text

_DTYPES = [
    *("?", "u1", ">i2", "<i8", "<f2", "<f4", ">c16", "S3", "<U2", "V4", "<M8[ms]", ">m8[5s]"),
    [("a", "<i4"), ("b", "<f8", (2,))],
    [("outer", [("inner", "u1")]), (("title", "name"), "S2")],
    np.dtype([("a", "u1"), ("b", "<i4")], align=True),
    np.dtype([]),
    ml_dtypes.bfloat16,
]
_TORCH_DTYPES = [torch.bool, torch.uint8, torch.int64, torch.bfloat16, torch.complex64]
_HEAD_WORDS = [*"[](),;'-", "0,", "/0", "O", "|S0", "<U1", "<M8[s]", "()", "[()]", "{}", "finfo"]
_HEAD_WORDS += ["qint8", "bits8", "float32", "int4", "T", "a"]
_ODD_DTYPES = ["<M8[s/0]", "<M8[0s]", "[('a', [], (2147483647,))]", "[('a', '|S0')]", "|V0", "<U0"]
_HEAD = struct.Struct("<Bq")
_ARRAY_TAGS = (10, 11, 12)


def fuzz(case):
    random = case.random
    elements = [_element(random, 0) for _ in range(random.randrange(4))]
    chunk = _chunk(random, len(elements))
    body = _encoded(elements)
    described, pieces = _parse(case, body + frame_trailer(chunk))
    values = [value for piece in pieces for value in piece.values]
    assert described == chunk
    assert [_plain(value) for value in values] == [_plain(element) for element in elements]

    def mutate(random, parts):
        body, chunk, frame = parts
        match random.randrange(6):
            case 0:
                return body, chunk, mutate_bytes(random, frame)
            case 1:
                chunk = _mutate_chunk(random, chunk)
            case 2 | 3:
                body = _mutate_value(random, body)
            case _:
                body = mutate_bytes(random, body)
        return body, chunk, body + frame_trailer(chunk)

    for *_, frame in case.mutants(mutate, (body, chunk, body + frame_trailer(chunk))):
        if (parsed := _parse(case, frame)) is not REFUSED:
            described, pieces = parsed
            origins = [origin for piece in pieces for origin in piece.origins]
            assert flatten(origins) == list(described.indices)
            assert [len(piece.values) for piece in pieces] == list(described.pieces)
            assert all(len(p.values) == len(p.origins) == len(p.digests) for p in pieces)


def _parse(case, frame):
    return case.decode(lambda data: parse_frame(data, 1), frame, DataError, size=len(frame))


def _encoded(elements):
    buffer = io.BytesIO()
    for element in elements:
        encode(element, buffer.write)
    return buffer.getvalue()


def _chunk(random, count):
    cut = random.randint(0, count)
    sizes = [random.randrange(3) for _ in range(count)] if random.random() < 0.3 else []
    return Chunk(
        pieces=[cut, count - cut],
        digests=[random.getrandbits(32) for _ in range(count)],
        indices=range(sum(sizes) if sizes else count),
        index_counts=sizes,
    )


def _mutate_chunk(random, valid):
    chunk = Chunk()
    chunk.CopyFrom(valid)
    numbers = getattr(chunk, random.choice(["pieces", "digests", "indices", "index_counts"]))
    if numbers and random.random() < 0.6:
        numbers.pop(random.randrange(len(numbers)))
    if random.random() < 0.7:
        numbers.append(random.choice(EDGES) % 2**32)
    return chunk


def _mutate_value(random, body):
    """Change a tag or a number, or an array's description with its length kept true."""
    heads = [
        at
        for at in range(len(body) - _HEAD.size + 1)
        if 0 < body[at] < 15 and 0 <= _HEAD.unpack_from(body, at)[1] < 200
    ]
    if not heads:
        return _HEAD.pack(7, 1) * random.choice([1, 70, 3000]) + body
    at = random.choice(heads)
    (tag, number), end = _HEAD.unpack_from(body, at), at + _HEAD.size
    if tag not in _ARRAY_TAGS or random.random() < 0.2:
        head = random.choice([(random.randrange(16), number), (tag, random.choice(EDGES))])
        return body[:at] + _HEAD.pack(*head) + body[end:]
    shape, _, name = body[end : end + number].decode(errors="replace").partition(";")
    match random.randrange(4):
        case 0:
            shape = ",".join(str(random.choice([0, *EDGES])) for _ in range(random.randrange(5)))
        case 1:
            name = random.choice(_HEAD_WORDS + _ODD_DTYPES)
        case _:
            name = mutate_text(random, name, _HEAD_WORDS)
    text = f"{shape};{name}".encode(errors="surrogatepass")
    return body[:at] + _HEAD.pack(tag, len(text)) + text + body[end + number :]


def _element(random, depth):
    def items():
        return [_element(random, depth + 1) for _ in range(random.randrange(4))]

    shape = [random.randrange(4) for _ in range(random.randrange(3))]
    match random.randrange(10 if depth < 3 else 6):
        case 0:
            return random.choice([None, True, *EDGES, 2**63, -(2**200), math.nan, -0.0, 1 + 2j])
        case 1:
            return random.choice([random.randbytes(5), "", "text", "é\0\ud800"])
        case 2 | 3:
            return _array(random, shape)
        case 4:
            return _array(random, [])[()]
        case 5:
            return torch.arange(math.prod(shape)).reshape(shape).to(random.choice(_TORCH_DTYPES))
        case 6:
            return items()
        case 7:
            return tuple(items())
        case 8:
            return {random.choice(["k", n, (n, "k")]): item for n, item in enumerate(items())}
    return np.fromiter(values := items(), object, len(values))


def _array(random, shape):
    dtype = np.dtype(random.choice(_DTYPES))
    if dtype.kind in "UVb":  # Not every pattern of bits is one of these.
        return np.ones(shape, dtype) if dtype.kind != "V" else np.zeros(shape, dtype)
    data = random.randbytes(math.prod(shape) * dtype.itemsize)
    return np.frombuffer(data, dtype).reshape(shape).T


def _plain(value):
    """Equal only for values of the same types and bits."""
    match value:
        case dict():
            content = [_plain(pair) for pair in value.items()]
        case list() | tuple():
            content = [_plain(item) for item in value]
        case np.ndarray() if value.dtype.hasobject:
            content = value.shape, [_plain(item) for item in value.flat]
        case np.ndarray() | np.generic() if value.dtype.names is not None:
            content = value.dtype, value.shape, [_plain(value[name]) for name in value.dtype.names]
        case np.ndarray() | np.generic():
            content = value.dtype, value.shape, value.tobytes()
        case torch.Tensor():
            content = value.dtype, value.shape, value.tolist()
        case _:
            content = repr(value)
    return type(value), content
