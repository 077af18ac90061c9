"""`perdure replay goodput`."""

from collections.abc import Iterator

import click

from eventstore.errors import JournalError
from runtime.replay.goodput import account
from runtime.replay.results import Goodput, Interruption
from runtime.replay.text.times import clock
from runtime.replay.text.words import brief, counted, duration, in_quotes, listed

from . import tables
from .options import Source, journal_options, open_view
from .output import json_line, show
from .tables import Prose

PURPOSES = {
    "useful": "useful steps",
    "repeated": "steps done again",
    "waiting_for_data": "waiting for data",
    "recovery": "recovery",
    "start_up": "start-up",
}


@click.command()
@journal_options(json_help="One object per line, for each job.")
@click.option("--job", metavar="NAME", help="Only this job.")
def goodput(source: Source, as_json: bool, job: str | None) -> None:
    """Show where each job's time went, and what each interruption cost."""
    with open_view(source) as view:
        if not (found := account.goodput(view, job)):
            raise JournalError(
                "no Loader has reported a batch to this journal, so it has no steps to time. "
                "Give the loader its dispatcher= or journal=."
            )
        for number, each in enumerate(found):
            show([json_line(each)] if as_json else [*[""] * bool(number), *_lines(each)])


def headline(found: Goodput) -> str:
    length = duration(1e6 * sum(found.seconds.values()))
    return f"Job {in_quotes(found.job)}: {found.shares['useful']:.1%} of {length} was useful"


def cause(found: Interruption) -> str:
    again = found.batches_repeated and f" {counted(found.batches_repeated, 'batch')} came again."
    return f"{found.cause}{again or ''}"


def slow_ranks(found: Goodput) -> str:
    ranks = (
        f"rank {slow.rank} on {brief(slow.host)} ({duration(1e6 * slow.seconds)})"
        for slow in found.waited_for
    )
    return f"Waited for most: {listed(ranks)}." if found.waited_for else ""


def _lines(found: Goodput) -> Iterator[str]:
    yield f"{headline(found)}, from {clock(found.start)} to {clock(found.end)}"
    for purpose, share in found.shares.items():
        yield f"  {PURPOSES[purpose]:16}  {share:6.1%}  {duration(1e6 * found.seconds[purpose]):>9}"
    if found.interruptions:
        yield from ["", f"  {counted(len(found.interruptions), 'interruption')}"]
        yield from tables.table(list(map(_row, found.interruptions)), indent="    ")
    if slow := slow_ranks(found):
        yield from ["", f"  {slow}"]


def _row(found: Interruption) -> dict[str, Prose]:
    cells = {
        "time": clock(found.time),
        "cost": duration(1e6 * found.seconds),
        "host": listed(map(brief, found.hosts), most=3) if found.hosts else "",
        "event": found.event,
        "cause": cause(found),
    }
    return {name: Prose(text) for name, text in cells.items()}
