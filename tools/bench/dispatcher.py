"""`perdure bench dispatcher`: ours beside TensorFlow's, with stock workers and clients on both."""

import functools
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from runtime.data.tfdata import methods
from runtime.wire.addresses import parse_addresses
from runtime.wire.client.peer import Peer
from runtime.wire.pb import stock_data_pb2 as pb

from .results import Result, interleaved_medians, progress, rate, seconds_to_start
from .stock_data import distributed, stock_servers, tensorflow
from .storage import scratch_folder, start_server

_PEER = "the stock dispatcher"
_SLICE_SECONDS = 1.5
_SPLITS_PER_ELEMENT = 50  # So that drawing splits is nearly all that happens.
_FILES = 32
_LINES_PER_FILE = 20_000
_FINISHED_JOBS = 2000


@contextmanager
def _ours(*options: str) -> Iterator[str]:
    with scratch_folder() as folder, start_server(folder / "db", "dispatcher", *options) as server:
        yield server.address


@contextmanager
def _theirs() -> Iterator[str]:
    with scratch_folder() as folder, stock_servers(journal=str(folder)) as address:
        yield address


def measure_all(scale: float) -> Iterator[Result]:
    rounds, seconds = max(1, round(7 * scale)), _SLICE_SECONDS * min(scale, 1)
    with ExitStack() as stack:
        both = [stack.enter_context(start()) for start in (_ours, _theirs)]

        def add_workers(count: int) -> None:
            for address in both:
                stack.enter_context(stock_servers(address, count))

        add_workers(1)
        yield _get_split(both, "1 caller", rounds, seconds)
        yield _epoch(both, rounds, round(_LINES_PER_FILE * scale))
        add_workers(7)
        yield _get_split(both, "8 callers", rounds, seconds)
    yield _start(max(1, rounds // 2))
    yield _heartbeats(3 * rounds, round(_FINISHED_JOBS * scale))


def _get_split(both: list[str], callers: str, rounds: int, seconds: float) -> Result:
    progress(f"GetSplit, {callers}")
    numbers = tensorflow().data.Dataset.range(10**12).batch(_SPLITS_PER_ELEMENT)

    def measure(address: str) -> float:
        elements = distributed(numbers, address, "distributed_epoch")
        return _SPLITS_PER_ELEMENT * rate(elements, seconds)

    ours, peer = interleaved_medians(rounds, *(functools.partial(measure, a) for a in both))
    return Result(f"GetSplit, {callers}", "/s", ours, peer, _PEER, at_least=0.5)


def _epoch(both: list[str], rounds: int, lines: int) -> Result:
    progress("An epoch over files")
    data = tensorflow().data
    with scratch_folder() as folder:
        names = [f"{folder}/{number}.txt" for number in range(_FILES)]
        for name in names:
            Path(name).write_text(f"{'x' * 99}\n" * lines)
        batches = data.Dataset.from_tensor_slices(names).flat_map(data.TextLineDataset).batch(256)

        def measure(address: str) -> float:
            count, started = 0, time.perf_counter()
            for batch in distributed(batches, address, "distributed_epoch"):
                # Up to the last line: a stock client hears of the end only at its next heartbeat.
                count, seconds = count + len(batch), time.perf_counter() - started
            if count != _FILES * lines:
                raise RuntimeError(f"{count} of {_FILES * lines} lines arrived")
            return count / seconds

        ours, peer = interleaved_medians(rounds, *(functools.partial(measure, a) for a in both))
    name = f"an epoch over {_FILES} files"
    return Result(name, "lines/s", ours, peer, _PEER, at_least=0.95)


def _start(rounds: int) -> Result:
    progress("Starting")
    ours, peer = interleaved_medians(
        rounds, lambda: seconds_to_start(_ours()), lambda: seconds_to_start(_theirs())
    )
    return Result("start to serving", "s", ours, peer, _PEER, at_most=0.25)


def _heartbeats(rounds: int, jobs: int) -> Result:
    progress("Heartbeats")
    with _beating(jobs) as many, _beating(0) as none:
        ours, peer = interleaved_medians(rounds, many, none)
    name = f"heartbeats after {jobs:,} finished jobs"
    return Result(name, "ms", ours, peer, "ours after 0", at_most=1.2)


@contextmanager
def _beating(jobs: int) -> Iterator[Callable[[], float]]:
    """Plays a worker and its clients. Yields a timer of one heartbeat of each."""
    with (
        _ours("--worker-timeout=3600") as address,
        closing(Peer("dispatcher", parse_addresses(address), timeout=60)) as peer,
    ):
        # The dispatcher's own address stands in for the worker's, so its calls go nowhere else.
        beat = pb.WorkerHeartbeatRequest(address=address)
        dataset = peer.call(methods.REGISTER_DATASET, pb.RegisterDatasetRequest()).dataset
        for number in range(jobs + 1):
            job = peer.call(methods.OPEN_JOB, pb.JobRequest(dataset=dataset, name=str(number))).job
            client = peer.call(methods.JOIN_ITERATION, pb.IterationRequest(job=job, repetition=1))
            (task,) = peer.call(methods.WORKER_HEARTBEAT, beat).new_tasks
            if number < jobs:
                done = [pb.WorkerUpdateRequest.Progress(task=task.task, completed=True)]
                peer.call(
                    methods.WORKER_UPDATE, pb.WorkerUpdateRequest(address=address, updates=done)
                )
                peer.call(methods.RELEASE_CLIENT, client)
        beat.tasks.append(task.task)

        def measure() -> float:
            started = time.perf_counter()
            for _ in range(50):
                peer.call(methods.WORKER_HEARTBEAT, beat)
                peer.call(methods.CLIENT_HEARTBEAT, pb.ClientHeartbeatRequest(client=client.client))
            return 1000 * (time.perf_counter() - started) / 50

        yield measure
