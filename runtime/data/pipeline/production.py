"""Computing a span a chunk at a time, so that one thread can take turns among many."""

import math
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

from runtime.data.copies import private_copy
from runtime.data.errors import SourceError
from runtime.data.held.generators import Generators
from runtime.data.held.own_state import OwnState
from runtime.data.pipeline.pipeline import Pipeline, PlaceFinder
from runtime.data.pipeline.spans import UNKNOWN_DIGEST, Span
from runtime.data.pipeline.user_code import UserCode
from runtime.data.sources.base import NO_RECORD, SPLIT_SHIFT, Item, Streamed, Tracker

SLICE_SECONDS = 0.05
_SPLITS_AHEAD = 8  # Whose objects are asked for before their turn.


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
    offsets: list[int] = field(default_factory=list)
    line_counts: dict[int, int] = field(default_factory=dict)
    seconds: float = 0.0
    is_last: bool = False
    error: BaseException | None = None


class Production:
    """Always looks one output ahead, so that a split's last output is known to be its last.

    A reader's order rests on that, and it spares a resumed reader the splits that it finished.
    """

    has_offsets = False  # Whether a reader must be told them, since they do not simply count up.
    excused: frozenset[int] = frozenset()  # As in `Tracker`.
    _last: ClassVar[Callable[[], "Production | None"]] = staticmethod(lambda: None)

    def __init__(self, pipeline: Pipeline, span: Span, tracker: Tracker, code: UserCode) -> None:
        self.pipeline = pipeline
        self._code = code
        self._own_states: dict[str, Any] = {}
        self._find_place: PlaceFinder | None = None
        self._span = span  # What is left, counting the split in progress from where it was asked.
        self._tracker = tracker
        self._generators = Generators()
        self._outputs: Iterator[Item] | None = None
        self._next: Item | None = None
        self._offset = 0
        self._digest = 0
        self._restart: int | None = None  # An offset at which the next output begins a new digest.
        self._slice_seconds = SLICE_SECONDS
        self._is_streamed = isinstance(pipeline.source, Streamed)
        self._asked_for = span.split

    def fill(self, sink: Sink, *, is_timed: bool = True) -> Produced:
        """Until the sink is full or, if it `is_timed`, until its turn has lasted long enough."""
        produced, started = Produced(), time.monotonic()
        self._tracker.excused = self.excused
        self._take_turn()
        deadline = started + self._slice_seconds if is_timed else math.inf
        self._slice_seconds = min(2 * self._slice_seconds, SLICE_SECONDS)
        try:
            with self._code.turn(self._span.epoch, self._own_states) as own, self._generators:
                self._fill_pieces(sink, produced, own, deadline)
        except (Exception, SystemExit) as error:
            produced.error = error
        produced.seconds = time.monotonic() - started
        produced.is_last = self._span.is_empty or produced.error is not None
        return produced

    def look_ahead(self) -> None:
        """Ask for the objects of the next few splits, before their turn."""
        span = self._span
        ahead = min(span.splits, _SPLITS_AHEAD) if self._is_streamed else 0
        while self._asked_for < span.split + ahead:
            self._read_ahead(self._asked_for)
            self._asked_for += 1

    def _take_turn(self) -> None:
        """The last to run may hold an output in a buffer that the user's code is about to reuse."""
        last, Production._last = Production._last(), weakref.ref(self)
        if last is not None and last is not self and last._outputs and last._next is not None:
            last._next = last._next[0], private_copy(last._next[1])

    def _fill_pieces(self, sink: Sink, produced: Produced, own: OwnState, deadline: float) -> None:
        while not self._span.is_empty:
            self._tracker.lines_end = NO_RECORD
            produced.pieces.append(0)
            produced.ends_split, start = False, len(produced.indices)
            outputs = self._outputs or self._begin_split(own)
            try:
                self._fill_piece(outputs, sink, produced, deadline)
            finally:
                if self._find_place is not None:
                    produced.indices[start:] = zip(self._find_place(produced.indices[start:]))
            if self._tracker.lines_end != NO_RECORD:
                produced.line_counts.update([divmod(self._tracker.lines_end, 1 << SPLIT_SHIFT)])
            if sink.is_full or time.monotonic() > deadline:
                return

    def _begin_split(self, own: OwnState) -> Iterator[Item]:
        span = self._span
        if self.pipeline.names_prefixes:
            self._find_place = self.pipeline.place_finder(span.epoch, span.split)
        self._asked_for = max(self._asked_for, span.split + 1)
        self.look_ahead()
        self._offset = self._digest = 0
        self._outputs = self._compute_split(own)
        self._next = next(self._outputs, None)
        if self._next is not None and own.finds_late_generators():
            return self._begin_split(own)
        return self._outputs

    def _compute_split(self, own: OwnState) -> Iterator[Item]:
        pipeline, (epoch, split) = self.pipeline, self._span[:2]
        seed = pipeline.user_seed(epoch, split)
        self._generators.seed(seed, pipeline.dataset_of(epoch, split))
        own.start(seed)
        return pipeline.outputs(epoch, split, self._tracker)

    def _read_ahead(self, split: int) -> None:
        self.pipeline.read_ahead(self._span.epoch, split)

    def _name_split(self) -> str:
        return self.pipeline.name_split(self._span.epoch, self._span.split)

    def _fill_piece(
        self, outputs: Iterator[Item], sink: Sink, produced: Produced, deadline: float
    ) -> None:
        span, tracker, start = self._span, self._tracker, self._span.offset
        pieces, digests, origins = produced.pieces, produced.digests, produced.indices
        stop = span.end_offset if span.split == span.end_split else None
        item, digest, offset = self._next, self._digest, self._offset
        add, now, offsets = sink.add, time.monotonic, produced.offsets
        is_timed = deadline < math.inf
        while item is not None:
            if self._restart is not None:
                if offset < start <= self._restart and span.digest != UNKNOWN_DIGEST:
                    raise self._differs()
                offset, digest, self._restart = self._restart, 0, None
            indices, value = item
            tracker.record = indices[0]
            digest = add(value, digest)
            offset += 1
            if offset > start:
                pieces[-1] += 1
                digests.append(digest)
                origins.append(indices)
                offsets.append(offset)
            else:
                sink.undo()
                if offset == start and span.digest not in (UNKNOWN_DIGEST, digest):
                    raise self._differs()
            try:
                item = None if offset == stop else next(outputs, None)
            except BaseException:
                # Whether that was the last is unknown, and among open splits the order rests on it.
                if self.pipeline.layout.interleave > 1 and offset > start:
                    sink.undo()
                    pieces[-1] -= 1
                    del digests[-1], origins[-1], offsets[-1]
                raise
            if item is not None and (sink.is_full or (is_timed and now() > deadline)):
                self._next, self._digest, self._offset = item, digest, offset
                return
        if offset < start and span.digest != UNKNOWN_DIGEST:
            raise self._differs()
        produced.ends_split = True
        self._outputs, self._span = None, span.after(1)

    def _differs(self) -> SourceError:
        return SourceError(
            f"{self._name_split()} came out differently when it was computed again, so going on "
            "could lose or repeat elements. A pipeline may depend only on its records and on the "
            "global generators of random, NumPy and torch. If you changed it on purpose, resume "
            "with load_state_dict(state, strict=False)."
        )
