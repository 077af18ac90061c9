"""`perdure data-worker`."""

import signal
from collections.abc import Mapping
from typing import Any

import click

from runtime.data.pools.ray.options import MAX_WORKERS
from runtime.data.tfdata.worker import DataWorkerWithTfData
from runtime.data.worker.state import MACHINE
from runtime.processes import ServerProcess, journal_setting
from runtime.supervisor import Supervisor
from runtime.wire.addresses import Address
from runtime.wire.token import load_token

from ..options import ADDRESS, ADDRESSES, option
from .lifetime import end_on_request
from .logs import start_logging
from .options import ServerOptions, server_options
from .serving import run_server

MAX_PROCESSES = 1024
MAX_TASK = 65_535


@click.command("data-worker")
@option("--dispatcher", type=ADDRESSES, required=True, help="The dispatcher to work for.")
@option(
    "--task",
    type=click.IntRange(0, MAX_TASK),
    help="Names the stream, data-worker/TASK. By default, the first that has no owner.",
)
@option(
    "--processes",
    type=click.IntRange(1, MAX_PROCESSES),
    default=1,
    help="Run this many workers, on consecutive tasks and ports, and restart those that die.",
)
@option("--transfer-address", type=ADDRESS, help="Where loaders reach us, if not at --advertise.")
@option("--ray", is_flag=True, help="Run a pool of workers on Ray, which grows and shrinks.")
@option("--min-workers", type=click.IntRange(1, MAX_WORKERS), default=1, help="With --ray.")
@option("--max-workers", type=click.IntRange(1, MAX_WORKERS), default=64, help="With --ray.")
@option("--ray-options", metavar="JSON", default="{}", help="Ray's own, for each actor.")
@server_options(port=0)
def command(
    options: ServerOptions,
    dispatcher: list[Address],
    task: int | None,
    processes: int,
    transfer_address: Address | None,
    ray: bool,
    **pool: Any,
) -> None:
    """Compute datasets' splits for loaders."""
    token = load_token()
    if ray:
        from .ray_pool import run_pool  # A single worker need not load it.

        run_pool(options, dispatcher, token, **pool)
    if options.standby and task is None and options.stream is None:
        raise click.UsageError("--standby needs --task or --stream, to say whom to stand by for.")
    if processes > 1:
        _run_many(options, click.get_current_context().params)
        return
    first_free = (f"data-worker/{number}" for number in range(MAX_TASK + 1))
    run_server(
        options,
        MACHINE,
        first_free if task is None else f"data-worker/{task}",
        lambda server: DataWorkerWithTfData(server, dispatcher, token, transfer_address),
        has_children=True,
    )


def _run_many(options: ServerOptions, given: Mapping[str, Any]) -> None:
    task, transfer = given["task"], given["transfer_address"]

    def nth(address: Address, number: int) -> str:
        return str(Address(address.host, address.port and address.port + number))

    def child(number: int) -> ServerProcess:
        settings = {
            "--dispatcher": ",".join(map(str, given["dispatcher"])),
            "--task": None if task is None else task + number,
            "--stream": options.stream and f"{options.stream}/{number}",
            "--advertise": options.advertise and nth(options.advertise, number),
            "--transfer-address": transfer and nth(transfer, number),
            "--stock-listen": options.stock_listen and nth(options.stock_listen, number),
            "--metrics-listen": options.metrics_listen and nth(options.metrics_listen, number),
            "--allow-from": ",".join(map(str, options.allow_from)) or None,
            **{f"--tls-{name}": given[f"tls_{name}"] for name in ("ca", "cert", "key", "name")},
            "--retain": options.retain,
            "--lease": options.lease,
            "--log-level": options.log_level,
            "--log-format": options.log_format,
        }
        switches = {"--standby": options.standby, "--tls-client-certs": options.tls_client_certs}
        arguments = [f"{flag}={value}" for flag, value in settings.items() if value is not None]
        return ServerProcess(
            ["data-worker", *arguments, *filter(switches.get, switches)],
            env=journal_setting(options.journal),
            listen=nth(options.listen, number),
            keep_port=False,
            announces=options.standby,
        )

    start_logging("data-worker", options.log_level, options.log_format)
    end_on_request()
    options.ports()  # Refuse once, and not once for each child.
    with Supervisor() as supervisor:
        children = [child(number) for number in range(given["processes"])]
        # Each standby takes over in its own time, if ever, and needs watching meanwhile.
        supervisor.start(children, wait=not options.standby)
        if not options.standby:
            for worker in children:
                click.echo(f"serving data-worker on {worker.address}")
        while True:
            signal.pause()
