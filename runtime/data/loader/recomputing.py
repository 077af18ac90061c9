"""Computing a loader's batches again from a waypoint, in this process and with no server."""

import io
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace
from typing import Any, cast

from runtime.data.dataset import Dataset
from runtime.data.encoding.elements import decode_all, encode
from runtime.data.lanes.position import Lanes
from runtime.data.loader.batches import Assembler
from runtime.data.loader.fetching.fetcher import Fetcher
from runtime.data.loader.fetching.pacing import Budget, Pacing
from runtime.data.loader.passes import LanePass, Pass, SplitPass
from runtime.data.loader.settings import Settings
from runtime.data.loader.states.views import AnyPosition, RankView
from runtime.data.loader.waypoints import Waypoint
from runtime.data.pipeline.bundle import Bundle
from runtime.data.pipeline.in_process import compute
from runtime.data.pipeline.order import Piece, Taken
from runtime.data.pipeline.producer import Producer
from runtime.data.pipeline.spans import Span


class Recomputation:
    """Raises `ValueError`, such as a `StateError`, if the waypoint is of another dataset."""

    def __init__(self, dataset: Dataset, waypoint: Waypoint) -> None:
        state, self.options = waypoint
        self._bundle = dataset._bundle
        settings = Settings(**self.options["settings"])
        with warnings.catch_warnings(action="ignore"):  # Advice on how to train comes too late.
            self._rank = RankView(
                dataset._recipe,
                settings,
                self.options["version"],
                state["rank"],
                state["world_size"],
            )
        self._rank.load(state, strict=True)
        # Without its digests, which would take changed code for a fault.
        self._start = self._rank.load(state, strict=False)
        self._settings = replace(settings, skip=self._rank.skip)

    def batches(self, first: int) -> Generator[tuple[int, Taken]]:
        """Those that the loader would yield from that number on, epoch after epoch."""
        fetcher = _OnDemand(self._bundle, self._rank.skip.records)
        position = self._rank.leap(self._start, first - self._start.batches)
        try:
            empty_epochs = 0
            while empty_epochs < 2:  # A position can be at the very end of its epoch.
                current = self._open(position, fetcher)
                while (taken := current.take()) is not None:
                    if current.batches >= first:
                        yield current.batches, taken
                    current.yielded()
                empty_epochs = empty_epochs + 1 if current.batches == position.batches else 0
                position = self._rank.start_of(current.epoch + 1, current.batches)
        finally:
            fetcher.close()

    def assemble(
        self, taken: Taken, collate_fn: Callable[[list[Any]], Any] | None, arrays: str | None
    ) -> Any:
        is_batched, lists = self._settings.is_batched, self.options["lists"]
        return Assembler(
            self._bundle,
            is_batched=is_batched or collate_fn is not None,
            collate_fn=collate_fn,
            arrays=None if collate_fn else arrays or self._settings.arrays,
            lists="keep" if collate_fn else lists,
        )(taken)

    def _open(self, position: AnyPosition, fetcher: "_OnDemand") -> Pass:
        def make(reading: object) -> Fetcher:
            return cast(Fetcher, fetcher)

        rank, unused = self._rank.current, Pacing(Budget(self._settings.prefetch_bytes))
        if isinstance(position, Lanes):
            pacings = [unused] * len(self._bundle.pipelines)
            return LanePass(rank, position, self._settings, pacings, make)
        return SplitPass(rank, position, self._settings, unused, make)


class _OnDemand:
    """In place of a pass's fetcher. It computes nothing before the pass draws from it."""

    def __init__(self, bundle: Bundle, excused: Iterable[int]) -> None:
        self._bases, self._excused = bundle.bases, bundle.by_source(excused)
        self._producers = list(map(Producer, bundle.pipelines))

    def strand(self, spans: Iterable[Span], pacing: Pacing, after: object = None) -> "_Strand":
        return _Strand(spans, self._compute)

    def start(self) -> None:
        pass

    def close(self) -> None:
        for producer in self._producers:
            producer.code.undo_epoch()

    def _compute(self, span: Span) -> Iterator[Piece]:
        source = span.source
        excused = frozenset(self._excused.get(source, ()))
        for piece in compute(self._producers[source], span, self._bases[source], excused):
            yield piece._replace(values=_as_sent(piece.values))


class _Strand:
    def __init__(
        self, spans: Iterable[Span], open_split: Callable[[Span], Iterator[Piece]]
    ) -> None:
        self.open_split = open_split
        self._pieces = (piece for span in spans for piece in open_split(span))

    def __next__(self) -> Piece:
        return next(self._pieces)


def _as_sent(values: Any) -> list[Any]:
    """As they come from a worker, where a named tuple, for one, has become a plain one."""
    buffer = io.BytesIO()
    for value in values:
        encode(value, buffer.write)
    return decode_all(buffer.getvalue(), len(values), buffer.tell())
