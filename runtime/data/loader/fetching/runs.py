"""A run: a span that one worker computes, and what has come of it so far."""

from collections import deque
from collections.abc import Callable

from runtime.data.crashes import Failures
from runtime.data.encoding.frames import left_after
from runtime.data.errors import DataError
from runtime.data.pipeline.order import Piece
from runtime.data.pipeline.spans import Span
from runtime.data.sources.base import SPLIT_SHIFT
from runtime.wire.pb import data_pb2 as pb

Pieces = Callable[[], list[Piece]]  # Called in their turn, which spreads the cost of decoding.


class Run:
    """Its fetcher's lock guards it."""

    def __init__(
        self, number: int, span: Span, needed: int, base: int, locate: Callable[[int], str]
    ) -> None:
        self.number, self.span = number, span
        self.needed = needed  # Of one worker's runs, those with the lowest are needed soonest.
        self.base = base  # The first index of its source, in a mix.
        self.left = span
        self.placement: pb.AdvanceResponse.Placement | None = None
        self.worker, self.stand_in = "", 0  # A local worker's name, and a number for its task.
        self.trouble: str | None = None
        self.stalled_record: int | None = None  # While its worker is stuck on one.
        self.error: Exception | None = None  # The trainer meets it after what came before it.
        self.failures = Failures(locate)
        self.receipt = pb.AdvanceRequest.Received(run=number)
        self.bytes = self.held_bytes = 0
        self.seconds = 0.0
        self.chunks: deque[tuple[Pieces, int]] = deque()

    @property
    def is_received(self) -> bool:
        return self.left.is_empty

    def accept(self, chunk: pb.Chunk, pieces: Pieces, size: int) -> None:
        if chunk.pieces:
            self.chunks.append((pieces, size))
            self.held_bytes += size
        self.left, self.trouble = left_after(self.left, chunk), None
        is_stalled = chunk.HasField("stalled_record")
        self.stalled_record = self.base + chunk.stalled_record if is_stalled else None
        self.failures.note_progress()
        self.receipt.outputs += sum(chunk.pieces)
        for split, lines in chunk.line_counts.items():
            self.receipt.line_counts[(self.base >> SPLIT_SHIFT) + split] = lines
        self.bytes += size
        self.seconds += chunk.seconds
        if chunk.HasField("failure"):
            self.fail(chunk.failure)

    def fail(self, failure: pb.Failure) -> None:
        """Sets `error`, unless another try is in order."""
        if failure.HasField("record"):
            failure.record += self.base
        try:
            self.failures.judge(failure)
        except DataError as error:
            self.error = error
