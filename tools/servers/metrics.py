"""Prometheus metrics. Commits are measured as they happen, and the rest is read at each scrape."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import ThreadingHTTPServer
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, MetricsHandler, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from eventstore.databases.base import Database
from eventstore.errors import JournalError
from eventstore.history.reader import StreamReader
from eventstore.history.retention import stored_bytes
from eventstore.hosting.host import Observer
from runtime.wire.addresses import Address
from runtime.wire.pb.status_pb2 import Status
from runtime.wire.server.access import Networks, is_listed
from runtime.wire.server.ports import cannot_listen
from runtime.wire.server.rpc import RpcServer
from runtime.wire.server.status import status_of

log = logging.getLogger(__name__)

_FLAG = "--metrics-listen"
_STATUS_SECONDS = 3.0
_REQUEST_SECONDS = 10.0

# Each part of a status, with the fields that are gauges.
_GAUGES = {
    "worker": [
        ("session_count", "sessions", "Live sessions."),
        ("graph_count", "graphs", "Registered graphs."),
        ("variable_bytes", "variable_bytes", "The size of all variables."),
    ],
    "dispatcher": [
        ("worker_count", "workers", "Data workers that are not known to be lost."),
        ("job_count", "jobs", "Jobs."),
        ("reader_count", "readers", "Open loaders and stock clients."),
        ("task_count", "tasks", "Tasks that have not ended."),
    ],
    "data_worker": [("task_count", "tasks", "Tasks that have not ended.")],
    "coordinator": [
        ("key_count", "keys", "Keys of the current attempt."),
        ("waiting_calls", "waiting_calls", "Calls that wait for a key, a barrier or an error."),
        ("barrier_count", "open_barriers", "Barriers at which some task waits."),
    ],
}


class Metrics(Observer[Any], Collector):
    def __init__(self, role: str) -> None:
        self.registry = registry = CollectorRegistry()
        self._role = role
        self._live: tuple[RpcServer[Any], asyncio.AbstractEventLoop, StreamReader] | None = None
        self._has_state = False  # Without one, the event loop may be gone too.
        self._commit_seconds = Histogram(
            "perdure_commit_seconds",
            "How long a commit took to become durable.",
            buckets=[unit * 10.0**power for power in range(-4, 2) for unit in (1, 2.5, 5)],
            registry=registry,
        )
        self._commit_events = Histogram(
            "perdure_commit_events",
            "How many events shared a commit.",
            buckets=[2**power for power in range(14)],
            registry=registry,
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def attach(self, server: RpcServer[Any], database: Database) -> None:
        """Call on the event loop, once the stream is ours and before the host starts."""
        server.host.observe(self)
        self._live = server, asyncio.get_running_loop(), StreamReader(database, server.host.stream)

    def recovered(self, state: object) -> None:
        self._has_state = True

    def dropped(self) -> None:
        self._has_state = False

    def measured(self, events: int, seconds: float) -> None:
        self._commit_seconds.observe(seconds)
        self._commit_events.observe(events)

    def collect(self) -> Iterator[Metric]:
        """Runs on the scraper's thread."""
        status = None
        if self._live is not None and self._has_state:
            server, loop, reader = self._live
            with suppress(TimeoutError, RuntimeError):  # The journal hangs, or the loop has closed.
                asked = asyncio.wait_for(status_of(server), _STATUS_SECONDS)
                status = asyncio.run_coroutine_threadsafe(asked, loop).result(_REQUEST_SECONDS)
        serving = GaugeMetricFamily(
            "perdure_serving", "0 while standing by, replaying or cut off.", labels=["role"]
        )
        serving.add_metric([self._role], status is not None and not status.trouble)
        yield serving
        if status is None or status.trouble:
            return
        yield _gauge("epoch", "Rises with each takeover and recovery.", status.epoch)
        yield _gauge("position", "The stream's last durable event.", status.position)
        yield _gauge("replay_seconds", "How long the last replay took.", server.host.replay_seconds)
        with suppress(JournalError):
            yield _gauge("journal_bytes", "The stream, as --retain counts.", stored_bytes(reader))
        yield from _of_roles(status)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"perdure_{name}", meaning, value)


def _of_roles(status: Status) -> Iterator[Metric]:
    for field, part in status.ListFields():
        for source, name, meaning in _GAUGES.get(field.name, ()):
            yield _gauge(name, meaning, getattr(part, source))
    if status.HasField("dispatcher"):
        completed = status.dispatcher.tasks_completed
        yield CounterMetricFamily("perdure_tasks_completed", "Tasks that finished.", completed)
        yield from _of_loaders(status)
    if status.HasField("coordinator"):
        longest = max((b.waited_seconds for b in status.coordinator.barriers), default=0)
        yield _gauge("barrier_wait_seconds", "The age of the oldest open barrier.", longest)
        tasks = GaugeMetricFamily("perdure_job_tasks", "The job's processes.", labels=["phase"])
        for phase, count in sorted(status.coordinator.tasks.items()):
            tasks.add_metric([phase], count)
        yield tasks


def _of_loaders(status: Status) -> Iterator[Metric]:
    for kind, field, meaning in (
        (GaugeMetricFamily, "batches", "Batches that a loader has yielded."),
        (CounterMetricFamily, "waited_seconds", "Time that a trainer has spent waiting for data."),
        (GaugeMetricFamily, "starved_seconds", "How long a trainer has been waiting just now."),
    ):
        # Prometheus keeps the label `job` for itself.
        family = kind(f"perdure_loader_{field}", meaning, labels=["job_name", "rank", "replica"])
        for loader in status.dispatcher.loaders:
            seat = [loader.job, str(loader.rank), str(loader.replica)]
            family.add_metric(seat, getattr(loader, field))
        yield family


@contextmanager
def exposing(metrics: Metrics, address: Address, allow_from: Networks) -> Iterator[None]:
    """On threads of its own, so that a standby and a server that is stuck both answer."""

    class Handler(MetricsHandler):
        registry = metrics.registry
        timeout = _REQUEST_SECONDS

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET

        def verify_request(self, request: Any, client_address: Any) -> bool:
            return not allow_from or is_listed(allow_from, client_address[0])

        def handle_error(self, request: Any, client_address: Any) -> None:
            log.debug("a scrape failed", exc_info=True)  # As when the scraper hangs up.

    try:
        server = Server(address, Handler)
    except OSError as error:
        raise cannot_listen(address, _FLAG, error) from None
    with server:
        threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
        log.info("serving metrics on http://%s/metrics", Address(address.host, server.server_port))
        try:
            yield
        finally:
            server.shutdown()
