"""`perdure worker`."""

import os
from pathlib import Path

import click

from runtime.cluster.config import find_placement
from runtime.cluster.names import MAX_TASK_INDEX
from runtime.graphs.service import GraphOptions
from runtime.graphs.transfer.rendezvous import STEP_TIMEOUT_SECONDS
from runtime.wire.client.dialing import PLAINTEXT, choose_dialer
from runtime.worker.service import SessionMgr
from runtime.worker.state import MACHINE

from ..options import SECONDS, SIZE, option
from .logs import start_logging
from .options import ServerOptions, server_options
from .serving import run_server


@click.command("worker")
@option("--job", metavar="NAME", help="This worker's job. Else TF_CONFIG's, else `worker`.")
@option(
    "--task",
    type=click.IntRange(0, MAX_TASK_INDEX),
    metavar="N",
    help="Its index in that job. Else TF_CONFIG's, else 0.",
)
@option(
    "--cluster",
    metavar="FILE",
    help="A JSON cluster spec or a whole TF_CONFIG, in a file or in place. Else $TF_CONFIG.",
)
@option(
    "--save-variables-every",
    type=SECONDS,
    help="Save variables this often, and not at every step. A crash loses the updates since.",
)
@option(
    "--step-timeout",
    type=SECONDS,
    default=STEP_TIMEOUT_SECONDS,
    help="How long a step or a partial run is kept once no call mentions it.",
)
@option(
    "--session-timeout",
    type=SECONDS,
    help="End a session that no call has named for this long. By default, sessions never expire.",
)
@option(
    "--max-variable-bytes", type=SIZE, help="Refuse a step that would take all variables past it."
)
@option(
    "--checkpoint-dir",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="The folder in which TensorFlow may have this worker save and restore checkpoints.",
)
@server_options(port=2222)
def command(
    options: ServerOptions,
    job: str | None,
    task: int | None,
    cluster: str | None,
    save_variables_every: float | None,
    step_timeout: float,
    session_timeout: float | None,
    max_variable_bytes: int | None,
    checkpoint_dir: Path | None,
) -> None:
    """Run a worker, whose sessions, graphs and variables outlive its process.

    Its stream is worker/JOB/TASK, unless --stream names another.
    """
    start_logging(MACHINE.role, options.log_level, options.log_format)  # The cluster may warn.
    placement = find_placement(cluster=cluster, job=job, index=task, environment=os.environ)
    if options.stock_listen is not None:
        choose_dialer(PLAINTEXT)  # Stock masters name every task by its stock port.
    stream = f"worker/{placement.task.job}/{placement.task.index}"
    graphs = GraphOptions(
        save_variables_every=save_variables_every,
        step_timeout=step_timeout,
        max_variable_bytes=max_variable_bytes,
        checkpoint_dir=checkpoint_dir,
    )
    run_server(
        options,
        MACHINE,
        stream,
        lambda server: SessionMgr(server, placement, graphs, session_timeout=session_timeout),
    )
