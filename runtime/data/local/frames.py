"""A chunk in an arena: a frame as on the wire, and perhaps a block of columns that it points to.

The frame's elements are then each row's loose leaves, then any whole elements, then the `Block`.
"""

import functools
import mmap
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from runtime.data.encoding.elements import decode_all, encode
from runtime.data.encoding.frames import frame_trailer, split_frame
from runtime.data.local.arena import Allocator, Bytes, Leases
from runtime.data.local.column_sink import Block
from runtime.data.local.columns import VIEW_BYTES, Shape, Stretch, Table
from runtime.wire.pb.data_pb2 import Chunk

# The block's start, size, capacity and rows; the size of its encoded shape, which comes before.
_BLOCK = struct.Struct("5q")


class Received(NamedTuple):
    chunk: Chunk
    size: int
    values: Callable[[], Sequence[Any]]  # Decodes them, when their turn comes.


def write_frame(
    buffer: mmap.mmap, allocator: Allocator, chunk: Chunk, block: Block | None
) -> tuple[int, int, int]:
    """`buffer` stands after the elements. Returns the frame's start and size, and all its bytes."""
    numbers, before = (0, 0, 0, 0), buffer.tell()
    if block is not None:
        numbers = block.start, block.shape.block_bytes(block.capacity), block.capacity, block.rows
        encode(tuple(block.shape), buffer.write)
    buffer.write(_BLOCK.pack(*numbers, buffer.tell() - before) + frame_trailer(chunk))
    start, frame = allocator.allocate(size := buffer.tell())
    frame.data[:] = memoryview(buffer)[:size]
    return start, size, size + numbers[1]


def read_frame(leases: Leases, start: int, size: int, batch_size: int) -> Received:
    frame = leases.lease(start, size)
    chunk, end = split_frame(frame.data)
    block_start, block_size, capacity, rows, shape_size = _BLOCK.unpack_from(
        frame.data, end - _BLOCK.size
    )
    end -= _BLOCK.size + shape_size
    count = sum(chunk.pieces)
    if not block_size:
        return Received(chunk, size, lambda: decode_all(frame[:end].tobytes(), count, end))
    block = leases.lease(block_start, block_size)
    shape = _shape(frame[end : end + shape_size].tobytes())

    def values() -> Sequence[Any]:
        return _values(frame[:end], block, Block(shape, 0, capacity, rows), count, batch_size)

    return Received(chunk, size + block_size, values)


def _values(data: Bytes, memory: Bytes, block: Block, count: int, batch_size: int) -> Sequence[Any]:
    loose = block.rows if block.shape.has_loose else 0
    decoded = decode_all(data.tobytes(), loose + count - block.rows, len(data))
    columns = [
        column if column[:batch_size].nbytes >= VIEW_BYTES else column[: block.rows].copy()
        for column in block.shape.arrays_in(memory, block.capacity)
    ]
    stretch = Stretch(Table(block.shape, columns, decoded[:loose], block.rows), 0, block.rows)
    return stretch if block.rows == count else [*stretch, *decoded[loose:]]


@functools.lru_cache(maxsize=64)
def _shape(encoded: bytes) -> Shape:
    return Shape(*decode_all(encoded, 1, len(encoded))[0])
