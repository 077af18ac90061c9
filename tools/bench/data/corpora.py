"""Parquet, tar and packed mixes, beside the libraries made for each. Each side has two workers."""

import functools
import glob
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from torch.utils.data import DataLoader

from runtime.data import Dataset, Loader

from ..results import Result, interleaved_medians, progress, rate
from ..storage import scratch_folder
from ..usage import family, peak_megabytes
from . import corpus_files as files
from . import packing_peer
from .object_store import object_store
from .positions import state_at
from .timing import Make, epoch, epochs_in_turns, first_batch, opened

_WORKERS = 2
_STREAMING = "Hugging Face streaming"


def _ours(dataset: Dataset, batch_size: int, **options: Any) -> Any:
    options = {"num_workers": _WORKERS, "fork": True} | options
    return Loader(dataset, batch_size=batch_size, **options)


def _rates(rounds: int, rows_in: Callable[[Any], int], *makers: Make) -> tuple[float, float]:
    ours, theirs = epochs_in_turns(rounds, *(functools.partial(epoch, m, rows_in) for m in makers))
    return ours.rate, theirs.rate


def _first_batches(rounds: int, *makers: Make) -> list[float]:
    return interleaved_medians(rounds, *(functools.partial(first_batch, m) for m in makers))


def measure_all(scale: float) -> Iterator[Result]:
    rounds, part = max(1, round(3 * scale)), min(scale, 1)
    with scratch_folder() as folder:
        os.environ["HF_HOME"] = str(folder / "cache")
        (bucket := folder / "corpus").mkdir()
        text = files.write_parquet(bucket / "text", int(320_000 * part))
        counts = int(1000 * part), int(10_000 * part)
        for count in counts:
            files.write_copies(bucket / f"{count}-objects", count, "parquet", files.small_parquet())
        with object_store(bucket) as options:
            yield _parquet(rounds, "local", text, None)
            yield _parquet(rounds, "on S3", "s3://corpus/text/*.parquet", options)
            yield from _many_objects(counts, options)
        yield from _resuming(rounds, text, int(320_000 * part))
        yield _tar(rounds, files.write_tar(folder / "tar", int(8000 * part)))
        yield from _packing(rounds, text, 4 * part)
        yield from _small_files(rounds, folder, part)
        yield _large_row_groups(folder, part)


def _streamed(pattern: str, options: Any) -> Any:
    import datasets

    return datasets.load_dataset(
        "parquet",
        data_files=pattern,
        split="train",
        streaming=True,
        storage_options=dict(options or {}),
    )


def _parquet(rounds: int, where: str, pattern: str, options: Any) -> Result:
    progress(f"Parquet, {where}")
    rates = _rates(
        rounds,
        lambda batch: len(batch["text"]),
        lambda: _ours(Dataset.parquet(pattern, storage_options=options), 256),
        lambda: DataLoader(_streamed(pattern, options), 256, num_workers=_WORKERS),
    )
    return Result(f"rows of text from Parquet, {where}", "/s", *rates, _STREAMING, at_least=3)


def _many_objects(counts: tuple[int, int], options: Any) -> Iterator[Result]:
    def make(count: int) -> Any:
        pattern = f"s3://corpus/{count}-objects/*.parquet"
        return _ours(Dataset.parquet(pattern, storage_options=options).shuffle(seed=1), 32)

    progress("Many objects")
    few, many = _first_batches(1, *(functools.partial(make, count) for count in counts))
    name = f"first batch from {counts[1]:,} Parquet objects"
    yield Result(name, "s", many, few, f"ours with {counts[0]:,}", at_most=11)
    yield Result(name, "s", many, at_most=30)


