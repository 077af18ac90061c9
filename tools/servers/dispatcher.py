"""`perdure dispatcher`."""

import click

from runtime.data.dispatcher.service import JOB_TIMEOUT_SECONDS, WORKER_TIMEOUT_SECONDS, Dispatcher
from runtime.data.dispatcher.state import MACHINE

from ..options import SECONDS, option
from .common import ServerOptions, run_server, server_options


@click.command("dispatcher")
@server_options(port=5050)
@option(
    "--worker-timeout",
    type=SECONDS,
    default=WORKER_TIMEOUT_SECONDS,
    help="How long a data worker may be silent before its work goes to the others.",
)
@option(
    "--job-timeout",
    type=SECONDS,
    default=JOB_TIMEOUT_SECONDS,
    help="How long a loader may be silent before its tasks are collected.",
)
def command(options: ServerOptions, worker_timeout: float, job_timeout: float) -> None:
    """Share out datasets among data workers."""
    run_server(
        options,
        MACHINE,
        "dispatcher",
        lambda server: Dispatcher(server, worker_timeout, job_timeout),
    )
