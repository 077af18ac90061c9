"""`perdure relay`."""

import asyncio
import os

import click
import uvloop

from runtime.coordination.attempt_ids import attempt_id
from runtime.coordination.config import MAX_OUTAGE_SECONDS
from runtime.coordination.relay import relaying
from runtime.wire.addresses import Address
from runtime.wire.server.access import Networks, plaintext_port
from runtime.wire.tls import Tls

from ..access_options import allow_from_option, tls_options
from ..options import ADDRESS, ADDRESSES, SECONDS, option, stacked
from .lifetime import announce, end_on_request, until_stopped
from .logs import log_format_option, log_level_option, start_logging

# What `perdure relay` and `perdure run` share.
relay_options = stacked(
    option("--coordinator", type=ADDRESSES, required=True, help="Where the coordinator is."),
    option(
        "--attempt",
        metavar="ID",
        help="Names this run of the job. Else from Slurm's job, step and restart count.",
    ),
    option(
        "--max-outage",
        type=SECONDS,
        default=MAX_OUTAGE_SECONDS,
        help="How long the coordinator may be away before the job is told.",
    ),
    tls_options,
    log_level_option,
    log_format_option,
)


@click.command("relay")
@relay_options
@option("--listen", type=ADDRESS, default="127.0.0.1:6061", help="Port 0 picks one.")
@allow_from_option
def command(
    coordinator: list[Address],
    attempt: str | None,
    max_outage: float,
    tls: Tls | None,
    log_level: str,
    log_format: str,
    listen: Address,
    allow_from: Networks,
) -> None:
    """Hide a coordinator's outages from a stock JAX or TensorFlow process."""
    name = attempt_id(attempt, os.environ)
    port = plaintext_port(listen, allow_from)

    async def serve() -> None:
        async with relaying(coordinator, port, attempt=name, max_outage=max_outage) as bound:
            announce("relay", bound)
            await asyncio.Event().wait()

    start_logging("relay", log_level, log_format)
    end_on_request()
    uvloop.run(until_stopped(serve()))
