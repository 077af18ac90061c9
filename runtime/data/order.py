"""The order in which a rank yields elements, wherever and whenever they were computed.

The first `interleave` splits of the plan are open. The reader draws from the first and moves it
behind the others. A split leaves with its last output, and the next in the plan joins at the back.
So the plan alone says what comes next, and it is all that a checkpoint has to keep.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from runtime.data.pipeline.spans import Span


class Piece(NamedTuple):
    """Consecutive outputs of one split."""

    values: Sequence[Any]
    indices: Sequence[tuple[int, ...]]
    digests: Sequence[int]
    ends_split: bool
    task: int


class Taken(NamedTuple):
    values: list[Any]
    indices: list[tuple[int, ...]]
    tasks: set[int]


def cut_pieces(counts: Sequence[int], whole: Piece) -> Iterator[Piece]:
    """Cut a chunk, whose `ends_split` speaks of its last piece, where its splits meet."""
    bounds = itertools.pairwise([0, *itertools.accumulate(counts)])
    for number, (start, stop) in enumerate(bounds, 1):
        columns = whole.values[start:stop], whole.indices[start:stop], whole.digests[start:stop]
        yield Piece(*columns, number < len(counts) or whole.ends_split, whole.task)


class _OpenSplit:
    __slots__ = ("digest", "offset", "piece", "pieces", "span", "used")

    def __init__(self, span: Span, pieces: Iterator[Piece]) -> None:
        self.span, self.offset, self.digest = span, span.offset, span.digest
        self.pieces = pieces
        self.piece = Piece((), (), (), False, 0)
        self.used = 0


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
        return (*[s.span.at(s.offset, s.digest) for s in self._open], *self._unopened)

    def take(self, count: int, into: Taken) -> None:
        """Add outputs until there are `count`, or the plan runs out."""
        values, indices, tasks = into
        window, interleave = self._open, self._interleave
        while (wanted := count - len(values)) > 0:
            while len(window) < interleave and self._unopened:
                self._open_next()
            if not window:
                return
            split = window[0]
            if split.used == len(split.piece.values):
                split.piece, split.used = next(split.pieces), 0
            piece, start = split.piece, split.used
            stop = split.used = min(start + (wanted if interleave == 1 else 1), len(piece.values))
            if stop > start:
                values += piece.values[start:stop]
                indices += piece.indices[start:stop]
                tasks.add(piece.task)
                split.offset += stop - start
                split.digest = piece.digests[stop - 1]
            if piece.ends_split and stop == len(piece.values):
                window.popleft()
            elif stop > start:
                window.rotate(-1)

    def _open_next(self) -> None:
        span, *others = self._unopened
        first, rest = span.first(1), span.after(1)
        self._open.append(_OpenSplit(first, self._open_split(first)))
        self._unopened = tuple(others) if rest.is_empty else (rest, *others)
