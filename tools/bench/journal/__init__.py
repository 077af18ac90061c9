"""`perdure bench journal`: appends, replay and restart, beside the `eventsourcing` library."""

from importlib.util import find_spec

import click

from eventstore.databases.location import Location
from runtime.errors import ConfigError

from ..results import json_option, report, storage_option


@click.command("journal")
@storage_option
@click.option(
    "--events",
    type=click.IntRange(1000, 3_000_000),  # Any more, and the default --retain would prune.
    default=1_000_000,
    show_default=True,
    help="The history to replay. Fewer events also shorten the other measurements.",
)
@json_option
def command(journal: Location | None, events: int, as_json: bool) -> None:
    """Measure appends, replay and restart on SQLite and Postgres."""
    if not all(map(find_spec, ("eventsourcing", "psycopg", "psycopg_pool"))):
        raise ConfigError(
            "this benchmark needs its peer. Install Perdure with its `bench` and `postgres` "
            "extras, or run: pip install eventsourcing 'psycopg[binary,pool]'"
        )
    from .measurements import measure_all

    report(measure_all(journal, events), as_json=as_json)
