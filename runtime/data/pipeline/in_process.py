"""Reading a pipeline in the calling process, in the order that one rank would get."""

import functools
from collections.abc import Iterator
from typing import Any

from runtime.data.copies import private_copy
from runtime.data.errors import SourceError
from runtime.data.pipeline.order import Order, Piece, Taken, cut_pieces
from runtime.data.pipeline.pipeline import Pipeline
from runtime.data.pipeline.producer import Producer
from runtime.data.pipeline.spans import Span
from runtime.data.sources.base import NO_RECORD, Tracker

_VALUES_PER_CHUNK = 32


class _Values:
    """A sink that keeps objects unencoded. It gives no digests, since nothing is read twice."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self.is_full = False

    def add(self, value: Any, digest: int) -> int:
        self.values.append(private_copy(value))
        self.is_full = len(self.values) >= _VALUES_PER_CHUNK
        return digest

    def undo(self) -> None:
        self.values.pop()


def read_epoch(pipeline: Pipeline, epoch: int) -> Iterator[Any]:
    producer = Producer(pipeline)
    order = Order(pipeline.layout.interleave, functools.partial(compute, producer))
    order.extend([pipeline.layout.whole(epoch)])
    try:
        while True:
            order.take(1, taken := Taken([], [], set()))
            if not taken.parts:
                return
            yield taken.parts[0][0]
    finally:
        producer.code.undo_epoch()


def compute(
    producer: Producer, span: Span, base: int = 0, excused: frozenset[int] = frozenset()
) -> Iterator[Piece]:
    """`base` is the first index of the span's source, in a mix."""
    tracker = Tracker(NO_RECORD, NO_RECORD)
    production = producer.produce(span, tracker)
    production.excused = excused
    while True:
        made = production.fill(sink := _Values())
        origins = [tuple(base + i for i in each) for each in made.indices] if base else made.indices
        chunk = Piece(sink.values, origins, made.digests, made.ends_split, 0, made.offsets)
        yield from cut_pieces(made.pieces, chunk)
        if made.error is not None:
            # The user's own exception, so that a debugger lands in the user's own frame.
            if not isinstance(made.error, SourceError) and tracker.record != NO_RECORD:
                made.error.add_note(f"while processing {producer.pipeline.blame(tracker.record)}")
            raise made.error
