"""`perdure status`: what a live server is doing."""

import json
import logging
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, suppress
from typing import Any

import click

from eventstore.status import Code, StatusError
from runtime.replay.text.plain import plain
from runtime.replay.text.words import counted, duration, escaped, first_line, in_quotes, listed
from runtime.wire.addresses import Address
from runtime.wire.calls import GET_STATUS
from runtime.wire.client.peer import Peer
from runtime.wire.pb import status_pb2 as pb
from runtime.wire.tls import Tls

from .access_options import tls_options
from .options import ADDRESSES, SECONDS
from .replay.output import show
from .replay.tables import Prose, size, table

SHOWN_ROWS = 40
_WATCH_SECONDS = 1.0
_CLEAR_SCREEN = "\x1b[H\x1b[2J"


@click.command("status")
@click.argument("addresses", metavar="ADDR[,ADDR]", type=ADDRESSES)
@click.option("--watch", is_flag=True, help="Ask again every second, until Ctrl-C.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each answer.")
@click.option("--timeout", type=SECONDS, default=5.0, show_default=True, help="For an answer.")
@tls_options
def command(
    addresses: list[Address], watch: bool, as_json: bool, timeout: float, tls: Tls | None
) -> None:
    """Show a server's sessions, workers, jobs and barriers.

    Given an owner and its standbys, it finds the one that serves. It exits with status 1 if none
    does.
    """

    def render(status: pb.Status) -> list[str]:
        return [json.dumps(plain(status))] if as_json else list(_describe(status))

    logging.getLogger("runtime").setLevel(logging.ERROR)  # The answer itself tells of an outage.
    if not watch:
        show(render(status := _ask(addresses, timeout)))
        sys.exit(1 if status.trouble else 0)
    with suppress(KeyboardInterrupt):
        while True:
            try:
                lines = render(_ask(addresses, timeout))
            except StatusError as error:
                if error.code is not Code.UNAVAILABLE:
                    raise
                lines = render(pb.Status(trouble=error.message))
            if not as_json:
                lines = [_CLEAR_SCREEN * sys.stdout.isatty() + time.strftime("%X"), *lines, ""]
            if not show(lines):
                return
            time.sleep(_WATCH_SECONDS)


def _ask(addresses: Sequence[Address], timeout: float) -> pb.Status:
    """All at once: an owner that was cut off may hang, or answer, while its successor serves."""
    with ThreadPoolExecutor(len(addresses)) as pool, ExitStack() as stack:
        # Afresh, since a server that was given a new journal is still worth hearing.
        peers = [
            stack.enter_context(closing(Peer("server", [address], timeout=timeout)))
            for address in addresses
        ]
        asked = [pool.submit(peer.call, GET_STATUS, pb.StatusRequest()) for peer in peers]
        troubled: list[pb.Status] = []
        errors: list[StatusError] = []
        for answer in as_completed(asked):
            try:
                if not (status := answer.result()).trouble:
                    return status
                troubled.append(status)
            except StatusError as error:
                errors.append(error)
    if troubled:
        return max(troubled, key=lambda status: status.epoch)
    if errors[0].code is not Code.UNAVAILABLE or len(errors) == 1:
        raise errors[0]
    reasons = "; ".join(f"at {peer.addresses}, {peer.trouble}" for peer in peers)
    raise StatusError(Code.UNAVAILABLE, f"no server answered in {timeout:g} s: {reasons}.")


def _describe(status: pb.Status) -> Iterator[str]:
    if status.role:
        yield (
            f"{escaped(status.role)} of stream {in_quotes(status.stream)}: "
            f"{escaped(status.owner)}, epoch {status.epoch:,}, position {status.position:,}"
        )
    if status.trouble:
        yield f"Not serving: {first_line(status.trouble)}."
        return
    if status.HasField("worker"):
        yield from _worker(status.worker)
    if status.HasField("dispatcher"):
        yield from _dispatcher(status.dispatcher)
    if status.HasField("data_worker"):
        yield from _data_worker(status.data_worker)
    if status.HasField("coordinator"):
        yield from _coordinator(status.coordinator)


def _worker(worker: pb.Worker) -> Iterator[str]:
    yield (
        f"{escaped(worker.name)} has {counted(worker.session_count, 'session')}, "
        f"{counted(worker.graph_count, 'graph')} and {counted(worker.variable_count, 'variable')} "
        f"({size(worker.variable_bytes)})"
    )
    yield from _rows(
        {"session": s.handle, "master": s.master, "graphs": s.graphs} for s in worker.sessions
    )


