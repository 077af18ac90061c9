"""Meeting at the start of a job: beside PyTorch's own store and rendezvous, and as it grows."""

import socket
import statistics
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch.distributed as dist

from runtime.coordination.torchrun.member import Member
from runtime.coordination.torchrun.node import Terms
from runtime.coordination.torchrun.store_relay import LOOPBACK
from runtime.processes import StartError, allow_many_connections
from runtime.wire.addresses import parse_addresses
from runtime.wire.pb.rendezvous_pb2 import LeaveRequest

from ...children import python_child
from ..results import Result, interleaved_medians, progress
from ..storage import scratch_folder, start_server
from ..usage import peak_megabytes, resident_megabytes

RANKS, GROUPS, PROCESSES = 4, 41, 4
PEER_LIMIT_SECONDS = 60.0

Actors = list[subprocess.Popen[str]]


def measure(nodes: int) -> Iterator[Result]:
    allow_many_connections()
    progress("timing init_process_group")
    yield _first_all_reduce()
    some = max(nodes * 256 // 1000, 2)
    progress(f"timing a rendezvous of {some:,} nodes")
    seconds = statistics.median(_our_rendezvous(some)[0] for _ in range(3))
    theirs = _stock_rendezvous(some)
    note = "c10d had not finished, and was stopped" if theirs == PEER_LIMIT_SECONDS else ""
    name = f"rendezvous of {some:,} nodes"
    yield Result(name, "s", seconds, theirs, "c10d", at_most=0.5, note=note)
    progress(f"timing rendezvous of {nodes // 10:,} and {nodes:,} nodes")
    runs = [(*_our_rendezvous(nodes), *_our_rendezvous(nodes // 10)) for _ in range(3)]
    seconds, memory, few_seconds, few_memory = map(statistics.median, zip(*runs, strict=True))
    name, peer = f"rendezvous of {nodes:,} nodes", f"ours, of {nodes // 10:,}"
    yield Result(name, "s", seconds, few_seconds, peer, at_most=12)
    yield Result(f"memory for a {name}", "MB", memory, few_memory, peer, at_most=12)
    yield Result(f"peak memory as {nodes:,} tasks share 1 kB each", "MB", _exchange(nodes))


@contextmanager
def _actors(kind: str, arguments: Iterable[Sequence[object]]) -> Iterator[Actors]:
    with ExitStack() as stack:
        command, failure = ("-m", f"{__package__}.actors", kind), "a timed process did not start"
        children = (python_child(*command, *map(str, each), failure=failure) for each in arguments)
        yield [stack.enter_context(child)[0] for child in children]


def _timed(actors: Actors, order: object) -> float:
    began = time.perf_counter()
    for actor in actors:
        print(order, file=actor.stdin, flush=True)
    if not all(actor.stdout and "done\n" in actor.stdout for actor in actors):
        raise StartError("a timed process failed")
    return time.perf_counter() - began


def _shares(total: int) -> list[range]:
    bounds = [total * number // PROCESSES for number in range(PROCESSES + 1)]
    return [share for share in map(range, bounds, bounds[1:]) if share]


def _stock_store() -> Any:
    """Left to itself, it would listen on every interface."""
    listener = socket.create_server((LOOPBACK, 0), backlog=4096)
    port = listener.getsockname()[1]
    return dist.TCPStore(
        LOOPBACK, port, None, True, wait_for_workers=False, master_listen_fd=listener.detach()
    )


def _first_all_reduce() -> Result:
    with (
        scratch_folder() as folder,
        start_server(folder / "journal.db", "coordinator") as server,
        _actors("rank", ((rank, RANKS) for rank in range(RANKS))) as ranks,
    ):
        member = Member(
            parse_addresses(server.address), Terms(run="bench", min_nodes=1, max_nodes=1)
        )

        def on(port: int) -> float:
            seconds = _timed(ranks, port)
            _timed(ranks, "")
            return 1000 * seconds

        def stock() -> float:
            store = _stock_store()
            return on(store.port)

        ours, theirs = interleaved_medians(GROUPS, lambda: on(member.join().port), stock)
        member.leave(LeaveRequest.FINISHED)
    name = f"init_process_group and an all-reduce, {RANKS} ranks"
    return Result(name, "ms", ours, theirs, "TCPStore", at_most=1.3)


def _our_rendezvous(nodes: int) -> tuple[float, float]:
    """Its time, and how far the coordinator's memory grew."""
    with (
        scratch_folder() as folder,
        start_server(folder / "journal.db", "coordinator") as server,
        _actors("our_nodes", ((server.address, len(s), nodes) for s in _shares(nodes))) as crowds,
    ):
        idle = resident_megabytes(server.pid)
        return _timed(crowds, "run"), max(peak_megabytes(server.pid) - idle, 0.1)


def _stock_rendezvous(nodes: int) -> float:
    store = _stock_store()
    address = f"{LOOPBACK}:{store.port}"
    with _actors("stock_nodes", ((address, len(s), nodes) for s in _shares(nodes))) as crowds:
        limit = threading.Timer(PEER_LIMIT_SECONDS, _kill, [crowds])
        began = time.monotonic()
        limit.start()
        try:
            return _timed(crowds, "run")
        except StartError:
            if time.monotonic() - began < PEER_LIMIT_SECONDS:
                raise
            return PEER_LIMIT_SECONDS
        finally:
            limit.cancel()


def _kill(actors: Actors) -> None:
    for actor in actors:
        actor.kill()


def _exchange(tasks: int) -> float:
    with (
        scratch_folder() as folder,
        start_server(folder / "journal.db", "coordinator", f"--tasks={tasks}") as server,
        _actors("tasks", ((server.address, len(s), s.start) for s in _shares(tasks))) as crowds,
    ):
        _timed(crowds, "")
        return peak_megabytes(server.pid)
