"""Timing whatever gives batches."""

import os
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from ..usage import family, used_seconds

Make = Callable[[], Iterable[Any]]


class Epoch(NamedTuple):
    first_batch: float  # Seconds from before the loader was made.
    rate: float  # Rows a second after that. The rest are for the same stretch.
    trainer_seconds: float  # Of processor time, for each row.
    rows_per_second_used: float  # By all processes.
    next_first_batch: float


@contextmanager
def opened(make: Make) -> Iterator[Iterable[Any]]:
    loader = make()
    try:
        yield loader
    finally:
        getattr(loader, "close", int)()


def first_batch(make: Make) -> float:
    began = time.perf_counter()
    with opened(make) as loader:
        next(_running := iter(loader))  # Held, so that the time to end it is left out.
        return time.perf_counter() - began


def epoch(make: Make, rows_in: Callable[[Any], int], *, again: bool = False) -> Epoch:
    """A whole one, so that nothing that was fetched ahead flatters either side."""
    began = time.perf_counter()
    with opened(make) as loader:
        next(batches := iter(loader))
        first, own, used = time.perf_counter(), time.process_time(), _all_seconds()
        rows = sum(map(rows_in, batches))
        seconds, own = time.perf_counter() - first, time.process_time() - own
        used, later = _all_seconds() - used, time.perf_counter()
        if again:
            next(batches := iter(loader))
        figures = rows / seconds, own / rows, rows / max(used, 1e-3)
        return Epoch(first - began, *figures, time.perf_counter() - later)


def epochs_in_turns(rounds: int, *contenders: Callable[[], Epoch]) -> list[Epoch]:
    turns = [[measure() for measure in contenders] for _ in range(rounds)]
    return [
        Epoch(*map(statistics.median, zip(*own, strict=True))) for own in zip(*turns, strict=True)
    ]


def _all_seconds() -> float:
    """Of this process, those that it has started, and those that have ended."""
    times = os.times()
    ended = times.children_user + times.children_system
    return ended + sum(map(used_seconds, family(os.getpid())))
