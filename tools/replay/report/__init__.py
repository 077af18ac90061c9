"""`perdure replay report`: one page that holds its own data, style and script."""

import base64
import hashlib
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import click

from runtime.replay.queries.overview import overview
from runtime.replay.text.words import escaped

from ..files import OUTPUT, replacing
from ..options import POINT, POINT_HELP, Source, grace_option, journal_options, open_view
from ..output import json_line, show
from .content import content

# They run as one script, in this order.
_SCRIPTS = (
    "elements",
    "address",
    "search",
    "events",
    "timeline",
    "states",
    "findings",
    "goodput",
    "page",
)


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
            data = content(view, found)
            size = file.write(_page(data).encode())
        written = {"file": str(output), "bytes": size, "events": data["total"]}
        written |= {"listed": len(found.lines), "verdict": data["verdict"]}
        said = f"Wrote {escaped(str(output))} ({size / 1000:,.0f} kB). {data['verdict']}."
        show([json_line(written) if as_json else said])


def _page(data: dict[str, Any]) -> str:
    """The data is inert JSON, and the script only ever makes text nodes of it."""
    files = resources.files(__package__)
    names = "page.html", "page.css", *(f"{name}.js" for name in _SCRIPTS)
    page, style, *scripts = (files.joinpath(name).read_text("utf-8") for name in names)
    script = "\n".join(['"use strict";', *scripts])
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
