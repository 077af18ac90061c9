"""A chunk on the wire: its encoded elements, then a `Chunk` message, then that message's length.

Framed by hand, since a `bytes` field would cost protobuf several copies of the data.
"""

import itertools
import struct
from collections.abc import Sequence

from google.protobuf.message import DecodeError

from runtime.data.encoding.elements import decode_all
from runtime.data.errors import DataError
from runtime.data.pipeline.order import Origin, Piece, cut_pieces
from runtime.wire.pb.data_pb2 import Chunk

_LENGTH = struct.Struct("<I")


def keep_frame_buffers() -> None:
    """Stop glibc from giving each frame's memory back, only to fault it in again for the next.

    It raises its thresholds for that to the largest block that it has freed, up to 32 MiB.
    """
    bytes(30 << 20)


def frame_trailer(chunk: Chunk) -> bytes:
    """What follows the elements. By itself it is a frame with none."""
    described = chunk.SerializeToString()
    return described + _LENGTH.pack(len(described))


def parse_frame(frame: bytes, task: int, base: int = 0) -> tuple[Chunk, list[Piece]]:
    """`base` is the first index of the frame's source, in a mix."""
    try:
        stop = len(frame) - _LENGTH.size
        start = stop - _LENGTH.unpack_from(frame, stop)[0]
        chunk = Chunk.FromString(frame[start:stop])
    except (DecodeError, struct.error):
        raise DataError("a data worker sent a malformed frame") from None
    count, flat, sizes = len(chunk.digests), list(chunk.indices), list(chunk.index_counts)
    if base:
        flat = [base + index for index in flat]
    bounds = itertools.pairwise([0, *itertools.accumulate(sizes)])
    origins: Sequence[Origin] = [tuple(flat[low:high]) for low, high in bounds] if sizes else flat
    has_all_indices = not sizes or sum(sizes) == len(flat)
    is_whole = has_all_indices and len(chunk.offsets) in (0, count)
    if start < 0 or not is_whole or not count == len(origins) == sum(chunk.pieces):
        raise DataError("a data worker sent a malformed frame")
    values = decode_all(frame, count, start)
    whole = Piece(values, origins, list(chunk.digests), chunk.ends_split, task, list(chunk.offsets))
    return chunk, list(cut_pieces(chunk.pieces, whole))
