"""Computing a span a chunk at a time, so that one thread can take turns among many."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from runtime.data.errors import SourceError
from runtime.data.pipeline.generators import Generators
from runtime.data.pipeline.pipeline import Pipeline
from runtime.data.pipeline.sources import NO_RECORD, SPLIT_SHIFT, Item, Tracker
from runtime.data.pipeline.spans import UNKNOWN_DIGEST, Span

SLICE_SECONDS = 0.05


class Sink(Protocol):
    """Collects one chunk's values."""

    is_full: bool

    def add(self, value: Any, digest: int) -> int:
        """Take a value, and return the digest with that value folded in."""

    def undo(self) -> None:
        """Forget the value just added."""


@dataclass
class Produced:
    """All that is known of a chunk but its values. `Chunk` in data.proto explains the fields."""

    pieces: list[int] = field(default_factory=list)
    ends_split: bool = False
    digests: list[int] = field(default_factory=list)
    indices: list[tuple[int, ...]] = field(default_factory=list)
    line_counts: dict[int, int] = field(default_factory=dict)
    is_last: bool = False
    error: BaseException | None = None


class Production:
    """Always looks one output ahead, so that a split's last output is known to be its last.

    A reader's order rests on that, and it spares a resumed reader the splits that it finished.
    """

    def __init__(self, pipeline: Pipeline, span: Span, tracker: Tracker) -> None:
        self.pipeline = pipeline
        self._span = span  # What is left, counting the split in progress from where it was asked.
        self._tracker = tracker
        self._generators = Generators()
        self._outputs: Iterator[Item] | None = None
        self._next: Item | None = None
        self._offset = 0
        self._digest = 0

    def fill(self, sink: Sink) -> Produced:
        produced = Produced()
        deadline = time.monotonic() + SLICE_SECONDS
        with self._generators:
            try:
                while not self._span.is_empty:
                    self._tracker.lines_end = NO_RECORD
                    self._fill_piece(sink, produced, deadline)
                    if self._tracker.lines_end != NO_RECORD:
                        produced.line_counts.update(
                            [divmod(self._tracker.lines_end, 1 << SPLIT_SHIFT)]
                        )
                    if sink.is_full or time.monotonic() > deadline:
                        break
            except (Exception, SystemExit) as error:
                produced.error = error
        produced.is_last = self._span.is_empty or produced.error is not None
        return produced

    def _fill_piece(self, sink: Sink, produced: Produced, deadline: float) -> None:
        span, tracker = self._span, self._tracker
        produced.pieces.append(0)
        produced.ends_split = False
        if self._outputs is None:
            self._generators.seed(self.pipeline.user_seed(span.epoch, span.split))
            self._outputs = self.pipeline.outputs(span.epoch, span.split, tracker)
            self._next, self._offset, self._digest = next(self._outputs, None), 0, 0
        stop = span.end_offset if span.split == span.end_split else None
        while self._next is not None:
            indices, value = self._next
            tracker.record = indices[0]
            self._digest = sink.add(value, self._digest)
            self._offset += 1
            if self._offset > span.offset:
                produced.pieces[-1] += 1
                produced.digests.append(self._digest)
                produced.indices.append(indices)
            else:
                sink.undo()
                if self._offset == span.offset and span.digest not in (
                    UNKNOWN_DIGEST,
                    self._digest,
                ):
                    raise self._differs()
            try:
                self._next = None if self._offset == stop else next(self._outputs, None)
            except BaseException:
                # Whether that was the last is unknown, and among open splits the order rests on it.
                if self.pipeline.layout.interleave > 1 and self._offset > span.offset:
                    sink.undo()
                    produced.pieces[-1] -= 1
                    del produced.digests[-1], produced.indices[-1]
                raise
            if self._next is not None and (sink.is_full or time.monotonic() > deadline):
                return
        if self._offset < span.offset and span.digest != UNKNOWN_DIGEST:
            raise self._differs()
        produced.ends_split = True
        self._outputs, self._span = None, span.after(1)

    def _differs(self) -> SourceError:
        return SourceError(
            f"{self.pipeline.name_split(self._span.epoch, self._span.split)} came out differently "
            "when it was computed again, so going on could lose or repeat elements. A pipeline may "
            "depend only on its records and on the global generators of random, NumPy and torch. "
            "If you changed it on purpose, resume with load_state_dict(state, strict=False)."
        )
