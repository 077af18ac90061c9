"""`perdure replay verify`."""

from typing import Any

import click

from eventstore.history.verify import Verdict
from eventstore.history.verify import verify as verify_stream

from .options import Source, journal_options, open_view
from .output import json_line, show
from .tables import table


@click.command()
@journal_options(json_help="One object per line, for each stream.")
def verify(source: Source, as_json: bool) -> None:
    """Check every checksum and position, and each snapshot against replay."""
    with open_view(source) as view:
        verdicts = []
        for stream in view.streams:
            with view.deferring_problems():
                verdicts.append(verify_stream(stream, stream.machine))
                view.problems += verdicts[-1].damage
        if as_json:
            show(json_line(_report(verdict)) for verdict in verdicts)
        else:
            show(table([_row(verdict) for verdict in verdicts]))


def _report(verdict: Verdict) -> dict[str, Any]:
    return {
        "stream": verdict.stream,
        "ok": not verdict.damage,
        "verified_through": verdict.verified_through,
        "pruned_through": verdict.pruned_through,
        "good_snapshots": verdict.snapshots,
        "damage": [{"position": d.position, "problem": d.problem} for d in verdict.damage],
    }


def _row(verdict: Verdict) -> dict[str, Any]:
    return {
        "stream": verdict.stream,
        "result": "DAMAGED" if verdict.damage else "ok",
        "verified_through": verdict.verified_through,
        "pruned_through": verdict.pruned_through or None,
        "good_snapshots": verdict.snapshots,
        "damaged_at": [damage.position for damage in verdict.damage],
    }
