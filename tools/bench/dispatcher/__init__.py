"""`perdure bench dispatcher`: ours beside TensorFlow's, with stock workers and clients on both."""

import click

from ..results import json_option, report, scale_option
from ..stock_data import require_peers


@click.command("dispatcher")
@scale_option
@json_option
def command(scale: float, as_json: bool) -> None:
    """Measure the dispatcher under stock tf.data workers and clients."""
    require_peers("tensorflow")
    from .measurements import measure_all

    report(measure_all(scale), as_json=as_json)
