"""`perdure replay state` and `diff`."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np

from runtime.replay.queries import states
from runtime.replay.queries.states import State, is_table, value_at
from runtime.replay.results import Change
from runtime.replay.storage.view import JournalView
from runtime.replay.text.plain import TensorSummary
from runtime.replay.text.words import brief, escaped

from . import tables
from .files import OUTPUT, replacing
from .options import POINT, POINT_HELP, Source, journal_options, open_view
from .output import json_line, show, tell


@click.command()
@journal_options(json_help="One object per line, for each stream.")
@click.option("--at", type=POINT, help=f"Not at the end, but at {POINT_HELP}.")
@click.option("--variable", metavar="NAME", help="Only this variable's value.")
@click.option("--save", "-o", type=OUTPUT, metavar="FILE.npy", help="Write that value to a file.")
def state(
    source: Source, as_json: bool, at: str | None, variable: str | None, save: Path | None
) -> None:
    """Show the state of each stream, as its server had it."""
    if save is not None and variable is None:
        raise click.UsageError("--save writes one variable, so it needs --variable NAME.")
    with open_view(source) as view:
        if variable is not None:
            _variable(view, variable, at, save, as_json)
            return
        for number, found in enumerate(states.states(view, at)):
            show([json_line(found._asdict())] if as_json else _tables(found, first=number == 0))


@click.command()
@journal_options(json_help="One object per line, for each difference.")
@click.argument("before", type=POINT, metavar="POINT")
@click.argument("after", type=POINT, metavar="[POINT]", required=False)
def diff(source: Source, as_json: bool, before: str, after: str | None) -> None:
    """Show how state changed between two points, or from one to the end.

    A point is a position, STREAM@POSITION, `start`, or a time such as 10m or 14:05.
    """
    with open_view(source) as view:
        changes = list(states.diff(view, before, after))
        show(map(json_line, changes) if as_json else _differences(changes))
        if not (changes or view.problems):
            tell("the state is the same at both points.")


def _variable(
    view: JournalView, name: str, at: str | None, save: Path | None, as_json: bool
) -> None:
    stream, position, value = value_at(view, name, at)
    if save is not None:
        with replacing(save, view) as file:
            # As bytes of one width, since an array of objects could only be saved as a pickle.
            np.save(
                file, value.astype(bytes) if value.dtype == object else value, allow_pickle=False
            )
    summary = TensorSummary.of(value)
    found = {"stream": stream.name, "position": position, "variable": name, "value": summary}
    if as_json:
        show([json_line(found | {"saved": save and str(save)})])
    else:
        rest = [f"Saved as {escaped(str(save))}."] if save else str(value).splitlines()
        show([f"{brief(name)} at {escaped(stream.name)}@{position}: {summary}", *rest])


def _tables(found: State, *, first: bool) -> Iterator[str]:
    """Single values first, and then a table for each list of messages."""
    lists = {name: value for name, value in found.state.items() if is_table(value)}
    singles = {name: value for name, value in found.state.items() if name not in lists}
    yield from [] if first else [""]
    yield f"{brief(found.stream)} ({found.role}) at position {found.position}"
    yield from tables.block(singles, indent="  ")
    for name, rows in lists.items():
        if rows:
            yield ""
            yield f"  {name} ({len(rows):,})"
            yield from tables.table(rows, indent="    ")


def _differences(changes: Iterable[Change]) -> Iterator[str]:
    def line(path: str, before: Any, after: Any) -> str:
        if before is None or after is None:
            return (
                f"  + {path}: {brief(after)}" if before is None else f"  - {path}: {brief(before)}"
            )
        return f"  ~ {path}: {brief(before)} -> {brief(after)}"

    for stream, group in itertools.groupby(changes, lambda change: change.stream):
        yield brief(stream)
        yield from (line(change.path, change.before, change.after) for change in group)
