"""`perdure bench replay`: how the replay commands grow, and what they save over a full replay."""

import click

from ..results import json_option, report


@click.command("replay")
@click.option(
    "--events",
    type=click.IntRange(2000, 3_000_000),
    default=1_000_000,
    show_default=True,
    help="The long journal's events. The short one has a tenth as many.",
)
@click.option(
    "--rounds", type=click.IntRange(1, 99), default=3, show_default=True, help="Runs of each."
)
@json_option
def command(events: int, rounds: int, as_json: bool) -> None:
    """Measure log, audit, verify, state and story on a long journal."""
    from .measurements import measure_all

    report(measure_all(events, rounds), as_json=as_json)
