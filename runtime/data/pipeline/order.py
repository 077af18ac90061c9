"""The order in which a rank yields elements, wherever and whenever they were computed.

The first `interleave` splits of the plan are open. The reader draws from the first and moves it
behind the others. A split leaves with its last output, and the next in the plan joins at the back.
So the plan alone says what comes next, and it is all that a checkpoint has to keep.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from runtime.data.pipeline.spans import Span

# The source indices behind one element. Most have one, and a bare number spares the collector.
Origin = int | tuple[int, ...]


class Piece(NamedTuple):
    """Consecutive outputs of one split."""

    values: Sequence[Any]
    origins: Sequence[Origin]
    digests: Sequence[int]
    ends_split: bool
    task: int
    offsets: Sequence[int] = ()  # After each output, where they do not simply count up.

    def left(self, span: Span, used: int) -> Span:
        """What `used` of its outputs leave of a span that starts where it does."""
        if used == len(self.origins) and self.ends_split:
            return span.after(1)
        if not used:
            return span
        offset = self.offsets[used - 1] if self.offsets else span.offset + used
        return span.at(offset, self.digests[used - 1])


@dataclass(slots=True)
class Taken:
    parts: list[Sequence[Any]]  # Of pieces' values, which may be columns that need no copying.
    origins: list[Origin]
    tasks: set[int]

    @property
    def values(self) -> list[Any]:
        return list(itertools.chain.from_iterable(self.parts))


def flatten(origins: Iterable[Origin]) -> list[int]:
    return [i for origin in origins for i in (origin if isinstance(origin, tuple) else (origin,))]


def cut_pieces(counts: Sequence[int], whole: Piece) -> Iterator[Piece]:
    """Cut a chunk, whose `ends_split` speaks of its last piece, where its splits meet."""
    bounds = itertools.pairwise([0, *itertools.accumulate(counts)])
    for number, (start, stop) in enumerate(bounds, 1):
        columns = whole.values[start:stop], whole.origins[start:stop], whole.digests[start:stop]
        ends_split = number < len(counts) or whole.ends_split
        yield Piece(*columns, ends_split, whole.task, whole.offsets[start:stop])


class _OpenSplit:
    __slots__ = ("piece", "pieces", "span", "used")

    def __init__(self, span: Span, pieces: Iterator[Piece]) -> None:
        self.span = span  # From the start of the piece in hand.
        self.pieces = pieces
        self.piece = Piece((), (), (), False, 0)
        self.used = 0

    def left(self) -> Span:
        return self.piece.left(self.span, self.used)

    def next_piece(self) -> None:
        self.span, self.piece, self.used = self.left(), next(self.pieces), 0


class Order:
    """`open_split` is called for each split of the plan in turn, and gives that split's pieces."""

    def __init__(self, interleave: int, open_split: Callable[[Span], Iterator[Piece]]) -> None:
        self._interleave = interleave
        self._open_split = open_split
        self._open: deque[_OpenSplit] = deque()
        self._unopened: tuple[Span, ...] = ()

    def extend(self, plan: Iterable[Span]) -> None:
        self._unopened += tuple(span for span in plan if not span.is_empty)

    def plan(self) -> tuple[Span, ...]:
        """What is left."""
        return (*[split.left() for split in self._open], *self._unopened)

    def take(self, count: int, into: Taken) -> None:
        """Add outputs until there are `count`, or the plan runs out."""
        window, interleave = self._open, self._interleave
        wanted = count - len(into.origins)
        while wanted > 0:
            while len(window) < interleave and self._unopened:
                self._open_next()
            if not window:
                return
            split = window[0]
            values, origins, _, ends_split, task, _ = split.piece
            start = split.used
            if start < len(origins):
                stop = split.used = (
                    min(start + wanted, len(origins)) if interleave == 1 else start + 1
                )
                into.parts.append(values[start:stop])
                into.origins += origins[start:stop]
                into.tasks.add(task)
                wanted -= stop - start
                if ends_split and stop == len(origins):
                    window.popleft()
                else:
                    window.rotate(-1)
            elif ends_split:
                window.popleft()  # It had no outputs.
            else:
                split.next_piece()

    def _open_next(self) -> None:
        span, *others = self._unopened
        first, rest = span.first(1), span.after(1)
        self._open.append(_OpenSplit(first, self._open_split(first)))
        self._unopened = tuple(others) if rest.is_empty else (rest, *others)
