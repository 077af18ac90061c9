"""`perdure bench data`: the loader, beside stock tf.data service and PyTorch's DataLoader."""

import click

from ..results import json_option, report, scale_option
from ..stock_data import require_peers


@click.command("data")
@scale_option
@json_option
def command(scale: float, as_json: bool) -> None:
    """Measure the data service, with one worker and one consumer."""
    require_peers("tensorflow", "torch")
    from .measurements import measure_all

    report(measure_all(scale), as_json=as_json)