def _dispatcher(dispatcher: pb.Dispatcher) -> Iterator[str]:
    yield (
        f"{counted(dispatcher.worker_count, 'worker')}, {counted(dispatcher.job_count, 'job')}, "
        f"{counted(dispatcher.task_count, 'task')} open "
        f"and {dispatcher.tasks_completed:,} completed"
    )
    # Those in the worst way come first, since a long list is cut.
    workers = sorted(dispatcher.workers, key=lambda w: (-(w.silent_seconds // 5), w.name))
    yield from _rows(
        {
            "worker": worker.name,
            "address": worker.address,
            "tasks": Prose(worker.tasks),
            "silent for": _seconds(worker.silent_seconds),
        }
        for worker in workers
    )
    loaders = sorted(dispatcher.loaders, key=lambda r: (-(r.starved_seconds // 1), r.job, r.rank))
    yield from _rows(
        {
            "job": loader.job,
            "rank": Prose(f"{loader.rank}.{loader.replica}" if loader.replica else loader.rank),
            "host": loader.host,
            "epoch": Prose(loader.epoch),
            "batches": Prose(f"{loader.batches:,}"),
            "waited for data": _seconds(loader.waited_seconds),
            "waiting now": _seconds(loader.starved_seconds),
        }
        for loader in loaders
    )
    yield from _rows(
        {
            "stock job": epoch.job,
            "epoch": Prose(epoch.epoch),
            "clients": Prose(epoch.clients),
            "tasks": Prose(epoch.tasks),
            "splits": epoch.splits and Prose(f"{epoch.splits_drawn:,} of {epoch.splits:,}"),
        }
        for epoch in dispatcher.stock_epochs
    )


def _data_worker(worker: pb.DataWorker) -> Iterator[str]:
    yield (
        f"{counted(worker.task_count, 'task')} and {counted(worker.dataset_count, 'dataset')}, "
        f"for the dispatcher at {escaped(worker.dispatcher)}"
    )
    if worker.dispatcher_trouble:
        yield f"The dispatcher is not answering: {first_line(worker.dispatcher_trouble)}."


def _coordinator(coordinator: pb.Coordinator) -> Iterator[str]:
    if coordinator.attempt:
        yield from _attempt(coordinator)
    elif not coordinator.runs:
        yield "No task has registered yet, and no run of torchrun is open."
    for run in coordinator.runs[:SHOWN_ROWS]:
        yield (
            f"Run {in_quotes(run.id)} (--nnodes {run.min_nodes}:{run.max_nodes}): "
            f"{first_line(run.state)}; {counted(run.waiting_nodes, 'node')} waiting, "
            f"{counted(run.key_count, 'key')}"
        )
        if run.last_failure:
            yield f"  Its last failure: {first_line(run.last_failure)}."
    if len(coordinator.runs) > SHOWN_ROWS:
        yield f"The first {SHOWN_ROWS} runs are shown. --json lists more."


def _attempt(coordinator: pb.Coordinator) -> Iterator[str]:
    name = coordinator.attempt_id and f" ({in_quotes(coordinator.attempt_id)})"
    phases = (f"{n:,} {p.replace('_', ' ')}" for p, n in sorted(coordinator.tasks.items()) if n)
    yield (
        f"Attempt {coordinator.attempt}{name}: tasks {escaped(', '.join(phases))}; "
        f"{counted(coordinator.key_count, 'key')}, "
        f"{counted(coordinator.waiting_calls, 'waiting call')}"
    )
    if coordinator.failure:
        yield f"It has failed: {first_line(coordinator.failure)}."
    yield from _rows(
        {
            "barrier": barrier.name,
            "round": Prose(barrier.round),
            "open for": _seconds(barrier.waited_seconds),
            "time left": _seconds(barrier.seconds_left),
            "arrived": Prose(f"{barrier.arrived:,} of {barrier.members:,}"),
            "waiting for": _latecomers(barrier),
        }
        for barrier in coordinator.barriers
    )


def _latecomers(barrier: pb.Coordinator.Barrier) -> Prose:
    shown = barrier.waiting_for[:8]
    more = barrier.members - barrier.arrived - len(shown)
    return Prose(listed([*shown, f"{more:,} more"] if more > 0 else shown, most=len(shown) + 1))


def _rows(every: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    if rows := list(every):
        yield ""
        yield from table(rows[:SHOWN_ROWS], indent="  ")
    if len(rows) > SHOWN_ROWS:
        yield f"  The first {SHOWN_ROWS} are shown. --json lists more."


def _seconds(seconds: float) -> Prose:
    return Prose(duration(1e6 * seconds) if seconds > 0 else "")
