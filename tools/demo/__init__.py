"""`perdure demo`: kill every server of a small cluster in turn, and check that nothing was lost."""

import os
import signal
import sys

import click
from rich.console import Console

from eventstore.databases.location import Location
from runtime.data.errors import DataError

from ..options import JOURNAL, option
from .checks import show_checks, suggest_commands
from .cluster import STREAMS
from .scenario import run_scenario, standard_library
from .training import run_training


@click.command("demo")
@click.argument("files", metavar="[train | FILE...]", nargs=-1)
@option("--journal", type=JOURNAL, default="perdure-demo.db", help="Only demo/* streams are used.")
def command(files: tuple[str, ...], journal: Location) -> None:
    """Read FILEs through a cluster whose servers are killed one by one.

    By default it reads the sources of Python's standard library. `perdure demo train` instead
    kills the ranks of a PyTorch job, and checks its weights.
    """
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if files == ("train",) and not os.path.isfile("train"):
        if not run_training(journal):
            raise click.ClickException("a check failed. The journal is kept for a look.")
        return
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    try:
        checks = run_scenario(files or standard_library(), journal, console)
    except (OSError, DataError) as error:
        raise click.ClickException(str(error)) from None
    console.print()
    show_checks(checks)
    console.print("\nThe servers have stopped. To see what happened, from the journal alone:")
    suggest_commands(
        journal,
        ["replay", "log", str(journal), "--stream", STREAMS["worker"]],
        ["replay", "state", str(journal), "--stream", STREAMS["dispatcher"]],
        ["replay", "verify", str(journal)],
    )
    if not all(check.passed for check in checks):
        raise click.ClickException("a check failed. The servers' journal is kept for a look.")
