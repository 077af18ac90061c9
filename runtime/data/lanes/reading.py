"""One source in one lane: several tracks side by side, each drawn from in proportion to its size.

A track's turns are spread evenly over the time from 0 to 1, each moved a little by the seed, and
the earliest turn of all comes next. So all tracks end together, and any stretch of the output has
each in its right proportion. The order depends on the position alone.
"""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from runtime.data.errors import DataError
from runtime.data.lanes.position import Held, SourcePosition, Track
from runtime.data.lanes.shares import Shares
from runtime.data.pipeline.order import Origin, Piece, Taken
from runtime.data.pipeline.shuffling import TURNS, derive
from runtime.data.pipeline.spans import Span

_SPARE_EMPTY_EPOCHS = 16  # Beyond one for each share, for a filter that is random.
_NO_PIECE = Piece((), (), (), False, 0)

# A track, as its next turn, its number, its weight, its draws so far, the span from the start of
# the piece in hand, that piece, and how much of it is used. It never changes, so that a copy of
# the heap is a snapshot. These two are plain tuples because each element makes one of each.
Cursor = tuple[float, int, int, int, Span, Piece, int]
# A value, its records, the tasks that computed it, the cursor just after it, and its `Held.path`.
Element = tuple[Any, Origin, Sequence[int], Cursor | None, tuple[int, ...]]


class Supply(Protocol):
    def __call__(self, span: Span, after: Any = None) -> Iterator[Piece]:
        """A span's pieces. Work on them begins now, or when all of an earlier one has come."""


