"""`perdure coordinator`."""

import gc
from typing import Any

import click

from runtime.cluster.config import read_placement
from runtime.cluster.spec import ClusterSpec
from runtime.coordination.config import (
    HEARTBEAT_TIMEOUT_SECONDS,
    NODE_TIMEOUT_SECONDS,
    REGISTER_TIMEOUT_SECONDS,
    Config,
    config_proto,
    parse_jobs,
)
from runtime.coordination.server.dialects import serve_coordination
from runtime.coordination.server.rendezvous import Rendezvous
from runtime.coordination.server.service import Coordinator
from runtime.coordination.state import MACHINE, State
from runtime.wire.server.rpc import RpcServer

from ..options import SECONDS, Parsed, option
from .logs import start_logging
from .options import ServerOptions, server_options
from .serving import run_server


@click.command("coordinator")
@option(
    "--tasks",
    "jobs",
    type=Parsed("N|JOB=N,…", parse_jobs),
    callback=lambda context, parameter, jobs: jobs or {},
    help="How many processes the job has, unless torchrun starts it. A bare number means tasks of "
    "the job `worker`.",
)
@option(
    "--node-timeout",
    type=SECONDS,
    default=NODE_TIMEOUT_SECONDS,
    help="How long a node of torchrun may be silent.",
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
def command(
    options: ServerOptions,
    recoverable: bool,
    cluster: str | None,
    node_timeout: float,
    **given: Any,
) -> None:
    """Coordinate the processes of PyTorch, JAX or TensorFlow jobs, and outlive crashes."""
    config = config_proto(Config(**given, recoverable_jobs=[*given["jobs"]] if recoverable else ()))
    start_logging(MACHINE.role, options.log_level, options.log_format)  # The cluster may warn.
    spec = ClusterSpec() if cluster is None else read_placement(cluster).cluster
    # Each waiting call holds dozens of objects, which would set off collection after collection.
    gc.freeze()
    gc.set_threshold(50_000)

    def serve(server: RpcServer[State]) -> Coordinator:
        coordinator = serve_coordination(server, config, spec)
        Rendezvous(server, coordinator, node_timeout)
        return coordinator

    run_server(options, MACHINE, "coordinator", serve)
