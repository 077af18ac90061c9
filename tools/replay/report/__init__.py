"""`perdure replay report`: one page that holds its own data, style and script."""

import base64
import hashlib
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import click

from runtime.replay.queries.overview import Bar, Overview, StreamTimeline, overview
from runtime.replay.queries.states import State, is_table
from runtime.replay.storage.view import STOPPED, JournalView
from runtime.replay.text.words import brief, escaped, is_blank

from ..audit import verdict
from ..files import OUTPUT, replacing
from ..options import POINT, POINT_HELP, Source, grace_option, journal_options, open_view
from ..output import json_line, show

MOST_ROWS = 100  # Of each table in a state.


@click.command()
@journal_options(json_help="Describe the file as one object.")
@click.option(
    "--output", "-o", type=OUTPUT, metavar="FILE.html", required=True, help="The page to write."
)
@click.option(
    "--at",
    "points",
    type=POINT,
    multiple=True,
    help=f"Include the state at {POINT_HELP}. May repeat.",
)
@grace_option
def report(
    source: Source, as_json: bool, output: Path, points: Sequence[str], grace: float
) -> None:
    """Write one self-contained page: a timeline, the audit, the events and the state."""
    with open_view(source) as view:
        with replacing(output, view) as file:
            found = overview(view, points, grace)
            data = _data(view, found)
            size = file.write(_page(data).encode())
        written = {"file": str(output), "bytes": size, "events": data["total"]}
        written |= {"listed": len(found.lines), "verdict": data["verdict"]}
        said = f"Wrote {escaped(str(output))} ({size / 1000:,.0f} kB). {data['verdict']}."
        show([json_line(written) if as_json else said])


def _page(data: dict[str, Any]) -> str:
    """The data is inert JSON, and the script only ever makes text nodes of it."""
    files = resources.files(__package__)
    page, style, script = (
        files.joinpath(f"page.{end}").read_text("utf-8") for end in ("html", "css", "js")
    )
    parts = {
        "POLICY": f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}",
        "STYLE": style,
        "SCRIPT": script,
        "DATA": json_line(data).replace("<", "\\u003c"),  # Last, so that nothing in it is replaced.
    }
    for name, text in parts.items():
        page = page.replace(f"@{name}@", text)
    return page


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _data(view: JournalView, found: Overview) -> dict[str, Any]:
    return {
        "journal": escaped(view.database.name),
        "start": found.start,
        "end": found.end,
        "total": sum(lane.kinds.total() for lane in found.lanes),
        "verdict": verdict(found.findings),
        "problems": [escaped(str(problem)) for problem in view.problems],
        "findings": [{**vars(f), "subject": escaped(f.subject)} for f in found.findings],
        "lanes": [_lane(lane) for lane in found.lanes],
        "events": found.lines,
        "states": [
            {"title": escaped(title), "streams": [_state(state) for state in states]}
            for title, states in found.states.items()
        ],
    }


def _lane(lane: StreamTimeline) -> dict[str, Any]:
    def in_order(bars: list[Bar]) -> list[dict[str, Any]]:
        return [bar._asdict() for bar in sorted(bars, key=lambda bar: (bar.start, bar.position))]

    return {
        "name": lane.stream.name,
        "role": lane.stream.machine.role,
        "events": lane.kinds.total(),
        "start": lane.start,
        "end": lane.last.time,
        "is_stopped": lane.last.kind == STOPPED,
        "outages": in_order(lane.outages),
        "bars": in_order(lane.bars),
        "left_out": lane.left_out,
        "activity": lane.activity,
    }


def _state(found: State) -> dict[str, Any]:
    values = {name: value for name, value in found.state.items() if not is_blank(value)}
    return {
        "title": f"{found.stream} at position {found.position:,}",
        "values": [[name, brief(value)] for name, value in values.items() if not is_table(value)],
        "tables": [_table(name, value) for name, value in values.items() if is_table(value)],
    }


def _table(name: str, rows: list[dict[str, Any]]) -> dict[str, Any]:
    shown = rows[-MOST_ROWS:]
    columns = [*dict.fromkeys(key for row in shown for key in row if not is_blank(row[key]))]
    cells = [
        ["" if is_blank(row.get(key)) else brief(row[key]) for key in columns] for row in shown
    ]
    return {"name": name, "count": len(rows), "columns": columns, "rows": cells}
