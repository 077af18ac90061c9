"""`perdure replay log`."""

import heapq
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import click
from rich.cells import cell_len

from eventstore.location import Location
from eventstore.records import Record
from eventstore.replica import decode
from eventstore.replies import BOOKKEEPING

from . import text
from .plain import plain, timestamp
from .reading import Reading, Stream, open_reading, reading_options, show, tell

_HEADINGS = ["TIME", "STREAM", "POSITION", "KIND", "DETAILS"]


class Entry(NamedTuple):
    stream: str
    record: Record
    event: dict[str, Any]


@click.command()
@reading_options(json_help="One object per line, for each event.")
def log(journal: Location, names: Sequence[str], as_json: bool) -> None:
    """Show the events of all streams, merged by time."""
    with open_reading(journal, names) as reading:
        # A merge only ever takes the next of a stream, so a clock set back reorders nothing.
        entries = heapq.merge(
            *(_entries(stream, reading) for stream in reading.streams),
            key=lambda entry: entry.record.time,
        )
        show(map(_json_line, entries) if as_json else _table(entries, reading.streams))


def _entries(stream: Stream, reading: Reading) -> Iterator[Entry]:
    with reading.deferring():
        start = stream.reader.start()
        if start.position > 0:
            tell(
                f"stream {stream.name!r} was pruned, and its log starts at position "
                f"{start.position + 1}. A larger --retain keeps more history."
            )
        for record in stream.reader.records(start):
            yield Entry(stream.name, record, plain(decode(stream.machine, record)))


def _json_line(entry: Entry) -> str:
    record = entry.record
    return json.dumps(
        {
            "stream": entry.stream,
            "position": record.position,
            "time": timestamp(record.time),
            "kind": record.kind,
            "epoch": record.epoch,
            "subjects": record.subject_list(),
            "cause": record.cause,
            "event": entry.event,
        }
    )


def _table(entries: Iterable[Entry], streams: Sequence[Stream]) -> Iterator[str]:
    """Widths come from what the streams could hold, so that no row waits for a later one."""
    names = {stream.name: text.brief(stream.name) for stream in streams}
    kinds = [*BOOKKEEPING.kinds, *(kind for stream in streams for kind in stream.machine.kinds)]
    widths = [
        len(timestamp(0)),
        max(map(cell_len, ["STREAM", *names.values()])),
        len("POSITION"),
        max(map(len, kinds)),
    ]
    yield text.row(_HEADINGS, widths)
    for name, record, event in entries:
        position = f"{record.position:>{widths[2]}}"
        cells = [timestamp(record.time), names[name], position, record.kind, text.fields(event)]
        yield text.row(cells, widths)
