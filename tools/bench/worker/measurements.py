"""The parts of the worker's benchmark."""

import functools
import itertools
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from eventstore.history.reader import StreamReader
from eventstore.journal import open_journal
from runtime.replay.storage.opening import bytes_on_disk
from runtime.sessions import SGD, Session

from ..results import Result, call_rate, interleaved_medians, progress, seconds_to_start
from ..storage import scratch_folder
from ..usage import resident_megabytes, used_ticks
from . import clusters, models, rows, strategy

STOCK = "a stock in-memory server"
MANY_CLIENTS = 8
FULL_STEPS = 100_000
SAVE_SECONDS = 5
SOAK_RETAIN = "8MB"
SOAK_SAMPLES = 100
SOAK_STOCK_EVERY = 10  # The other steps are our own client's, which take one call and not six.
SNAPSHOT_WAIT_SECONDS = 600
IDLE_SECONDS, IDLE_TICKS = 2, 3  # A tick is 10 ms of a core.

Work = Callable[[], None]


def measure_all(parts: Iterable[str], steps: int, table_bytes: int) -> Iterator[Result]:
    with scratch_folder() as folder:
        bench = _Bench(folder, steps=steps, table_bytes=table_bytes)
        for part in parts:
            progress(f"Measuring: {part}")
            yield from getattr(bench, f"_{part}")()


