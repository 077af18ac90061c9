"""A chunk on the wire: its encoded elements, then a `Chunk` message, then that message's length.

Framed by hand, since a `bytes` field would cost protobuf several copies of the data.
"""

import itertools
import struct

from google.protobuf.message import DecodeError

from runtime.data.elements import decode_all
from runtime.data.errors import DataError
from runtime.data.order import Piece, cut_pieces
from runtime.wire.pb.data_pb2 import Chunk

_LENGTH = struct.Struct("<I")


def frame_trailer(chunk: Chunk) -> bytes:
    """What follows the elements. By itself it is a frame with none."""
    described = chunk.SerializeToString()
    return described + _LENGTH.pack(len(described))


def parse_frame(frame: bytes, task: int) -> tuple[Chunk, list[Piece]]:
    try:
        stop = len(frame) - _LENGTH.size
        start = stop - _LENGTH.unpack_from(frame, stop)[0]
        chunk = Chunk.FromString(frame[start:stop])
    except (DecodeError, struct.error):
        raise DataError("a data worker sent a malformed frame") from None
    count, flat, sizes = len(chunk.digests), list(chunk.indices), list(chunk.index_counts)
    if sizes:
        bounds = itertools.pairwise([0, *itertools.accumulate(sizes)])
        indices = [tuple(flat[low:high]) for low, high in bounds]
    else:
        indices = list(zip(flat))
    if start < 0 or not count == len(indices) == sum(chunk.pieces):
        raise DataError("a data worker sent a malformed frame")
    values = decode_all(frame, count, start)
    whole = Piece(values, indices, list(chunk.digests), chunk.ends_split, task)
    return chunk, list(cut_pieces(chunk.pieces, whole))
