"""A chunk in an arena: a frame as on the wire, and perhaps a block of columns that it points to.

The frame's elements are then each row's loose leaves, then any whole elements, then the `Block`
with its text.
"""

import functools
import marshal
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

# The block's start, size, capacity and rows; the sizes of its text and shape, which come before.
_BLOCK = struct.Struct("6q")


class Received(NamedTuple):
    chunk: Chunk
    size: int
    values: Callable[[], Sequence[Any]]  # Decodes them, when their turn comes.


def write_frame(
    buffer: mmap.mmap, allocator: Allocator, chunk: Chunk, block: Block | None
) -> tuple[int, int, int]:
    """`buffer` stands after the elements. Returns the frame's start and size, and all its bytes."""
    numbers = [0] * 6
    if block is not None:
        size = block.shape.block_bytes(block.capacity) or 1
        text_size, before = buffer.write(marshal.dumps(block.texts)), buffer.tell()
        encode(tuple(block.shape), buffer.write)
        numbers = [block.start, size, block.capacity, block.rows, text_size, buffer.tell() - before]
    buffer.write(_BLOCK.pack(*numbers) + frame_trailer(chunk))
    start, frame = allocator.allocate(size := buffer.tell())
    frame.data[:] = memoryview(buffer)[:size]
    return start, size, size + numbers[1]


def read_frame(leases: Leases, start: int, size: int, batch_size: int) -> Received:
    frame = leases.lease(start, size)
    chunk, end = split_frame(frame.data)
    block_start, block_size, capacity, rows, text_size, shape_size = _BLOCK.unpack_from(
        frame.data, end - _BLOCK.size
    )
    end -= _BLOCK.size + shape_size
    count = sum(chunk.pieces)
    if not block_size:
        return Received(chunk, size, lambda: decode_all(frame[:end].tobytes(), count, end))
    block = leases.lease(block_start, block_size)
    shape = _shape(frame[end : end + shape_size].tobytes())

    def values() -> Sequence[Any]:
        described = Block(
            shape, 0, capacity, rows, marshal.loads(frame.data[end - text_size : end])
        )
        return _values(frame[: end - text_size], block, described, count, batch_size)

    return Received(chunk, size + block_size, values)


def _values(data: Bytes, memory: Bytes, block: Block, count: int, batch_size: int) -> Sequence[Any]:
    loose = block.rows if block.shape.has_loose else 0
    decoded = decode_all(data.tobytes(), loose + count - block.rows, len(data))
    columns = [
        column if column[:batch_size].nbytes >= VIEW_BYTES else column[: block.rows].copy()
        for column in block.shape.arrays_in(memory, block.capacity)
    ]
    stretch = Stretch(
        Table(block.shape, columns, block.texts, decoded[:loose], block.rows), 0, block.rows
    )
    return stretch if block.rows == count else [*stretch, *decoded[loose:]]


@functools.lru_cache(maxsize=64)
def _shape(encoded: bytes) -> Shape:
    return Shape(*decode_all(encoded, 1, len(encoded))[0])