@dataclass(frozen=True)
class Schedule:
    """Which spans a lane has of a source, and in which order it draws from them."""

    shares: Shares
    lane: int
    lanes: int
    width: int  # The most tracks at a time.
    repeats: bool

    def share(self, epoch: int) -> tuple[Span, ...]:
        # Taking turns at the shares evens out what differences they have. A finite epoch of known
        # length has none to speak of, and its number of batches should stay the same.
        rotates = self.repeats or self.shares.length is None
        share = (self.lane + epoch * rotates) % self.lanes
        return tuple(self.shares.tracks(epoch, share, self.lanes, self.width))

    def next_round(self, position: SourcePosition) -> SourcePosition:
        """What follows when the tracks of a position have ended."""
        epoch, waiting = position.epoch, position.waiting
        if self.repeats and not waiting:
            epoch, waiting = epoch + 1, self.share(epoch + 1)
        spans = [span for span in waiting[: self.width] if span.epoch == waiting[0].epoch]
        tracks = (Track(n, self.shares.weigh(span), 0, span) for n, span in enumerate(spans))
        return SourcePosition(epoch, tuple(tracks), waiting[len(spans) :])

    def jitter(self, track: Track) -> int:
        seed = self.shares.pipeline.seed
        return derive(seed, TURNS, track.span.epoch, self.lane, track.number) >> 32 | 1

    def after(self, epoch: int, count: int) -> SourcePosition:
        """Where `count` elements from the start of an epoch lead. It needs a known length."""
        if self.repeats and self.shares.length:
            rotations, count = divmod(count, self.shares.length)
            epoch += rotations * self.lanes
        position = self.next_round(SourcePosition(epoch, waiting=self.share(epoch)))
        while count > (total := sum(track.weight for track in position.tracks)) and self.repeats:
            position, count = self.next_round(position), count - total
        left = []
        for track, drawn in zip(position.tracks, self._draws(position.tracks, count), strict=True):
            if drawn < track.weight:
                span = self.shares.cut(track.span, drawn)[1] if drawn else track.span
                left.append(track._replace(drawn=drawn, span=span))
        return position._replace(tracks=tuple(left))

    def _draws(self, tracks: Sequence[Track], count: int) -> list[int]:
        """How many of the first `count` turns each track has."""
        total = sum(track.weight for track in tracks)
        count = min(count, total)
        # Turns before this are surely among them, and those that may be are few enough to sort.
        sure = max(count - 2 * len(tracks), 0)
        draws = [track.weight * sure // total for track in tracks]
        turns = sorted(
            (_turn(drawn, track.weight, self.jitter(track)), track.number)
            for track, least in zip(tracks, draws, strict=True)
            for drawn in range(
                least, min(track.weight * (count + len(tracks)) // total + 1, track.weight)
            )
        )
        for _, number in turns[: count - sum(draws)]:
            draws[number] += 1
        return draws


def _turn(drawn: int, weight: int, jitter: int) -> float:
    return ((drawn << 32) + ((drawn + 1) * jitter & 0xFFFFFFFF)) / (weight << 32)


class _Round(NamedTuple):
    position: SourcePosition
    strands: dict[int, Iterator[Piece]]  # By track.


class Reading:
    def __init__(self, schedule: Schedule, position: SourcePosition, supply: Supply) -> None:
        self._schedule, self._supply = schedule, supply
        self._barren_rounds = 0
        self._begin(self._ask_for(position, {}))

    @property
    def epoch(self) -> int:
        return self._round.position.epoch

    def draw(self) -> Element | None:
        while heap := self._heap or self._next_round():
            turn, number, weight, drawn, span, piece, used = heap[0]
            if used < len(piece.origins):
                drawn += 1
                turn = _turn(drawn, weight, self._jitters[number])
                cursor = turn, number, weight, drawn, span, piece, used + 1
                heapq.heapreplace(heap, cursor)
                self._barren_rounds = 0
                return piece.values[used], piece.origins[used], (piece.task,), cursor, ()
            self._move_on()
        return None

    def take(self, count: int, into: Taken) -> int:
        """As `draw`, for up to `count` in a row. It gives none unless there is just one track."""
        while len(self._heap) == 1 and self._heap[0][6] == len(self._heap[0][5].origins):
            self._move_on()
        if len(self._heap) != 1:
            return 0
        _, number, weight, drawn, span, piece, used = self._heap[0]
        if (count := min(count, len(piece.origins) - used)) > 0:
            into.parts.append(piece.values[used : used + count])
            into.origins += piece.origins[used : used + count]
            into.tasks.add(piece.task)
            turn = _turn(drawn + count, weight, self._jitters[number])
            self._heap[0] = turn, number, weight, drawn + count, span, piece, used + count
            self._barren_rounds = 0
        return count

    def snapshot(self) -> tuple[SourcePosition, tuple[Cursor, ...]]:
        return self._round.position, tuple(self._heap)

    def _move_on(self) -> None:
        """The first track has used up its piece."""
        turn, number, weight, drawn, span, piece, used = self._heap[0]
        if (span := piece.left(span, used)).is_empty:
            heapq.heappop(self._heap)
        else:
            self._heap[0] = turn, number, weight, drawn, span, next(self._round.strands[number]), 0

    def _next_round(self) -> list[Cursor]:
        while not self._heap and (self._schedule.repeats or self._coming.position.tracks):
            self._barren_rounds += bool(self._coming.position.epoch > self.epoch)
            if self._barren_rounds > self._schedule.lanes + _SPARE_EMPTY_EPOCHS:
                raise DataError(
                    f"{self._schedule.shares.pipeline.source.fingerprint()} gave no elements in "
                    f"{self._barren_rounds} epochs, so it cannot be repeated. Check its filters."
                )
            self._begin(self._coming)
        return self._heap

    def _begin(self, begun: _Round) -> None:
        tracks = begun.position.tracks
        self._round = begun
        self._jitters = {track.number: self._schedule.jitter(track) for track in tracks}
        self._heap: list[Cursor] = sorted(
            (_turn(drawn, weight, self._jitters[n]), n, weight, drawn, span, _NO_PIECE, 0)
            for n, weight, drawn, span in tracks
        )
        self._coming = self._ask_for(self._schedule.next_round(begun.position), begun.strands)

    def _ask_for(self, position: SourcePosition, before: dict[int, Iterator[Piece]]) -> _Round:
        earlier: list[Any] = list(before.values()) or [None]
        jitter = self._schedule.jitter
        # Workers begin them in this order, so the first batch need not wait for all.
        tracks = sorted(position.tracks, key=lambda t: _turn(t.drawn, t.weight, jitter(t)))
        strands = {
            track.number: self._supply(track.span, earlier[place % len(earlier)])
            for place, track in enumerate(tracks)
        }
        return _Round(position, strands)


def position_of(snapshot: tuple[SourcePosition, tuple[Cursor, ...]]) -> SourcePosition:
    begun, heap = snapshot
    tracks = (Track(*cursor[1:4], cursor[5].left(cursor[4], cursor[6])) for cursor in heap)
    return begun._replace(tracks=tuple(sorted(t for t in tracks if not t.span.is_empty)), held=())


def span_of(cursor: Cursor) -> Span:
    """The one output that a cursor has just passed."""
    span, piece, used = cursor[4:]
    end = piece.offsets[used - 1] if piece.offsets else span.offset + used
    return piece.left(span, used - 1)._replace(end_split=span.split, end_offset=end)


def read_again(held: Sequence[Held], supply: Supply) -> Iterator[tuple[Held, Element]]:
    """Ask for held elements now, with one read for each split. They come as this is iterated."""
    by_split: dict[tuple[int, ...], list[Held]] = {}
    for each in sorted(held, key=lambda each: each.span):
        by_split.setdefault((*each.span[:2], each.span.shares), []).append(each)
    reads = []
    for wanted in by_split.values():
        span = wanted[0].span._replace(end_offset=wanted[-1].span.end_offset)
        reads.append((wanted, span, supply(span)))
    return (found for read in reads for found in _pick(*read))


def _pick(
    wanted: list[Held], span: Span, pieces: Iterator[Piece]
) -> Iterator[tuple[Held, Element]]:
    cursors: dict[int, Cursor] = {}
    ends = {each.span.end_offset for each in wanted}
    while not span.is_empty:
        piece = next(pieces)
        for used in range(1, len(piece.values) + 1):
            if (end := span_of(cursor := (0.0, 0, 0, 0, span, piece, used)).end_offset) in ends:
                cursors[end] = cursor
        span = piece.left(span, len(piece.values))
    for each in wanted:
        if found := cursors.get(each.span.end_offset):  # Else the user changed the pipeline.
            piece, place = found[5], found[6] - 1
            value = piece.values[place]
            for step in each.path:
                value = value[step] if value is not None and step < len(value) else None
            if value is not None:
                yield each, (value, piece.origins[place], (piece.task,), found, each.path)
