"""`perdure relay`."""

import asyncio
import os

import click
import uvloop

from runtime.coordination.attempt_ids import attempt_id
from runtime.coordination.config import MAX_OUTAGE_SECONDS
from runtime.coordination.relay import relaying
from runtime.processes import allow_many_connections
from runtime.wire.addresses import Address
from runtime.wire.server.access import Networks, plaintext_port
from runtime.wire.tls import Tls

from ..access_options import allow_from_option, tls_options
from ..options import ADDRESS, ADDRESSES, SECONDS, option, stacked
from .lifetime import announce, end_on_request, until_stopped
from .logs import log_format_option, log_level_option, start_logging

_VARIABLE = click.core.ParameterSource.ENVIRONMENT

# What `perdure relay` and `perdure run` share.
relay_options = stacked(
    option(
        "--attempt",
        metavar="ID",
        help="Names this run of the job. Else from Slurm's job, step and restart count.",
    ),
    option(
        "--max-outage",
        type=SECONDS,
        default=MAX_OUTAGE_SECONDS,
        help="How long the server may be away before the job is told.",
    ),
    tls_options,
    log_level_option,
    log_format_option,
)


@click.command("relay")
@option("--coordinator", type=ADDRESSES, help="Where the coordinator is.")
@option("--worker", type=ADDRESSES, help="Or where a parameter server is, and then its standbys.")
@relay_options
@option("--listen", type=ADDRESS, default="127.0.0.1:6061", help="Port 0 picks one.")
@allow_from_option
def command(
    coordinator: list[Address] | None,
    worker: list[Address] | None,
    attempt: str | None,
    max_outage: float,
    tls: Tls | None,
    log_level: str,
    log_format: str,
    listen: Address,
    allow_from: Networks,
) -> None:
    """Hide the outages of a coordinator or a parameter server from stock JAX or TensorFlow."""
    # A job may well have PERDURE_COORDINATOR set for its other commands.
    is_inherited = click.get_current_context().get_parameter_source("coordinator") is _VARIABLE
    if not (worker or coordinator) or (worker and coordinator and not is_inherited):
        raise click.UsageError("give one of --coordinator and --worker. A relay serves one server.")
    port = plaintext_port(listen, allow_from)
    if worker:
        from runtime.worker.relay import relaying_steps  # A coordinator's needs no NumPy.

        relay = relaying_steps(worker, port, max_outage=max_outage)
    else:
        name = attempt_id(attempt, os.environ)
        relay = relaying(coordinator or [], port, attempt=name, max_outage=max_outage)

    async def serve() -> None:
        async with relay as bound:
            announce("relay", bound)
            await asyncio.Event().wait()

    start_logging("relay", log_level, log_format)
    end_on_request()
    allow_many_connections()
    uvloop.run(until_stopped(serve()))
