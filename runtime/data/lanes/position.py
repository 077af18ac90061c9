"""Where lanes are, as values."""

from collections.abc import Mapping
from typing import NamedTuple

from runtime.data.pipeline.spans import Span


class Track(NamedTuple):
    """One of the spans that are read side by side."""

    number: int
    weight: int  # Of all that it had to read. It is drawn from in proportion to that.
    drawn: int
    span: Span  # What is left.


class Held(NamedTuple):
    """An element that has left its source but not yet its lane, as half a packed document has."""

    order: int  # Among what its stage holds.
    used: int  # How many of its tokens or items are gone.
    path: tuple[int, ...]  # Where it is in the lists that a filter or a flat_map after a mix makes.
    span: Span  # Just that one output.


class SourcePosition(NamedTuple):
    epoch: int  # The latest of which the lane has taken its share.
    tracks: tuple[Track, ...] = ()
    waiting: tuple[Span, ...] = ()  # To become tracks when those have ended.
    held: tuple[Held, ...] = ()

    def spans(self) -> list[Span]:
        return [*(track.span for track in self.tracks), *self.waiting]


class LanePosition(NamedTuple):
    sources: tuple[SourcePosition, ...]
    counts: tuple[int, ...] = ()  # The elements that have passed each mix and each map of rows.
    surplus: int = 0  # 1 if the length is known and it had an element more than the least.


class Lanes(NamedTuple):
    """A rank's position."""

    epoch: int
    batches: int  # Yielded so far, in all epochs.
    total: int  # Lanes, on all ranks.
    lanes: Mapping[int, LanePosition]  # Those that this rank reads.
    taken: int = 0  # How many elements each lane has been asked for since it was set out.
    origin: int | None = None  # The epoch at whose start that was, unless it was part-way.