def _resuming(rounds: int, pattern: str, rows: int) -> Iterator[Result]:
    from torchdata.stateful_dataloader import StatefulDataLoader

    def ours() -> Any:
        return _ours(Dataset.parquet(pattern), 256)

    def theirs() -> Any:
        return StatefulDataLoader(_streamed(pattern, None), 256, num_workers=_WORKERS)

    def resumed(make: Make, state: Any) -> Make:
        def load() -> Any:
            loader: Any = make()
            loader.load_state_dict(state)
            return loader

        return load

    progress("Resuming")
    for number, _ in enumerate(reader := theirs()):
        if 256 * number >= 0.9 * rows:
            their_state = reader.state_dict()
            break
    del reader
    with ours() as loader:
        makers = [resumed(ours, state_at(loader, fraction)) for fraction in (0.9, 0.01)]
    late, early, peer = _first_batches(3 * rounds, *makers, resumed(theirs, their_state))
    name = "first batch of Parquet on resuming at 90%"
    yield Result(name, "ms", 1000 * late, 1000 * peer, _STREAMING, at_most=1)
    yield Result(name, "ms", 1000 * late, 1000 * early, "ours at 1%", at_most=1.5)


def _tar(rounds: int, pattern: str) -> Result:
    import webdataset

    progress("Tar")
    theirs = webdataset.WebDataset(sorted(glob.glob(pattern)), shardshuffle=False)
    rates = _rates(
        rounds,
        lambda batch: len(batch["jpg"]),
        lambda: _ours(Dataset.tar(pattern), 32),
        lambda: DataLoader(theirs, 32, num_workers=_WORKERS),
    )
    return Result("samples of 100 KB from tar", "/s", *rates, "webdataset", at_least=1)


def _packing(rounds: int, pattern: str, seconds: float) -> Iterator[Result]:
    paths = sorted(glob.glob(pattern))
    sources, weights, length, size = (paths[::2], paths[1::2]), [0.7, 0.3], 2048, 32

    def tokens_per_second(make: Make) -> float:
        with opened(make) as batches:
            return length * size * rate(batches, seconds)

    # A real tokeniser takes nearly all the time on either side, and so hides the loaders.
    for name, tokenize, target in (
        ("bytes as tokens", packing_peer.as_bytes, 1.5),
        ("a BPE tokeniser", packing_peer.trained_tokenizer(files.documents(2000)), 1),
    ):
        progress(f"Packing, with {name}")
        mixed = Dataset.mix([Dataset.parquet(each) for each in sources], weights)
        makers = (
            functools.partial(_ours, mixed.map(tokenize).pack(length), size, repeat=True),
            functools.partial(packing_peer.packed, sources, weights, tokenize, length, size),
        )
        turns = (functools.partial(tokens_per_second, make) for make in makers)
        ours, theirs = interleaved_medians(rounds, *turns)
        yield Result(
            f"tokenise, mix and pack, {name}", "tokens/s", ours, theirs, "Grain", at_least=target
        )


def _small_files(rounds: int, folder: Path, part: float) -> Iterator[Result]:
    def times(*datasets: Dataset) -> tuple[float, float]:
        rates = _rates(rounds, len, *(functools.partial(_ours, each, 32) for each in datasets))
        return 1e6 / rates[0], 1e6 / rates[1]

    progress("Small files")
    count = int(10_000 * part)
    lines = Dataset.text_lines(files.write_copies(folder / "lines", count, "txt", b"a line\n" * 10))
    for name, by_size in (("shuffled", False), ("shuffled by size", True)):
        figures = times(lines.shuffle(seed=1, by_size=by_size), lines)
        yield Result(f"files of 10 lines, {name}", "µs a line", *figures, "in order", at_most=2)
    many, few = (
        Dataset.npy(files.write_copies(folder / f"npy-{n}", n, "npy", files.small_npy(rows)))
        for n, rows in ((2000, int(50 * part)), (200, int(500 * part)))
    )
    figures = times(many.shuffle(seed=1), few.shuffle(seed=1))
    yield Result("shuffled npy over 2,000 files", "µs a row", *figures, "over 200", at_most=2)


def _large_row_groups(folder: Path, part: float) -> Result:
    progress("Large row groups")
    rows = int(128_000 * part)
    pattern = files.write_parquet(folder / "large", 8 * rows, row_group_size=rows)
    before = family(os.getpid())
    with _ours(Dataset.parquet(pattern).shuffle(seed=1), 256, num_workers=1, fork=False) as loader:
        for _ in loader:
            pass
        peak = max(peak_megabytes(pid) for pid in family(os.getpid()) if pid not in before)
    return Result(
        f"one worker's memory, shuffling row groups of {rows // 1000} MB", "MB", peak, at_most=500
    )
