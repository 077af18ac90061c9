"""A loader's own two workers, beside a DataLoader's two, on the same shuffled dataset."""

import functools
import itertools
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data import DataLoader

from runtime.data import Dataset, Loader

from ..results import Result, interleaved_medians, progress
from ..storage import scratch_folder
from ..usage import family, proportional_megabytes, used_seconds
from . import torch_datasets
from .parts import measure_apart
from .positions import state_at
from .timing import Make, epoch, epochs_in_turns, first_batch, opened

_WORKERS = 2
# A name, the dataset, its rows, a batch's rows, and the target.
_WORK = (
    ("rows of 16 floats and a label", torch_datasets.features, 400_000, 256, 1.5),
    ("images of 3x224x224 floats", torch_datasets.images, 6400, 32, 1.2),
    ("rows of 2,048 token ids", torch_datasets.tokens, 100_000, 32, 1.5),
)
_RESUMED_ROWS = 5_000_000


def _ours(items: Any, batch_size: int, *, fork: bool = True) -> Any:
    dataset = Dataset.from_indexable(items).shuffle(seed=1)
    return Loader(dataset, batch_size=batch_size, num_workers=_WORKERS, fork=fork, arrays="torch")


def _theirs(items: Any, batch_size: int, **options: Any) -> Any:
    return DataLoader(items, batch_size, shuffle=True, num_workers=_WORKERS, **options)


def measure_all(scale: float) -> Iterator[Result]:
    rounds = max(1, round(5 * scale))
    for name, make, count, size, target in _WORK:
        progress(name.capitalize())
        items = make(max(int(count * min(scale, 1)), 8 * size))
        ours, theirs = epochs_in_turns(rounds, *_epochs(items, size, lambda batch: len(batch[1])))
        yield Result(name, "/s", ours.rate, theirs.rate, "DataLoader", at_least=target)
        own = 1e6 * ours.trainer_seconds, 1e6 * theirs.trainer_seconds
        yield Result(
            "the trainer's processor time", "µs a row", *own, "DataLoader", at_most=1, setting=name
        )
        later = 1e3 * ours.next_first_batch, 1e3 * theirs.next_first_batch
        yield Result(
            "first batch of a later epoch", "ms", *later, "DataLoader", at_most=0.5, setting=name
        )
    yield from _starting(rounds)
    yield _resuming(rounds, int(_RESUMED_ROWS * min(scale, 1)))
    yield _hugging_face(rounds, int(200_000 * min(scale, 1)))
    progress("Memory")
    sides = (measure_apart("host", scale, side) for side in ("our_memory", "their_memory"))
    for ours_held, theirs_held in zip(*sides, strict=True):
        yield Result(
            ours_held.name, "MB", ours_held.ours, theirs_held.ours, "DataLoader", at_most=1.3
        )


def _epochs(items: Any, size: int, rows_in: Callable[[Any], int]) -> list[Any]:
    makers = (functools.partial(side, items, size) for side in (_ours, _theirs))
    return [functools.partial(epoch, make, rows_in, again=True) for make in makers]


def _first_batches(rounds: int, *makers: Make) -> tuple[float, float]:
    ours, theirs = interleaved_medians(rounds, *(functools.partial(first_batch, m) for m in makers))
    return 1000 * ours, 1000 * theirs


def _starting(rounds: int) -> Iterator[Result]:
    progress("Starting")
    items = torch_datasets.features(100_000)
    times = _first_batches(2 * rounds, lambda: _ours(items, 256), lambda: _theirs(items, 256))
    yield Result("first batch, with fork=True", "ms", *times, "DataLoader", at_most=3)
    times = _first_batches(
        rounds,
        lambda: _ours(items, 256, fork=False),
        lambda: _theirs(items, 256, multiprocessing_context="spawn"),
    )
    yield Result("first batch, without", "ms", *times, "a spawning DataLoader", at_most=1.2)


def _resuming(rounds: int, count: int) -> Result:
    from torchdata.stateful_dataloader import StatefulDataLoader

    progress("Resuming")
    # Any dataset has the same states, and a range gets there soonest.
    reader = StatefulDataLoader(range(count), 256, shuffle=True, num_workers=_WORKERS)
    for _ in itertools.islice(reader, int(0.9 * count / 256)):
        pass
    theirs, items = reader.state_dict(), torch_datasets.features(count)
    del reader
    with _ours(items, 256) as loader:
        ours = state_at(loader, 0.9)

    def resumed(loader: Any, state: Any) -> Any:
        loader.load_state_dict(state)
        return loader

    times = _first_batches(
        rounds,
        lambda: resumed(_ours(items, 256), ours),
        lambda: resumed(StatefulDataLoader(items, 256, shuffle=True, num_workers=_WORKERS), theirs),
    )
    name = f"first batch on resuming at 90% of {count:,}"
    return Result(name, "ms", *times, "StatefulDataLoader", at_most=0.5)


def _hugging_face(rounds: int, count: int) -> Result:
    import datasets
    import numpy as np

    progress("A Hugging Face dataset")
    columns = {"input_ids": np.arange(count * 128).reshape(count, 128), "label": np.arange(count)}
    with scratch_folder() as folder:
        datasets.Dataset.from_dict(columns).save_to_disk(folder)
        items = datasets.load_from_disk(folder).with_format("torch")
        ours, theirs = epochs_in_turns(rounds, *_epochs(items, 256, lambda b: len(b["label"])))
    figures = ours.rows_per_second_used, theirs.rows_per_second_used
    return Result(
        "a Hugging Face dataset on disk", "/processor s", *figures, "DataLoader", at_least=1
    )


def our_memory(scale: float) -> Iterator[Result]:
    return _memory(_ours)


def their_memory(scale: float) -> Iterator[Result]:
    return _memory(_theirs)


def _memory(side: Callable[[Any, int], Any]) -> Iterator[Result]:
    """With a trainer that has been reading, and now stops until the workers do too."""
    for name, make, count, size, _ in _WORK[:2]:
        with opened(functools.partial(side, make(count), size)) as loader:
            batches = iter(loader)
            for _batch in itertools.islice(batches, 20):
                time.sleep(0.02)
            processes, used = family(os.getpid()), -1.0
            while used != (used := sum(map(used_seconds, processes[1:]))):
                time.sleep(0.3)
            held = sum(map(proportional_megabytes, processes))
            del batches
        yield Result(f"{name}: memory of all processes", "MB", held)
