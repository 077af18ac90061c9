"""`perdure relay`."""

import asyncio
import os
from collections.abc import Callable
from typing import Any

import click
import uvloop

from runtime.coordination.attempt_ids import attempt_id
from runtime.coordination.config import MAX_OUTAGE_SECONDS
from runtime.coordination.relay import relaying
from runtime.wire.addresses import Address

from ..options import ADDRESS, ADDRESSES, SECONDS, option
from .common import LOG_LEVELS, announce, prepare_process, until_stopped


def relay_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """What `perdure relay` and `perdure run` share."""
    for add in (
        option("--log-level", type=LOG_LEVELS, default="info"),
        option(
            "--max-outage",
            type=SECONDS,
            default=MAX_OUTAGE_SECONDS,
            help="How long the coordinator may be away before the job is told.",
        ),
        option(
            "--attempt",
            metavar="ID",
            help="Names this run of the job. Else from Slurm's job, step and restart count.",
        ),
        option("--coordinator", type=ADDRESSES, required=True, help="Where the coordinator is."),
    ):
        command = add(command)
    return command


@click.command("relay")
@relay_options
@option("--listen", type=ADDRESS, default="127.0.0.1:6061", help="Port 0 picks one.")
def command(
    coordinator: list[Address],
    attempt: str | None,
    max_outage: float,
    log_level: str,
    listen: Address,
) -> None:
    """Hide a coordinator's outages from a stock JAX or TensorFlow process."""
    name = attempt_id(attempt, os.environ)

    async def serve() -> None:
        async with relaying(coordinator, listen, attempt=name, max_outage=max_outage) as bound:
            announce("relay", bound)
            await asyncio.Event().wait()

    prepare_process(log_level)
    uvloop.run(until_stopped(serve()))
