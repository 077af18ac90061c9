"""Reading a pipeline in the calling process, in the order that one rank would get."""

from collections.abc import Iterator
from typing import Any

from runtime.data.copies import private_copy
from runtime.data.errors import SourceError
from runtime.data.pipeline.order import Order, Piece, Taken, cut_pieces
from runtime.data.pipeline.pipeline import Pipeline
from runtime.data.pipeline.production import Production
from runtime.data.pipeline.sources import NO_RECORD, Tracker
from runtime.data.pipeline.spans import Span
from runtime.data.pipeline.user_code import UserCode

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
    code = UserCode(pipeline)
    order = Order(pipeline.layout.interleave, lambda split: compute_split(pipeline, split, code))
    order.extend([pipeline.layout.whole(epoch)])
    try:
        while True:
            order.take(1, taken := Taken([], [], set()))
            if not taken.values:
                return
            yield taken.values[0]
    finally:
        code.undo_epoch()


def compute_split(pipeline: Pipeline, split: Span, code: UserCode | None = None) -> Iterator[Piece]:
    tracker = Tracker(NO_RECORD, NO_RECORD)
    production = Production(pipeline, split, tracker, code)
    while True:
        made = production.fill(sink := _Values())
        chunk = Piece(sink.values, made.indices, made.digests, made.ends_split, task=0)
        yield from cut_pieces(made.pieces, chunk)
        if made.error is not None:
            # The user's own exception, so that a debugger lands in the user's own frame.
            if not isinstance(made.error, SourceError) and tracker.record != NO_RECORD:
                made.error.add_note(f"while processing {pipeline.blame(tracker.record)}")
            raise made.error
