"""What a trainer and its own workers tell each other. They are the same release, on one host."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from runtime.data.pipeline.spans import Span

LENGTH = struct.Struct("I")  # Of the pickled `Commands` that follow.
NOTICE = struct.Struct("qqq")  # A read, and the start and size of its next frame in the arena.


class Read(NamedTuple):
    number: int
    span: Span
    needed: int  # The lowest is needed soonest.
    credit: int  # It may begin a chunk while this exceeds the bytes that it has sent.
    chunk_bytes: int
    as_columns: bool
    batch_size: int
    left_in_batch: int
    is_urgent: bool  # The trainer waits for its first batch.
    excused: Sequence[int]  # Records that the trainer will drop.


class Commands(NamedTuple):
    opened: list[Read]
    credits: list[tuple[int, int]]  # A read, and more bytes for it.
    closed: list[int]
    freed: list[int]  # The starts of blocks.
