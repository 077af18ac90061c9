"""What every server command does: take a stream, and serve it."""

import asyncio
import functools
import logging
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

import uvloop

from eventstore.databases.base import Database
from eventstore.errors import OwnedError
from eventstore.hosting.host import Host
from eventstore.hosting.ownership import IfOwned
from eventstore.hosting.store import SqlStore
from eventstore.journal import open_journal
from eventstore.machine import Machine, S
from runtime.processes import allow_many_connections, keep_freed_memory
from runtime.wire.server.rpc import RpcServer
from runtime.wire.server.service import Service, serve

from .lifetime import announce, end_on_request, until_stopped
from .logs import start_logging
from .options import ServerOptions

log = logging.getLogger(__name__)


def run_server(
    options: ServerOptions,
    machine: Machine[S],
    default_streams: str | Iterable[str],
    make_service: Callable[[RpcServer[S]], Service[S]],
    *,
    has_children: bool = False,
) -> None:
    """Serve until told to stop. Given several default streams, it takes the first free one."""
    start_logging(machine.role, options.log_level, options.log_format)
    end_on_request()
    allow_many_connections()
    keep_freed_memory()
    ports = options.ports()
    with ExitStack() as stack:
        metrics = None
        if options.metrics_listen is not None:
            from .metrics import Metrics, exposing  # Most servers need not load the library.

            metrics = Metrics(machine.role)
            stack.enter_context(exposing(metrics, options.metrics_listen, options.allow_from))
        database = stack.enter_context(open_journal(options.journal))
        streams = default_streams if options.stream is None else options.stream
        store = _take_stream(database, machine, streams, options)
        log.info("took stream %r of %s", store.claim.stream, database.name)

        def make_measured_service(server: RpcServer[S]) -> Service[S]:
            if metrics is not None:
                metrics.attach(server, database)
            return make_service(server)

        ready = functools.partial(announce, machine.role)
        serving = serve(Host(machine, store), make_measured_service, ports, ready)
        # uvloop makes calls cheaper, but starts children by a fork, amid gRPC's threads.
        (asyncio.run if has_children else uvloop.run)(until_stopped(serving))


def _take_stream(
    database: Database, machine: Machine[Any], streams: str | Iterable[str], options: ServerOptions
) -> SqlStore:
    role = machine.role
    take = functools.partial(
        SqlStore, database, role=role, lease_seconds=options.lease, retain_bytes=options.retain
    )
    if isinstance(streams, str):
        if options.standby:
            return take(streams, if_owned=IfOwned.STAND_BY, following=machine)
        return take(streams, if_owned=IfOwned.MAKE_SURE)
    for stream in streams:
        try:
            return take(stream, if_owned=IfOwned.GIVE_UP)
        except OwnedError:
            continue
    raise OwnedError(f"every {role} stream of {database.name} has an owner. Choose a --stream.")
