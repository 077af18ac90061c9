"""`perdure torchrun`: torchrun's own flags and agent, with a coordinator and spares."""

import argparse
import functools
import gc
import logging
import os
import secrets
import signal
import socket
import sys
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

import click

from eventstore.databases.location import Location, parse_location
from runtime.data.pools.own_dispatcher import NODE_DISPATCHER_VARIABLE, own_dispatcher
from runtime.errors import ConfigError
from runtime.processes import ServerProcess, StartError, follow_parent, journal_setting
from runtime.scratch import folder_for_sockets
from runtime.supervisor import Supervisor
from runtime.training.launch.spares import BOOTSTRAP

_MAX_SPARES = 64
_DEFAULT_RUN = "none"  # torchrun's own.


@click.command(
    "torchrun",
    add_help_option=False,
    context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False},
)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(arguments: tuple[str, ...]) -> None:
    """Run PyTorch trainers as torchrun does, and replace those of a Job in place."""
    if find_spec("torch") is None:
        raise ConfigError("this command needs PyTorch. Install it with: pip install torch")
    follow_parent(lambda: os.kill(os.getpid(), signal.SIGTERM))
    given = _parse(arguments)
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("perdure: %(message)s"))
    logging.getLogger("runtime").addHandler(handler)
    logging.getLogger("runtime").propagate = False
    journal = parse_location(given.journal) if given.journal else None
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # Until torch's own.
    with ExitStack() as stack:
        folder = Path(stack.enter_context(folder_for_sockets()))
        is_alone = not given.rdzv_endpoint
        if is_alone:
            supervisor = stack.enter_context(Supervisor())
            given.rdzv_endpoint = _start_coordinator(supervisor, journal, folder)
            if given.rdzv_id == _DEFAULT_RUN:  # Each launch has a story of its own.
                given.rdzv_id = f"{Path(given.training_script).stem}-{secrets.token_hex(3)}"
        if journal is not None:
            suffix = "" if is_alone else f"/{socket.gethostname()}-{os.getpid()}"
            address = stack.enter_context(own_dispatcher(given.journal, suffix))
            os.environ[NODE_DISPATCHER_VARIABLE] = address
        _launch(given, folder, is_alone=is_alone)


def _parse(arguments: tuple[str, ...]) -> argparse.Namespace:
    gc.disable()  # As for our own commands' imports.
    from torch.distributed import run

    gc.freeze()
    gc.enable()

    def refuse(message: str) -> NoReturn:
        raise click.UsageError(f"{message}.")

    parser = run.get_args_parser()
    parser.prog, parser.error = "perdure torchrun", refuse
    parser.add_argument(
        "--journal",
        default=os.environ.get("PERDURE_JOURNAL"),
        metavar="PATH_OR_URL",
        help="For the loaders and, with no --rdzv-endpoint, for the coordinator.",
    )
    parser.add_argument(
        "--spares",
        type=int,
        default=0,
        help="How many processes wait on this node, their imports done, to replace a lost rank.",
    )
    given: argparse.Namespace = parser.parse_args(arguments)
    if not 0 <= given.spares <= _MAX_SPARES:
        refuse(f"--spares must be from 0 to {_MAX_SPARES}")
    if given.standalone:
        given.rdzv_endpoint = ""
    if given.rdzv_endpoint and given.rdzv_backend not in ("static", "perdure"):
        refuse(f"leave out --rdzv-backend {given.rdzv_backend}: the endpoint must be a coordinator")
    if not given.rdzv_endpoint and given.nnodes not in ("1", "1:1"):
        refuse("several nodes need --rdzv-endpoint, with the address of a `perdure coordinator`")
    if not (given.module or given.no_python or os.path.exists(given.training_script)):
        refuse(f"there is no script {given.training_script!r}")
    given.rdzv_backend, given.run_path = "perdure", False
    del given.master_addr  # Or torch warns that it is unused.
    return given


def _start_coordinator(supervisor: Supervisor, journal: Location | None, folder: Path) -> str:
    # It has one node, which is its parent. So silence can only mean that both were suspended.
    arguments = ["coordinator", "--log-level=warning", "--node-timeout=600"]
    env = journal_setting(journal or folder / "journal.db")
    try:
        supervisor.start([server := ServerProcess(arguments, env=env, log=folder / "log")])
    except StartError as error:
        if "is owned by" not in str(error):
            raise
        raise StartError(
            f"another coordinator uses the journal {journal}. Give this job its own --journal, or "
            "name that coordinator with --rdzv-endpoint."
        ) from None
    return server.address


def _launch(given: argparse.Namespace, folder: Path, *, is_alone: bool) -> None:
    from torch.distributed import run
    from torch.distributed.elastic.multiprocessing import SignalException
    from torch.distributed.launcher import api

    from runtime.training.launch.agent import Agent, GaveUpError

    try:
        config, program, arguments = run.config_from_args(given)
    except (AssertionError, ValueError, RuntimeError) as error:
        raise click.UsageError(f"{error}.") from None
    if program == sys.executable and (given.module or given.training_script.endswith(".py")):
        arguments = [*BOOTSTRAP, *arguments[1:]]
    api.LocalElasticAgent = functools.partial(
        Agent, spares=given.spares, folder=folder, is_alone=is_alone
    )
    try:
        api.launch_agent(config, program, arguments)
    except SignalException as error:
        sys.exit(128 + error.sigval)
    except GaveUpError as error:
        raise click.ClickException(str(error)) from None
