"""`perdure coordinator`."""

import gc
from typing import Any

import click

from runtime.cluster.config import read_placement
from runtime.cluster.spec import ClusterSpec
from runtime.coordination.config import (
    HEARTBEAT_TIMEOUT_SECONDS,
    REGISTER_TIMEOUT_SECONDS,
    Config,
    config_proto,
    parse_jobs,
)
from runtime.coordination.server.dialects import serve_coordination
from runtime.coordination.state import MACHINE

from ..options import SECONDS, Parsed, option
from .logs import start_logging
from .options import ServerOptions, server_options
from .serving import run_server


@click.command("coordinator")
@option(
    "--tasks",
    "jobs",
    type=Parsed("N|JOB=N,…", parse_jobs),
    required=True,
    help="How many processes the job has. A bare number means tasks of the job `worker`.",
)
@option(
    "--heartbeat-timeout",
    type=SECONDS,
    default=HEARTBEAT_TIMEOUT_SECONDS,
    help="How long a task may be silent. No shorter than the time-out that stock tasks were given.",
)
@option(
    "--register-timeout",
    type=SECONDS,
    default=REGISTER_TIMEOUT_SECONDS,
    help="How long JAX processes wait for each other to start.",
)
@option(
    "--shutdown-timeout",
    type=SECONDS,
    help="How long tasks wait for each other to stop. Else 300 for JAX, and others do not wait.",
)
@option("--recoverable", is_flag=True, help="Let a task die and come back without ending the job.")
@option(
    "--cluster",
    metavar="FILE",
    help="A cluster spec, with which stock TensorFlow tasks are told of an error at once.",
)
@server_options(port=6060)
def command(options: ServerOptions, recoverable: bool, cluster: str | None, **given: Any) -> None:
    """Coordinate the processes of a JAX or TensorFlow job, and outlive crashes."""
    config = config_proto(Config(**given, recoverable_jobs=[*given["jobs"]] if recoverable else ()))
    start_logging(MACHINE.role, options.log_level, options.log_format)  # The cluster may warn.
    spec = ClusterSpec() if cluster is None else read_placement(cluster).cluster
    # Each waiting call holds dozens of objects, which would set off collection after collection.
    gc.freeze()
    gc.set_threshold(50_000)
    run_server(
        options, MACHINE, "coordinator", lambda server: serve_coordination(server, config, spec)
    )
