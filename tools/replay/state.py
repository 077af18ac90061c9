"""`perdure replay state`."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import click

from eventstore.errors import DamageError, JournalError
from eventstore.location import Location
from eventstore.replica import Replica
from runtime.sessions.state import WorkerState

from . import text
from .plain import Blob, plain
from .reading import Reading, Stream, open_reading, reading_options, show
from .variables import outline


@click.command()
@reading_options(json_help="One object per line, for each stream.")
@click.option("--at", type=int, metavar="POSITION", help="Just after this event, not at the end.")
def state(journal: Location, names: Sequence[str], as_json: bool, at: int | None) -> None:
    """Show the state of each stream, as its server had it."""
    with open_reading(journal, names) as reading:
        if at is not None and len(reading.streams) > 1:
            choices = ", ".join(repr(stream.name) for stream in reading.streams)
            raise click.UsageError(
                f"each stream has its own positions, so --at needs one --stream of {choices}."
            )
        for number, stream in enumerate(reading.streams):
            with reading.deferring():
                report = _report(stream, _load(stream, at, reading))
                show([json.dumps(report)] if as_json else _tables(report, first=number == 0))


def _load(stream: Stream, at: int | None, reading: Reading) -> Replica[Any]:
    """The state that was asked for or, where damage is in the way, the last one before it."""
    if at is not None:
        _check_position(stream, at)
    try:
        return stream.reader.load(stream.machine, at)
    except DamageError as damage:
        try:
            replica = stream.reader.load(stream.machine, damage.position - 1)
        except JournalError:
            raise damage from None
        reading.problems.append(damage)
        return replica


def _check_position(stream: Stream, at: int) -> None:
    first, last = stream.reader.start().position, stream.reader.last_position()
    if not first <= at <= last:
        pruned = " What came before was pruned." if 0 <= at < first else ""
        raise JournalError(
            f"stream {stream.name!r} has no position {at}. "
            f"Choose one from {first} to {last}.{pruned}"
        )


def _report(stream: Stream, replica: Replica[Any]) -> dict[str, Any]:
    return {
        "stream": stream.name,
        "role": stream.machine.role,
        "position": replica.head.position,
        "state": _plain_state(stream, replica.state),
    }


def _plain_state(stream: Stream, state: Any) -> dict[str, Any]:
    if isinstance(state, WorkerState):
        return outline(state)
    whole = stream.machine.snapshot_part()
    for part in stream.machine.capture(state):
        whole.MergeFrom(part)
    return plain(whole)


def _tables(report: dict[str, Any], *, first: bool) -> Iterator[str]:
    """Single values first, and then a table for each list of messages."""
    lists = {name: value for name, value in report["state"].items() if _is_table(value)}
    singles = {name: value for name, value in report["state"].items() if name not in lists}
    yield from [] if first else [""]
    yield f"{text.brief(report['stream'])} ({report['role']}) at position {report['position']}"
    yield from text.block(singles, indent="  ")
    for name, rows in lists.items():
        yield ""
        yield f"  {name} ({len(rows):,})"
        yield from text.table(rows, indent="    ")


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(item, dict) and not isinstance(item, Blob) for item in value
    )
