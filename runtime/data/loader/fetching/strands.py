"""Strands: spans that are read in order, and fetched as runs."""

from collections import deque
from collections.abc import Iterator
from typing import Protocol

from runtime.data.errors import DataError
from runtime.data.loader.fetching.pacing import JOINED_RUN_BYTES, Pacing
from runtime.data.loader.fetching.runs import Run
from runtime.data.pipeline.order import Piece
from runtime.data.pipeline.spans import Span


class RestartError(Exception):
    """This iteration cannot go on. The reader can open another, at its position."""


class Runs(Protocol):
    def open_run(self, strand: "Strand") -> Run: ...

    def take_chunk(self, run: Run) -> list[Piece]: ...


class Strand:
    """Iterating it gives the pieces of all its spans."""

    def __init__(self, fetcher: Runs, spans: Iterator[Span], pacing: Pacing) -> None:
        self.pacing = pacing
        self.unopened: deque[Run] = deque()
        self.unread = self.unreceived = 0  # Of the runs that are planned.
        self.followers: list[Strand] = []  # Which begin when all of this one has come.
        self._fetcher, self._spans = fetcher, spans
        self._unplanned: Span | None = None
        self._run: Run | None = None
        self._pieces: deque[Piece] = deque()
        self._splits: Iterator[Iterator[Piece]] = iter(())

    @property
    def is_received(self) -> bool:
        return not self.unreceived and self.unplanned() is None

    def unplanned(self) -> Span | None:
        if self._unplanned is None or self._unplanned.is_empty:
            self._unplanned = next(self._spans, None)
        return self._unplanned

    def plan(self, run: Run) -> None:
        assert self._unplanned is not None
        self._unplanned = self._unplanned.after(run.span.splits)
        self.unopened.append(run)
        self.unread += 1
        self.unreceived += 1

    def __iter__(self) -> "Strand":
        return self

    def __next__(self) -> Piece:
        if not self._pieces:
            if self._run is None or (self._run.is_received and not self._run.chunks):
                self._run = self._fetcher.open_run(self)
            self._pieces.extend(self._fetcher.take_chunk(self._run))
        return self._pieces.popleft()

    def open_split(self, split: Span) -> Iterator[Piece]:
        """The pieces of its next split, which may be read beside those of earlier ones."""
        if self.pacing.interleave == 1:
            return self
        while (pieces := next(self._splits, None)) is None:
            run = self._fetcher.open_run(self)
            spread = _Spread(self._fetcher, run, self.pacing)
            self._splits = map(spread.pieces_of, range(run.span.splits))
        return pieces


class _Spread:
    """Sorts a run's pieces by split. To reach a later split, it has to hold all of the earlier."""

    def __init__(self, fetcher: Runs, run: Run, pacing: Pacing) -> None:
        self._fetcher, self._run, self._pacing = fetcher, run, pacing
        self._queues: list[deque[Piece]] = [deque() for _ in range(run.span.splits)]
        self._filling = 0

    def pieces_of(self, number: int) -> Iterator[Piece]:
        queue = self._queues[number]
        while True:
            while not queue:
                self._receive(is_ahead=self._filling < number)
            yield queue.popleft()

    def _receive(self, *, is_ahead: bool) -> None:
        if is_ahead and self._run.bytes - self._run.held_bytes > 16 * JOINED_RUN_BYTES:
            raise self._apart()
        try:
            pieces = self._fetcher.take_chunk(self._run)
        except DataError:
            if is_ahead:  # It is not this error's turn yet.
                raise self._apart() from None
            raise
        for piece in pieces:
            self._queues[self._filling].append(piece)
            self._filling += piece.ends_split

    def _apart(self) -> RestartError:
        self._pacing.joins_splits = False
        return RestartError()
