"""The measurements, each with its target. docs/performance.md describes the method."""

import asyncio
import statistics
from collections.abc import Iterator
from contextlib import AsyncExitStack, closing
from functools import partial

import uvloop

from runtime.processes import ServerProcess

from ..results import Result, interleaved_medians, progress
from ..storage import Storage
from ..usage import resident_megabytes
from . import ours
from .peer import Library
from .recovery import recover

SHORT_HISTORY = 1000
FULL_SIZE = 1_000_000
_APPEND_TARGETS = {"SQLite": {1: 1, 64: 12}, "Postgres": {1: 2, 64: 20}}


def measure_all(storage: Storage, events: int) -> list[Result]:
    appends = list(measure_appends(storage, events))
    progress(f"{storage.database}: writing {events:,} events")
    asyncio.run(ours.fill(storage.journal, "short", SHORT_HISTORY))
    asyncio.run(ours.fill(storage.journal, "long", events))
    restart = measure_restart(storage, events)  # First, while the snapshots are there.
    return [*appends, *measure_replay(storage, events), restart, measure_idle(storage)]


def measure_appends(storage: Storage, events: int) -> Iterator[Result]:
    progress(f"{storage.database}: appends")
    seconds = 0.4 * min(1, events / FULL_SIZE)
    with (
        closing(Library(storage.peer_settings)) as library,
        asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner,
    ):
        stack = AsyncExitStack()
        host = runner.run(stack.enter_async_context(ours.hosting(storage.journal, "appends")))

        def our_rate(callers: int) -> float:
            return runner.run(ours.append_rate(host, callers, seconds))

        try:
            for callers, target in _APPEND_TARGETS[storage.database].items():
                rate, peer_rate = interleaved_medians(
                    _rounds(events, 11),
                    partial(our_rate, callers),
                    partial(library.append_rate, callers, seconds),
                )
                yield Result(
                    f"appends, {callers} caller{'s' * (callers > 1)}",
                    "/s",
                    rate,
                    peer_rate,
                    "eventsourcing save",
                    at_least=target,
                )
        finally:
            runner.run(stack.aclose())


def measure_restart(storage: Storage, events: int) -> Result:
    progress(f"{storage.database}: restarts")
    restart = partial(recover, journal=storage.journal)
    pairs = [
        (restart(stream="long", events=events), restart(stream="short", events=SHORT_HISTORY))
        for _ in range(_rounds(events, 7))
    ]
    long, short = zip(*pairs, strict=True)
    inner = [1000 * statistics.median(run.seconds for run in runs) for runs in (long, short)]
    return Result(
        f"restart after {events:,} events",
        "s",
        statistics.median(run.process_seconds for run in long),
        statistics.median(run.process_seconds for run in short),
        f"after {SHORT_HISTORY:,} events",
        at_most=1.5,
        note=f"without Python's start and imports, {inner[0]:.0f} ms against {inner[1]:.0f} ms",
    )


def measure_replay(storage: Storage, events: int) -> Iterator[Result]:
    progress(f"{storage.database}: writing {events:,} events with the peer")
    with closing(Library(storage.peer_settings)) as library:
        ledger_id = library.fill(events)
    progress(f"{storage.database}: replay")

    def replay() -> tuple[float, float]:
        ours.forget_snapshots(storage.journal, "long")
        return recover(journal=storage.journal, stream="long", events=events)[1:]

    # The peer's one pass is long enough to even out a busy spell. Ours run on either side of it.
    passes = [replay()]
    peer = recover(peer_settings=storage.peer_settings, ledger_id=ledger_id, events=events)
    passes += [replay() for _ in range(_rounds(events, 3) - 1)]
    seconds, megabytes = zip(*passes, strict=True)
    yield Result(
        f"replay of {events:,} events",
        "/s",
        events / statistics.median(seconds),
        events / peer.seconds,
        "eventsourcing get",
        at_least=6,
    )
    yield Result(
        "memory added by replay",
        "MB",
        max(megabytes),
        at_most=50,
        note=f"the peer adds {peer.added_megabytes:,.0f} MB",
    )


def measure_idle(storage: Storage) -> Result:
    environment = {"PERDURE_JOURNAL": storage.journal, "PERDURE_LOG_LEVEL": "warning"}
    with ServerProcess(["worker"], env=environment) as worker:
        megabytes = resident_megabytes(worker.start().pid)
    return Result("memory of an idle worker", "MB", megabytes, at_most=120)


def _rounds(events: int, at_full_size: int) -> int:
    return at_full_size if events >= FULL_SIZE // 10 else 1
