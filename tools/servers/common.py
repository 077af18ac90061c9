"""What every server command does: options, logging, signals, taking the stream and serving."""

import asyncio
import functools
import logging
import os
import signal
import time
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass, fields
from types import FrameType
from typing import Any, NoReturn

import click
import uvloop

from eventstore.database import Database
from eventstore.errors import OwnedError
from eventstore.host import Host
from eventstore.journal import open_journal
from eventstore.location import Location
from eventstore.machine import Machine, S
from eventstore.ownership import LEASE_SECONDS, IfOwned
from eventstore.store import SqlStore
from runtime.processes import STOP_SECONDS, follow_parent
from runtime.wire.addresses import Address
from runtime.wire.server import RpcServer
from runtime.wire.service import Service, serve

from ..options import ADDRESS, JOURNAL, SECONDS, SIZE, option

log = logging.getLogger(__name__)

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
LOG_LEVELS = click.Choice(["debug", "info", "warning", "error"])


@dataclass(frozen=True)
class ServerOptions:
    journal: Location
    listen: Address
    advertise: Address | None
    stream: str | None
    standby: bool
    retain: int
    lease: float
    log_level: str


def server_options(port: int) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add the options that all roles take, and pass them on as the command's first argument."""
    options = [
        option("--journal", type=JOURNAL, default="perdure.db", help="SQLite or Postgres journal."),
        option("--listen", type=ADDRESS, default=f"127.0.0.1:{port}", help="Port 0 picks one."),
        option("--advertise", type=ADDRESS, help="Where peers reach us, if not at --listen."),
        option("--stream", metavar="NAME", help="The stream to own, if not the role's default."),
        option("--standby", is_flag=True, help="If the stream has a live owner, wait for it."),
        option("--retain", type=SIZE, default="1GB", help="How much history the stream keeps."),
        option(
            "--lease",
            type=SECONDS,
            default=LEASE_SECONDS,
            help="How long a silent owner keeps its stream.",
        ),
        option("--log-level", type=LOG_LEVELS, default="info"),
    ]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**values: Any) -> None:
            shared = {field.name: values.pop(field.name) for field in fields(ServerOptions)}
            command(ServerOptions(**shared), **values)

        return functools.reduce(lambda function, add: add(function), reversed(options), run)

    return decorate


def start_logging(log_level: str) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    for package in ("eventstore", "runtime"):
        logging.getLogger(package).setLevel(log_level.upper())


def prepare_process(log_level: str) -> None:
    """Set up logging, and make SIGTERM, Ctrl-C and a parent's death end the process cleanly."""
    start_logging(log_level)
    for number in _STOP_SIGNALS:
        signal.signal(number, _exit_cleanly)
    follow_parent(_end_orphan)


def run_server(
    options: ServerOptions,
    machine: Machine[S],
    default_streams: str | Iterable[str],
    make_service: Callable[[RpcServer[S]], Service[S]],
    *,
    has_children: bool = False,
) -> None:
    """Serve until told to stop. Given several default streams, it takes the first free one."""
    prepare_process(options.log_level)
    with open_journal(options.journal) as database:
        streams = default_streams if options.stream is None else options.stream
        store = _take_stream(database, machine.role, streams, options)
        log.info("took stream %r of %s", store.claim.stream, database.name)
        ready = functools.partial(announce, machine.role)
        serving = serve(
            Host(machine, store), make_service, options.listen, options.advertise, ready
        )
        # uvloop makes calls cheaper, but starts children by a fork, amid gRPC's threads.
        (asyncio.run if has_children else uvloop.run)(until_stopped(serving))


def _take_stream(
    database: Database, role: str, streams: str | Iterable[str], options: ServerOptions
) -> SqlStore:
    take = functools.partial(
        SqlStore, database, role=role, lease_seconds=options.lease, retain_bytes=options.retain
    )
    if isinstance(streams, str):
        return take(streams, if_owned=IfOwned.STAND_BY if options.standby else IfOwned.MAKE_SURE)
    for stream in streams:
        try:
            return take(stream, if_owned=IfOwned.GIVE_UP)
        except OwnedError:
            continue
    raise OwnedError(f"every {role} stream of {database.name} has an owner. Choose a --stream.")


def announce(role: str, address: Address) -> None:
    click.echo(f"serving {role} on {address}")


async def until_stopped(server: Coroutine[Any, Any, None]) -> None:
    """Run a server until it fails, or until a signal cancels it."""

    def stop() -> None:
        if not serving.cancelling():  # A second signal must not cut the clean-up short.
            serving.cancel()

    serving = asyncio.create_task(server)
    loop = asyncio.get_running_loop()
    for number in _STOP_SIGNALS:
        loop.add_signal_handler(number, stop)
    await asyncio.wait([serving])
    for number in _STOP_SIGNALS:
        loop.remove_signal_handler(number)
        signal.signal(number, signal.SIG_IGN)
    if not serving.cancelled():
        serving.result()


def _exit_cleanly(number: int, frame: FrameType | None) -> NoReturn:
    raise SystemExit(0)


def _end_orphan() -> None:
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(STOP_SECONDS)
    os._exit(1)
