"""A dispatcher and one data worker, beside the stock tf.data service."""

import functools
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from runtime.data import Dataset, Loader
from runtime.processes import ServerProcess

from ...children import PYTHON
from ..results import Result, interleaved_medians, progress, rate
from ..stock_data import distributed, stock_servers, tensorflow
from ..storage import scratch_folder, start_server
from ..usage import peak_megabytes
from . import workloads
from .positions import state_at

_SIZES_AND_TARGETS = [("100 B", 100, 30), ("100 KB", 10**5, 2.5), ("4 MB", 4 * 10**6, 1.1)]
_SLICE_SECONDS = 1.5
_RESUMED_ELEMENTS = 10_000_000
_MEMORY_ELEMENTS = 500_000
_BATCH_SIZE = 32

_MakeLoader = Callable[[Dataset, int | None], Loader]


class _Service(NamedTuple):
    dispatcher: ServerProcess
    worker: ServerProcess

    def loader(self, dataset: Dataset, batch_size: int | None) -> Loader:
        address = self.dispatcher.address
        return Loader(dataset, batch_size=batch_size, dispatcher=address, rank=0, world_size=1)


@contextmanager
def _service() -> Iterator[_Service]:
    with (
        scratch_folder() as folder,
        start_server(journal := folder / "journal.db", "dispatcher") as dispatcher,
        start_server(journal, "data-worker", f"--dispatcher={dispatcher.address}") as worker,
    ):
        yield _Service(dispatcher, worker)


def measure_all(scale: float) -> Iterator[Result]:
    rounds, seconds = max(1, round(5 * scale)), _SLICE_SECONDS * min(scale, 1)
    with _service() as ours:
        with stock_servers(workers=1) as theirs:
            for name, size, target in _SIZES_AND_TARGETS:
                progress(f"Elements of {name}")
                our_rate, peer_rate = _throughput(ours.loader, theirs, size, rounds, seconds)
                yield Result(
                    f"{name} elements",
                    "/s",
                    our_rate,
                    peer_rate,
                    "tf.data service",
                    at_least=target,
                )
            progress("Elements of 4 MB, from a loader's own worker")
            own, peer_rate = _throughput(_own_loader, theirs, 4 * 10**6, rounds, seconds)
            name = "4 MB elements, on one host"
            yield Result(name, "/s", own, peer_rate, "tf.data service", at_least=2)
        progress("A CPU-heavy map")
        yield _heavy_map(ours, rounds, seconds)
        progress("Resuming")
        yield _resuming(ours, 5 * rounds)
    progress("Memory")
    yield from _memory(round(_MEMORY_ELEMENTS * scale))


def _own_loader(dataset: Dataset, batch_size: int | None) -> Loader:
    return Loader(dataset, batch_size=batch_size, num_workers=1, rank=0, world_size=1)


def _our_rate(ours: _MakeLoader, dataset: Dataset, batch_size: int | None, seconds: float) -> float:
    with ours(dataset, batch_size) as loader:
        return rate(loader, seconds)


def _throughput(
    ours: _MakeLoader, theirs: str, size: int, rounds: int, seconds: float
) -> list[float]:
    repeated = tensorflow().data.Dataset.from_tensors(workloads.payload(size)).repeat()
    return interleaved_medians(
        rounds,
        lambda: _our_rate(ours, workloads.repeated(size, 10**9), None, seconds),
        lambda: rate(distributed(repeated, theirs, "parallel_epochs"), seconds),
    )


def _heavy_map(ours: _Service, rounds: int, seconds: float) -> Result:
    from torch.utils.data import DataLoader

    items = workloads.Laborious()
    # Spawned, since this process has gRPC's and TensorFlow's threads. Starting it is not timed.
    theirs = DataLoader(
        items, _BATCH_SIZE, num_workers=1, multiprocessing_context="spawn", persistent_workers=True
    )
    our_rate, peer_rate = interleaved_medians(
        rounds,
        lambda: (
            _BATCH_SIZE
            * _our_rate(ours.loader, Dataset.from_indexable(items), _BATCH_SIZE, 2 * seconds)
        ),
        lambda: _BATCH_SIZE * rate(theirs, 2 * seconds),
    )
    return Result("a CPU-heavy map", "/s", our_rate, peer_rate, "DataLoader", at_least=0.9)


def _resuming(ours: _Service, rounds: int) -> Result:
    with ours.loader(Dataset.range(_RESUMED_ELEMENTS).shuffle(seed=1), _BATCH_SIZE) as loader:

        def first_batch_at(fraction: float) -> Callable[[], float]:
            return functools.partial(_time_to_batch, loader, state_at(loader, fraction))

        late, early = interleaved_medians(rounds, first_batch_at(0.9), first_batch_at(0.01))
    return Result(
        "first batch on resuming at 90% of 10M", "ms", late, early, "ours at 1%", at_most=2
    )


def _time_to_batch(loader: Loader, state: dict[str, Any]) -> float:
    started = time.perf_counter()
    loader.load_state_dict(state)
    next(iter(loader))
    return 1000 * (time.perf_counter() - started)


def _memory(count: int) -> Iterator[Result]:
    few, many = _peaks(count), _peaks(10 * count)
    for process in few:
        yield Result(
            f"memory of the {process} at {10 * count:,} elements",
            "MB",
            many[process],
            few[process],
            f"ours at {count:,}",
            at_most=1.2,
        )


def _peaks(count: int) -> dict[str, float]:
    with _service() as ours:
        arguments = [workloads.__name__, ours.dispatcher.address, str(count)]
        trainer, runner = subprocess.check_output([*PYTHON, "-m", *arguments]).split()
        return {
            "trainer": float(trainer),
            "dispatcher": peak_megabytes(ours.dispatcher.pid),
            "data worker": peak_megabytes(ours.worker.pid),
            "runner": float(runner),
        }