class _Bench:
    def __init__(self, folder: Path, *, steps: int, table_bytes: int) -> None:
        self._journals = (folder / f"{number}.db" for number in itertools.count())
        self._steps, self._table_bytes = steps, table_bytes
        is_full = steps >= FULL_STEPS
        self._rounds, self._slice_seconds = (11, 0.6) if is_full else (3, 0.2)

    def _sessions(self) -> list[Result]:
        with clusters.ours(next(self._journals)) as ours, clusters.stock() as stock:
            work = (
                functools.partial(models.open_and_close, c.start_chief()) for c in (ours, stock)
            )
            return [_against_stock("create and delete a session", self._rates(*work), 0.5)]

    def _tiny(self) -> list[Result]:
        with (
            _training(clusters.ours(next(self._journals)), models.tiny) as ours,
            _training(clusters.stock(), models.tiny) as stock,
        ):
            return [
                _against_stock("TF1 steps, tiny model, durable", self._rates(ours, stock), 0.55)
            ]

    def _strategy(self) -> list[Result]:
        with ExitStack() as stack:
            first, second = next(self._journals), next(self._journals)
            servers = clusters.ours(first), clusters.ours(second), clusters.stock()
            direct, behind, stock = (stack.enter_context(s).jobs["ps"][0] for s in servers)
            relay = stack.enter_context(clusters.relay(behind, second.with_suffix(".relay")))
            jobs = [stack.enter_context(strategy.job(ps)) for ps in (direct, relay, stock)]
            slices = (functools.partial(job, self._slice_seconds) for job in jobs)
            ours, relayed, theirs = interleaved_medians(self._rounds, *slices)
        return [
            _against_stock("TF2 steps, tiny model, durable", [ours, theirs], 0.5),
            _against_stock("TF2 steps, tiny model, through the relay", [relayed, theirs], 0.35),
        ]

    def _rows(self) -> list[Result]:
        results = []
        with (
            clusters.ours(next(self._journals)) as our_cluster,
            clusters.stock() as stock_cluster,
            rows.our_clients(our_cluster.jobs["ps"][0], MANY_CLIENTS) as ours,
            models.stock_clients(
                stock_cluster.start_chief(), rows.TABLE_BYTES, MANY_CLIENTS
            ) as stock,
        ):
            for step in (*ours, *stock):
                step()
            for count, who, target in ((1, "our client", 1.5), (MANY_CLIENTS, "8 clients", 2)):
                slices = (
                    functools.partial(rows.joint_rate, clients[:count], self._slice_seconds)
                    for clients in (ours, stock)
                )
                rates = interleaved_medians(self._rounds, *slices)
                name = f"gather and update {rows.ROWS_PER_STEP} rows, durable, {who}"
                results.append(_against_stock(name, rates, target))
        return results

    def _dense(self) -> list[Result]:
        results = []
        fast = "--save-variables-every", str(SAVE_SECONDS)
        # One at a time, or the saves and snapshots of one would be charged to the other.
        for mode, options, target in (("durable", (), 0.35), ("fast mode", fast, 0.9)):
            with (
                _training(clusters.ours(next(self._journals), *options), models.dense) as ours,
                _training(clusters.stock(), models.dense) as stock,
            ):
                rates = self._rates(ours, stock)
            results.append(_against_stock(f"steps, 4 MB dense, {mode}", rates, target))
        return results

    def _sparse(self) -> list[Result]:
        sizes = self._table_bytes, self._table_bytes // 100
        journals = [next(self._journals) for _ in sizes]
        with ExitStack() as stack:
            steps = []
            for journal, size in zip(journals, sizes, strict=True):
                cluster = stack.enter_context(clusters.ours(journal))
                model = functools.partial(models.sparse, size)
                steps.append(stack.enter_context(models.training(cluster.start_chief(), model)))
                _wait_until_idle(cluster.pid)
            millis = [1000 / rate for rate in self._rates(*steps)]
            written = list(map(_bytes_per_step, journals, steps))
        name, peer = f"sparse step on {sizes[0] / 1e6:,g} MB", f"ours on {sizes[1] / 1e6:,g} MB"
        return [
            Result(f"{name}, {what}", unit, a, b, peer, at_most=1.2)
            for what, unit, (a, b) in (("time", "ms", millis), ("journal", "bytes", written))
        ]

    def _start(self) -> list[Result]:
        journal = next(self._journals)
        with _training(clusters.ours(journal), models.tiny):
            pass
        ours, stock = interleaved_medians(
            self._rounds // 2,
            lambda: seconds_to_start(clusters.ours(journal)),
            lambda: seconds_to_start(clusters.stock()),
        )
        return [Result("start to serving", "s", ours, stock, STOCK, at_most=0.25)]

    def _soak(self) -> list[Result]:
        journal = next(self._journals)
        memory, disk = [], []
        with (
            clusters.ours(journal, "--retain", SOAK_RETAIN) as cluster,
            models.training(cluster.start_chief(), models.tiny) as stock_step,
            Session(cluster.jobs["ps"][0]) as session,
        ):
            weights = session.variable("soak", shape=(16,))
            for _ in range(SOAK_SAMPLES):
                for number in range(self._steps // SOAK_SAMPLES):
                    if number % SOAK_STOCK_EVERY:
                        weights.apply_gradient(SGD(0.1), [1.0] * 16)
                    else:
                        stock_step()
                memory.append(resident_megabytes(cluster.pid))
                disk.append(bytes_on_disk(journal) / 1e6)
        quarter = SOAK_SAMPLES // 4
        return [
            Result(
                f"{what} in the last quarter of {self._steps:,} steps",
                "MB",
                max(samples[-quarter:]),
                max(samples[quarter : 2 * quarter]),
                "ours in the second quarter",
                at_most=1.1,
            )
            for what, samples in (("memory", memory), ("journal", disk))
        ]

    def _rates(self, *contenders: Work) -> list[float]:
        slices = (functools.partial(call_rate, work, self._slice_seconds) for work in contenders)
        return interleaved_medians(self._rounds, *slices)


@contextmanager
def _training(
    starting: AbstractContextManager[clusters.Cluster], build: Callable[[], models.Model]
) -> Iterator[Work]:
    with starting as cluster, models.training(cluster.start_chief(), build) as step:
        yield step


def _against_stock(name: str, rates: list[float], target: float) -> Result:
    ours, stock = rates
    return Result(name, "/s", ours, stock, STOCK, at_least=target)


def _wait_until_idle(pid: int) -> None:
    """Filling a table calls for a snapshot of it, which is no part of a step's cost."""
    deadline, ticks = time.monotonic() + SNAPSHOT_WAIT_SECONDS, -IDLE_TICKS
    while sys.platform == "linux" and time.monotonic() < deadline:
        before, ticks = ticks, used_ticks(pid)
        if ticks - before < IDLE_TICKS:
            return
        time.sleep(IDLE_SECONDS)


def _bytes_per_step(journal: Path, step: Work, count: int = 50) -> float:
    with open_journal(journal, read_only=True) as database:
        reader = StreamReader(database, "worker/ps/0")
        before = reader.last_position()
        for _ in range(count):
            step()
        rows = database.read_events(reader.name, before, reader.last_position(), 1 << 30)
    return sum(len(row[-2]) for row in rows) / count
