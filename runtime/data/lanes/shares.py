"""Sharing a source's epochs among lanes, and sharing anew what is left of them."""

import bisect
import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence

from runtime.data.pipeline.parts import GROUP_SHIFT, SMALL_BYTES, Parts
from runtime.data.pipeline.pipeline import Pipeline
from runtime.data.pipeline.spans import UNKNOWN_DIGEST, Span
from runtime.data.sources.base import Indexable

_FEW_TRACKS = 16  # Even a small source gets this many, to keep workers busy.


class Shares(ABC):
    length: int | None  # Outputs in an epoch, if that is known. Weights then count outputs.
    most_open: int  # Splits, in all the lanes that make up a batch.

    def __init__(self, pipeline: Pipeline, source: int) -> None:
        self.pipeline, self.source = pipeline, source

    @abstractmethod
    def fingerprint(self) -> str: ...

    @abstractmethod
    def tracks(self, epoch: int, share: int, shares: int, most: int) -> list[Span]:
        """A share of an epoch, as spans to read side by side."""

    @abstractmethod
    def weigh(self, span: Span) -> int: ...

    @abstractmethod
    def cut(self, span: Span, weight: int) -> tuple[Span, Span]:
        """Before and after a weight, or as near to it as can be. Either may be empty."""

    @abstractmethod
    def holds(self, span: Span) -> bool:
        """Whether a span from a saved state lies inside the source."""

    def divide(self, spans: Sequence[Span], lanes: int) -> list[list[Span]]:
        """Equal weights in all, and nearly equal ones of each epoch."""
        divided: list[list[Span]] = [[] for _ in range(lanes)]
        dealt = 0
        for _, group in itertools.groupby(sorted(spans), lambda span: span.epoch):
            left = list(group)[::-1]
            total = sum(map(self.weigh, left))
            owed = 0
            for lane, own in enumerate(divided):
                owed += (dealt + total + lane) // lanes - (dealt + lane) // lanes
                while left and (owed > 0 or lane == lanes - 1):
                    span = left.pop()
                    if self.weigh(span) > owed and lane < lanes - 1:
                        span, rest = self.cut(span, owed)
                        left += [] if rest.is_empty else [rest]
                    if span.is_empty:
                        break
                    own.append(span)
                    owed -= self.weigh(span)
            dealt += total
        return divided


def shares_of(pipeline: Pipeline, source: int) -> Shares:
    kind = _OfSplits if isinstance(pipeline.source, Indexable) else _OfParts
    return kind(pipeline, source)


class _OfSplits(Shares):
    """An indexable source has splits of one size, which need no cutting into parts."""

    def __init__(self, pipeline: Pipeline, source: int) -> None:
        super().__init__(pipeline, source)
        self._layout = pipeline.layout
        self.length, self.most_open = self._layout.length, self._layout.interleave

    def fingerprint(self) -> str:
        return f"{self._layout.splits} splits"

    def tracks(self, epoch: int, share: int, shares: int, most: int) -> list[Span]:
        whole = self._layout.whole(epoch)._replace(source=self.source)
        own, _ = self._layout.divide([whole], share, shares)
        return [span for track in range(most) for span in self._layout.divide(own, track, most)[0]]

    def weigh(self, span: Span) -> int:
        return self._layout.weigh([span])

    def cut(self, span: Span, weight: int) -> tuple[Span, Span]:
        (before,) = self._layout.slice([span], 0, weight)
        (after,) = self._layout.slice([span], weight, self.weigh(span))
        return before, after

    def holds(self, span: Span) -> bool:
        layout = self._layout
        fits = self.length is None or span.offset < layout.split_length >= span.end_offset
        return not span.shares and fits and span.end <= layout.whole(0).end


class _OfParts(Shares):
    def __init__(self, pipeline: Pipeline, source: int) -> None:
        super().__init__(pipeline, source)
        self._parts = parts = Parts(pipeline)
        self.length, self.most_open = parts.weight if parts.is_exact else None, parts.most_open

    def fingerprint(self) -> str:
        return self._parts.fingerprint()

    def tracks(self, epoch: int, share: int, shares: int, most: int) -> list[Span]:
        first, end = self._parts.of_epoch(epoch, shares).firsts[share : share + 2]
        if (size := self._parts.bytes) is not None:  # A track costs as much as a small file does.
            most = min(most, max(size // SMALL_BYTES, _FEW_TRACKS) // shares + 1)
        bounds = sorted({first + (end - first) * track // most for track in range(most + 1)})
        pairs = itertools.pairwise(bounds)
        return [Span(epoch, low, 0, 0, high, 0, self.source, shares) for low, high in pairs]

    def weigh(self, span: Span) -> int:
        return max(self._weight_at(span, *span.end) - self._weight_at(span, *span.start), 1)

    def cut(self, span: Span, weight: int) -> tuple[Span, Span]:
        starts = self._parts.of_epoch(span.epoch, span.shares).starts
        point = self._weight_at(span, *span.start) + weight
        split = bisect.bisect_right(starts, point) - 1
        offset = point - starts[split]
        if self.length is None:
            split, offset = split + (2 * offset > starts[split + 1] - starts[split]), 0
        before = span._replace(end_split=split, end_offset=offset)
        digest = UNKNOWN_DIGEST if offset else 0
        after = span if before.is_empty else span._replace(split=split).at(offset, digest)
        return before, after

    def holds(self, span: Span) -> bool:
        starts = self._parts.of_epoch(span.epoch, span.shares).starts if span.shares else []
        if span.end > (len(starts) - 1, 0):
            return False
        return self.length is None or (
            self._weight_at(span, *span.start) <= starts[span.split + 1]
            and (
                not span.end_offset
                or self._weight_at(span, *span.end) <= starts[span.end_split + 1]
            )
        )

    def _weight_at(self, span: Span, split: int, offset: int) -> int:
        """Part-way through a split whose records nobody has counted, all of it is still to come."""
        parts = self._parts
        records = offset if parts.is_exact else (offset >> GROUP_SHIFT) * parts.is_counted
        return parts.of_epoch(span.epoch, span.shares).starts[split] + records
