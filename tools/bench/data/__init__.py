"""`perdure bench data`: the loader, beside stock tf.data service and PyTorch's DataLoader."""

from importlib.util import find_spec

import click

from runtime.errors import ConfigError

from ..results import json_option, report


@click.command("data")
@click.option(
    "--scale",
    type=click.FloatRange(0.01, 10),
    default=1.0,
    show_default=True,
    help="Multiplies how long each measurement runs.",
)
@json_option
def command(scale: float, as_json: bool) -> None:
    """Measure the data service, with one worker and one consumer."""
    if not all(map(find_spec, ("tensorflow", "torch"))):
        raise ConfigError(
            "this benchmark needs its peers. Install Perdure with its `peers` extra, "
            "or run: pip install tensorflow-cpu torch"
        )
    from .measurements import measure_all

    report(measure_all(scale), as_json=as_json)
