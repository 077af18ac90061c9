"""`perdure demo`: kill every server of a small cluster in turn, and check that nothing was lost."""

import shlex
import signal
import sys
from pathlib import Path

import click
from rich.console import Console

from eventstore.databases.location import Location
from runtime.data.errors import DataError

from ..options import JOURNAL, option
from .cluster import STREAMS
from .scenario import run_scenario, standard_library


@click.command("demo")
@click.argument("files", metavar="[FILE]...", nargs=-1)
@option("--journal", type=JOURNAL, default="perdure-demo.db", help="Only demo/* streams are used.")
def command(files: tuple[str, ...], journal: Location) -> None:
    """Read FILEs through a cluster whose servers are killed one by one.

    By default it reads the sources of Python's standard library.
    """
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    try:
        checks = run_scenario(files or standard_library(), journal, console)
    except (OSError, DataError) as error:
        raise click.ClickException(str(error)) from None
    console.print()
    for check in checks:
        console.print("ok    " if check.passed else "FAILED", style=check.style, end=" ")
        console.print(check.text)
    console.print("\nThe servers have stopped. To see what happened, from the journal alone:")
    program = "perdure" if Path(sys.argv[0]).name != "perdure" else shlex.quote(sys.argv[0])
    where = shlex.quote(str(journal))
    console.print(f"  {program} replay log {where} --stream {STREAMS['worker']}")
    console.print(f"  {program} replay state {where} --stream {STREAMS['dispatcher']}")
    console.print(f"  {program} replay verify {where}")
    if "***" in where:
        console.print("Put the password in place of the stars.")
    if not all(check.passed for check in checks):
        raise click.ClickException("a check failed. The servers' journal is kept for a look.")
