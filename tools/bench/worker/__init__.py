"""`perdure bench worker`: one stock TensorFlow client, against us and against a stock server."""

import os
import tempfile
from importlib.util import find_spec
from pathlib import Path

import click

from runtime.errors import ConfigError

from ...options import SIZE
from ..results import json_option, report

PARTS = ("sessions", "tiny", "dense", "sparse", "start", "soak")


@click.command("worker")
@click.option("--only", type=click.Choice(PARTS), multiple=True, help="Measure just these parts.")
@click.option(
    "--steps",
    type=click.IntRange(100),
    default=100_000,
    show_default=True,
    help="The length of the soak. Fewer steps also shorten the other measurements.",
)
@click.option(
    "--table", type=SIZE, default="1GB", show_default=True, help="The large table's size."
)
@json_option
def command(only: tuple[str, ...], steps: int, table: int, as_json: bool) -> None:
    """Measure a parameter server, with its journal in the temporary folder."""
    if not 10**6 <= table <= 2 * 10**9:
        raise click.BadParameter("choose a size from 1MB to 2GB.", param_hint="--table")
    if find_spec("tensorflow") is None:
        raise ConfigError(
            "this benchmark needs its peer. Install Perdure with its `peers` extra, or run: "
            "pip install tensorflow-cpu"
        )
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    from .measurements import Bench

    with tempfile.TemporaryDirectory(prefix="perdure-bench-") as folder:
        bench = Bench(Path(folder), steps=steps, table_bytes=table)
        results = [each for part in PARTS if part in (only or PARTS) for each in bench.run(part)]
    report(results, as_json=as_json)
