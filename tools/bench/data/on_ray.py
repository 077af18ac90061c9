"""A pool on Ray, beside Ray Data: the same cluster, on this machine, and the same Parquet files."""

import os
import time
from collections.abc import Iterable, Iterator
from typing import Any

from runtime.data import Dataset, Loader, RayWorkers

from ..results import Result, interleaved_medians, progress
from ..storage import scratch_folder
from . import corpus_files as files

_LOOPBACK_ONLY = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_FAIR = {
    "RAY_worker_niceness": "0"
}  # Or any other work on the machine would hold up Ray Data alone.
_HEAVY_ROWS = 32_000
_SLEEP_SECONDS, _STEP_SECONDS, _STEP_ROWS = 0.05, 0.1, 8  # So the trainer needs four workers.
_DEADLINE_SECONDS, _JUDGED_SECONDS = 30.0, 5.0


def heavy(row: dict[str, Any]) -> dict[str, Any]:
    return {"sum": sum(ord(letter) * n for n in range(8) for letter in row["text"])}


def sleepy(row: dict[str, Any]) -> dict[str, Any]:
    time.sleep(_SLEEP_SECONDS)
    return row


def measure_all(scale: float) -> Iterator[Result]:
    os.environ.update(_LOOPBACK_ONLY | _FAIR)
    import ray.data

    ray.init("local", include_dashboard=False, log_to_driver=False)
    ray.data.DataContext.get_current().enable_progress_bars = False
    cores, part = int(ray.cluster_resources()["CPU"]), min(scale, 1)
    with scratch_folder() as folder:
        progress("A CPU-heavy map")
        rows = max(int(_HEAVY_ROWS * part), 2048)
        pattern = files.write_parquet(folder / "heavy", rows, row_group_size=250)

        def ours() -> float:
            workers, dataset = RayWorkers(min=cores, max=cores), Dataset.parquet(pattern).map(heavy)
            with Loader(dataset, batch_size=256, workers=workers) as loader:
                next(iter(loader))
                loader.set_epoch(1)
                return _epoch_rate(loader)

        def theirs() -> float:
            # Left to itself, it would give such small files to one task.
            read = ray.data.read_parquet(str(folder / "heavy"), override_num_blocks=files.FILES)
            dataset = read.map(heavy)
            next(iter(dataset.limit(256).iter_batches(batch_size=256)))
            return _epoch_rate(dataset.iter_batches(batch_size=256))

        rates = interleaved_medians(max(1, round(3 * scale)), ours, theirs)
        yield Result("a CPU-heavy map", "/s", rates[0], rates[1], "Ray Data", at_least=1)
        progress("A map that sleeps")
        pattern = files.write_parquet(folder / "sleepy", 8000, row_group_size=_STEP_ROWS)
        yield _growing(Dataset.parquet(pattern).map(sleepy), max(_DEADLINE_SECONDS * part, 6))
    ray.shutdown()


def _epoch_rate(batches: Iterable[dict[str, Any]]) -> float:
    """A whole one, on a side that has started its processes."""
    began = time.perf_counter()
    return sum(len(batch["sum"]) for batch in batches) / (time.perf_counter() - began)


def _growing(dataset: Dataset, seconds: float) -> Result:
    end, trained = time.monotonic() + seconds, 0.0
    workers = RayWorkers(min=1, max=16, num_cpus=0.1)
    with Loader(dataset, batch_size=_STEP_ROWS, workers=workers, repeat=True) as loader:
        for _ in loader:
            if (began := time.monotonic()) > end:
                break
            time.sleep(_STEP_SECONDS)
            trained += max(min(time.monotonic(), end) - max(began, end - _JUDGED_SECONDS), 0)
    name = f"the trainer's waiting, {seconds:g} s after starting from one worker"
    return Result(name, "%", 100 * (1 - trained / _JUDGED_SECONDS), at_most=5)
