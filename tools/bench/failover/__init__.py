"""`perdure bench failover`: how soon a standby serves, and how many workers a dispatcher holds."""

import click

from eventstore.databases.location import Location

from ..results import json_option, report, scale_option, storage_option


@click.command("failover")
@storage_option
@scale_option
@json_option
def command(journal: Location | None, scale: float, as_json: bool) -> None:
    """Measure takeovers beside cold restarts, and a dispatcher with 1,000 workers."""
    from .crowd import measure_crowds
    from .takeovers import measure_takeovers

    report([*measure_takeovers(journal, scale), *measure_crowds(scale)], as_json=as_json)
