"""`perdure replay log`."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import click
from rich.cells import cell_len

from runtime.errors import ConfigError
from runtime.replay.queries.log import Filter, Log
from runtime.replay.storage.view import Entry, JournalView, Stream
from runtime.replay.text.times import clock, local
from runtime.replay.text.words import brief

from .options import TIME, Source, journal_options, open_view, tell_problems
from .output import json_line, show
from .tables import row

_POSITION = click.IntRange(0, 2**62)


@click.command()
@journal_options(json_help="One object per line, for each event.")
@click.option(
    "--kind", "kinds", metavar="KIND", multiple=True, help="Such as SessionCreated. May repeat."
)
@click.option(
    "--subject", "subjects", metavar="SUBJECT", multiple=True, help="Such as job:train. May repeat."
)
@click.option("--from", "first", type=_POSITION, metavar="POSITION", help="From this position on.")
@click.option("--to", "last", type=_POSITION, metavar="POSITION", help="Up to this position.")
@click.option("--since", type=TIME, help="Such as 10m, 14:05 or 'Dec 24 9pm', in local time.")
@click.option("--until", type=TIME, help="Likewise.")
@click.option("--follow", "-f", is_flag=True, help="Go on showing events as they are written.")
def log(source: Source, as_json: bool, follow: bool, **wanted: Any) -> None:
    """Show the events of all streams, merged by time."""
    try:
        chosen = Filter(**wanted)
    except ConfigError as error:
        raise click.UsageError(str(error)) from None
    with open_view(source) as view:
        entries = Log(view, chosen, follow=follow)
        is_first = True
        while True:
            if as_json:
                lines: Iterable[str] = (json_line(entry.event()) for entry in entries)
            else:
                lines = _table(entries, view.streams, with_heading=is_first)
            if not show(lines):
                return
            if not follow:
                break
            tell_problems(view)
            entries.wait()
            is_first = False
        if not entries.count:
            _explain_silence(view)


def _explain_silence(view: JournalView) -> None:
    """The usual cause is a time on the wrong day, or in the wrong zone."""
    ends = (s.entry_at(position) for s in view.streams for position in (s.first + 1, s.end))
    if times := [entry.time for entry in ends if entry]:
        span = f"{clock(min(times))} to {clock(max(times))} {time.strftime('%Z')}"
        view.notice(f"no event fits. The journal's events run from {span}.")


def time_heading() -> str:
    return f"TIME ({time.strftime('%Z')})"


def _table(
    entries: Iterable[Entry], streams: Sequence[Stream], *, with_heading: bool
) -> Iterator[str]:
    """Widths come from what the streams could hold, so that no row waits for a later one."""
    names = {stream: brief(stream.name) for stream in streams}
    width = max(map(cell_len, ["STREAM", *names.values()]))
    padded = {stream: name + " " * (width - cell_len(name)) for stream, name in names.items()}
    if with_heading:
        yield row([time_heading(), "STREAM", "POSITION", "EVENT"], [len(local(0)), width, 0])
    for entry in entries:
        place = f"{padded[entry.stream]}  {entry.position:>8}"
        yield f"{local(entry.time)}  {place}  {entry.sentence()}"
