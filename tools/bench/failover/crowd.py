"""One dispatcher, and simulated workers that each beat on a connection of their own."""

import asyncio
import os
from collections.abc import Iterator
from typing import Any, NoReturn

from eventstore.history.reader import StreamReader
from eventstore.journal import open_journal
from runtime.data.dispatcher.decide.policy import Policy
from runtime.data.methods import WORKER_HEARTBEAT
from runtime.processes import ServerProcess, allow_many_connections
from runtime.wire.client.dialing import PLAINTEXT
from runtime.wire.client.history import History
from runtime.wire.pb import data_pb2 as pb
from runtime.wire.pb.call_pb2 import CallHeader
from runtime.wire.pb.dispatcher_events_pb2 import WorkerLost

from ..results import Result, progress
from ..storage import scratch_folder, start_server
from ..usage import used_ticks

FEW, MANY = 100, 1000
_SPREAD_SECONDS = 2.5  # Workers start at different times, as real ones do.


def measure_crowds(scale: float) -> Iterator[Result]:
    allow_many_connections()
    seconds = max(_SPREAD_SECONDS, 2 * Policy.worker_timeout * scale)
    (few, _), (many, losses) = _measure(FEW, seconds), _measure(MANY, seconds)
    yield Result(
        f"dispatcher's CPU with {MANY:,} workers",
        "% of a core",
        many,
        few,
        f"itself with {FEW}",
        at_most=12,
    )
    yield Result(f"false losses in {seconds:g} s", "workers", losses, at_most=0)


def _measure(workers: int, seconds: float) -> tuple[float, int]:
    progress(f"A dispatcher with {workers:,} workers")
    with scratch_folder() as folder:
        with start_server(journal := folder / "journal.db", "dispatcher") as server:
            percent = asyncio.run(_hold(server, workers, seconds))
        with open_journal(journal, read_only=True) as database:
            reader = StreamReader(database, "dispatcher")
            kinds = [record.kind for record in reader.records(reader.start())]
    return percent, kinds.count(WorkerLost.__name__)


async def _hold(server: ServerProcess, workers: int, seconds: float) -> float:
    async with asyncio.TaskGroup() as group:
        registered = asyncio.Barrier(workers + 1)
        beating = [
            group.create_task(_beat(server.address, n, n / workers, registered))
            for n in range(workers)
        ]
        await registered.wait()
        before = used_ticks(server.pid)
        await asyncio.sleep(seconds)
        used = (used_ticks(server.pid) - before) / os.sysconf("SC_CLK_TCK")
        for task in beating:
            task.cancel()
    return 100 * used / seconds


async def _beat(address: str, number: int, phase: float, registered: asyncio.Barrier) -> NoReturn:
    name, nowhere = f"simulated/{number}", "127.0.0.1:0"  # They get no tasks, so nobody dials them.
    info = pb.WorkerInfo(worker=name, name=name, address=nowhere, transfer_address=nowhere)
    request, history = pb.WorkerHeartbeatRequest(worker=info).SerializeToString(), History()

    async def beat() -> float:
        call = stub(request, metadata=[history.metadata(CallHeader())], wait_for_ready=True)
        reply = pb.WorkerHeartbeatResponse.FromString(await call)
        history.answered(await call.trailing_metadata())
        return float(reply.interval_seconds)

    async with PLAINTEXT.aio_channel(address) as channel:
        stub: Any = channel.unary_unary(WORKER_HEARTBEAT.path)
        await asyncio.sleep(phase * _SPREAD_SECONDS)
        await beat()
        await registered.wait()
        await asyncio.sleep(phase * _SPREAD_SECONDS)
        while True:
            interval = await beat()
            await asyncio.sleep(interval)
