"""`perdure replay`: showing what `runtime.replay` reads."""

import click

from .audit import audit
from .batch import batch
from .goodput import goodput
from .log import log
from .report import report
from .state import diff, state
from .story import story
from .verify import verify


@click.group("replay", commands=[log, state, diff, story, batch, goodput, audit, verify, report])
def command() -> None:
    """Read a journal, live or crashed. This never changes it, and needs no server."""
