"""A chunk on the wire: its encoded elements, then a `Chunk` message, then that message's length.

Framed by hand, since a `bytes` field would cost protobuf several copies of the data.
"""

import itertools
import struct
from collections.abc import Sequence
from typing import Any

from google.protobuf.message import DecodeError

from runtime.data.encoding.elements import decode_all
from runtime.data.errors import DataError
from runtime.data.pipeline.order import Origin, Piece, cut_pieces
from runtime.data.pipeline.spans import UNKNOWN_DIGEST, Span
from runtime.wire.pb.data_pb2 import Chunk

_LENGTH = struct.Struct("<I")
_MALFORMED = "a data worker sent a malformed frame"


def frame_trailer(chunk: Chunk) -> bytes:
    """What follows the elements. By itself it is a frame with none."""
    described = chunk.SerializeToString()
    return described + _LENGTH.pack(len(described))


def split_frame(frame: bytes | memoryview) -> tuple[Chunk, int]:
    """Its `Chunk`, and where that starts."""
    try:
        stop = len(frame) - _LENGTH.size
        start = stop - _LENGTH.unpack_from(frame, stop)[0]
        chunk = Chunk.FromString(bytes(frame[start:stop]))
    except (DecodeError, struct.error):
        raise DataError(_MALFORMED) from None
    if start < 0:
        raise DataError(_MALFORMED)
    return chunk, start


def parse_frame(frame: bytes, task: int, base: int = 0) -> tuple[Chunk, list[Piece]]:
    chunk, end = split_frame(frame)
    count, sizes = len(chunk.digests), chunk.index_counts
    has_all_indices = len(chunk.indices) == (sum(sizes) if sizes else count)
    has_one_each = {len(sizes), len(chunk.offsets)} <= {0, count} and sum(chunk.pieces) == count
    if not (has_all_indices and has_one_each):
        raise DataError(_MALFORMED)
    return chunk, pieces_of(chunk, decode_all(frame, count, end), task, base)


def pieces_of(chunk: Chunk, values: Sequence[Any], task: int, base: int) -> list[Piece]:
    """`base` is the first index of the chunk's source, in a mix."""
    flat = [base + index for index in chunk.indices] if base else chunk.indices[:]
    bounds = itertools.pairwise([0, *itertools.accumulate(chunk.index_counts)])
    origins: Sequence[Origin] = [tuple(flat[low:high]) for low, high in bounds] or flat
    digests = chunk.digests[:] or [UNKNOWN_DIGEST] * len(values)
    whole = Piece(values, origins, digests, chunk.ends_split, task, chunk.offsets[:])
    return list(cut_pieces(chunk.pieces, whole))


def left_after(span: Span, chunk: Chunk) -> Span:
    if not chunk.pieces:
        return span
    span = span.after(len(chunk.pieces) - (not chunk.ends_split))
    if chunk.ends_split or not chunk.pieces[-1]:
        return span
    offset = chunk.offsets[-1] if chunk.offsets else span.offset + chunk.pieces[-1]
    return span.at(offset, chunk.digests[-1] if chunk.digests else UNKNOWN_DIGEST)
