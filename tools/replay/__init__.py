"""`perdure replay`: reading a journal, live or crashed, without a server."""

import click

from .log import log
from .state import state
from .verify import verify


@click.group("replay", commands=[log, state, verify])
def command() -> None:
    """Read a journal, live or crashed. This never changes it, and needs no server."""
