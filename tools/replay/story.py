"""`perdure replay story`."""

from collections.abc import Iterator

import click
from rich.cells import cell_len

from runtime.replay.queries import stories
from runtime.replay.results import Story
from runtime.replay.text.times import local
from runtime.replay.text.words import brief, counted, escaped

from .log import time_heading
from .options import Source, journal_options, open_view
from .output import json_line, show
from .tables import Prose, row, table


@click.command()
@journal_options(json_help="One object.")
@click.argument("subject")
def story(source: Source, as_json: bool, subject: str) -> None:
    """Tell the life of one subject across all streams, with the cause of each change.

    SUBJECT is session:HANDLE, master:TASK, variable:NAME, job:NAME, task:NUMBER, split:[EPOCH/]N,
    worker:STREAM, pool:NAME, run:ID, task:JOB/INDEX, key:KEY or barrier:NAME. A name that only one
    has is enough.
    """
    with open_view(source) as view:
        told = stories.story(view, subject)
        show([json_line(told)] if as_json else _lines(told))


def _lines(told: Story) -> Iterator[str]:
    yield brief(told.subject)
    yield from (f"  {line}" for line in told.summary)
    if told.ranks:
        yield ""
        prose = ("status", "last_heard")
        yield from table(
            [{**r, **{name: Prose(r[name]) for name in prose}} for r in told.ranks], "  "
        )
    places = [f"{escaped(m.event.stream)}@{m.event.position}" for m in told.moments]
    widths = [len(local(0)), max(map(cell_len, places))]
    yield ""
    yield row([time_heading(), "WHERE", "EVENT"], widths)
    for moment, place in zip(told.moments, places, strict=True):
        if moment.skipped:
            yield row(["", "", f"({counted(moment.skipped, 'event')} left out)"], widths)
        yield row([local(moment.event.time), place, moment.event.sentence], widths)
        if moment.because:
            yield row(["", "", f"  Cause: {moment.because}."], widths)
