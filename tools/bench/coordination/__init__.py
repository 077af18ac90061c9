"""`perdure bench coordination`: keys beside JAX's own service, and barriers as they grow."""

import os
import tempfile
from importlib.util import find_spec
from pathlib import Path

import click

from runtime.errors import ConfigError

from ...options import SECONDS
from ..results import json_option, report


@click.command("coordination")
@click.option(
    "--tasks",
    type=click.IntRange(20, 5000),
    default=1000,
    show_default=True,
    help="The size of the large barrier. The small one is a tenth of it.",
)
@click.option(
    "--seconds",
    type=SECONDS,
    default=10.0,
    show_default=True,
    help="How long each side sets and gets keys. The barriers run for 12 times as long.",
)
@json_option
def command(tasks: int, seconds: float, as_json: bool) -> None:
    """Measure keys with the stock JAX client, and barriers with our agents."""
    if find_spec("jaxlib") is None:
        raise ConfigError("this benchmark needs its peer. Run: pip install jax")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")  # JAX narrates each connection.
    from . import barriers, keys

    with tempfile.TemporaryDirectory(prefix="perdure-bench-") as folder:
        results = keys.measure(Path(folder), seconds)
        results += barriers.measure(Path(folder), tasks, 12 * seconds)
    report(results, as_json=as_json)
