"""`perdure dispatcher`."""

from typing import Any

import click

from runtime.data.dispatcher.decide.policy import Policy
from runtime.data.dispatcher.state import MACHINE
from runtime.data.tfdata.dispatcher import DispatcherWithTfData

from ..options import SECONDS, SIZE, option
from .options import ServerOptions, server_options
from .serving import run_server

_DEPLOYMENT_MODES = ["unspecified", "colocated", "remote", "hybrid"]  # In TensorFlow's order.


@click.command("dispatcher")
@server_options(port=5050)
@option(
    "--worker-timeout",
    type=SECONDS,
    default=Policy.worker_timeout,
    help="How long a worker may be silent before its work goes to the others.",
)
@option(
    "--job-timeout",
    type=SECONDS,
    default=Policy.job_timeout,
    help="How long a loader or a stock client may be silent before it is collected.",
)
@option(
    "--max-stored-bytes",
    type=SIZE,
    help="Refuse a dataset or a job's first commit that would take all of them past this.",
)
@option(
    "--on-worker-loss",
    type=click.Choice(["reissue", "drop"]),
    default="reissue",
    help="For stock clients: repeat a lost worker's elements, or lose those that it had not sent.",
)
@option(
    "--iteration-timeout",
    type=SECONDS,
    default=Policy.iteration_timeout,
    help="For stock clients: how long an unfinished epoch is kept with nobody reading it.",
)
@option("--collect-dynamic", is_flag=True, help="Collect such epochs under dynamic sharding too.")
@option(
    "--worker-addresses",
    metavar="HOST[:PORT][,…]",
    default="",
    help="All the stock workers, in order. Static sharding needs them.",
)
@option(
    "--deployment-mode",
    type=click.Choice(_DEPLOYMENT_MODES),
    default=_DEPLOYMENT_MODES[0],
    help="Passed on to stock clients.",
)
def command(
    options: ServerOptions,
    on_worker_loss: str,
    worker_addresses: str,
    deployment_mode: str,
    **settings: Any,
) -> None:
    """Share out datasets among data workers, ours and TensorFlow's."""
    policy = Policy(
        reissue=on_worker_loss == "reissue",
        worker_addresses=tuple(worker_addresses.replace(",", " ").split()),
        deployment_mode=_DEPLOYMENT_MODES.index(deployment_mode),
        **settings,
    )
    run_server(options, MACHINE, "dispatcher", lambda server: DispatcherWithTfData(server, policy))
