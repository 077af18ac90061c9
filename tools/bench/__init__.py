"""`perdure bench`: Perdure's speed on this machine, beside the nearest peer's.

Each command imports its measurements as it runs, since they load peers that may be absent.
"""

import os
from collections.abc import Callable, Iterable
from importlib.util import find_spec

import click

from eventstore.databases.location import Location
from runtime.errors import ConfigError

from ..options import JOURNAL, SECONDS, SIZE
from .results import Result, report

_WORKER_PARTS = ("sessions", "rows", "strategy", "tiny", "dense", "sparse", "start", "soak")
_DATA_PEERS = {
    "host": ("datasets", "torchdata"),
    "corpora": ("datasets", "grain", "s3fs", "tokenizers", "torchdata", "webdataset"),
    "service": ("tensorflow",),
}
_COORDINATION_PARTS = ("keys", "barriers", "agents", "rendezvous")
_RECOVERY_PARTS = ("small", "large", "calm", "storm")

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
storage_option = click.option(
    "--journal",
    type=JOURNAL,
    help="Measure this storage alone: in a temporary folder beside a SQLite path, or in temporary "
    "schemas of a Postgres database. A journal that is already there is never opened.",
)
scale_option = click.option(
    "--scale",
    type=click.FloatRange(0.01, 10),
    default=1.0,
    help="Multiplies how long each measurement runs.",
)


@click.group("bench", context_settings={"show_default": True})
def command() -> None:
    """Measure Perdure on this machine, beside the nearest peer."""


@command.command("journal")
@storage_option
@click.option(
    "--events",
    type=click.IntRange(1000, 3_000_000),  # Any more, and the host would prune.
    default=1_000_000,
    help="The history to replay. Fewer events also shorten the other measurements.",
)
@json_option
def _journal(journal: Location | None, events: int, as_json: bool) -> None:
    """Measure appends, replay and restart on SQLite and Postgres."""
    _require("eventsourcing", "psycopg", "psycopg_pool", extras="`bench` and `postgres` extras")
    from .journal.measurements import measure_all
    from .storage import on_each_storage

    report(on_each_storage(journal, measure_all, events), as_json=as_json)


@command.command("data")
@click.option(
    "--only", type=click.Choice(list(_DATA_PEERS)), multiple=True, help="Measure just these parts."
)
@click.option("--ray", is_flag=True, help="Measure a pool on Ray instead, beside Ray Data.")
@scale_option
@json_option
def _data(only: tuple[str, ...], ray: bool, scale: float, as_json: bool) -> None:
    """Measure the loader: on one host, on corpora, and through the data service."""
    parts = [part for part in _DATA_PEERS if part in only or not (only or ray)]
    _require(*dict.fromkeys(peer for part in parts for peer in ("torch", *_DATA_PEERS[part])))
    if ray:
        _require("ray", "pandas")
        parts.append("on_ray")
    from .data.parts import measure_apart

    report([row for part in parts for row in measure_apart(part, scale)], as_json=as_json)


@command.command("dispatcher")
@scale_option
@json_option
def _dispatcher(scale: float, as_json: bool) -> None:
    """Measure the dispatcher under stock tf.data workers and clients."""
    _require("tensorflow")
    from .dispatcher import measure_all

    report(measure_all(scale), as_json=as_json)


@command.command("worker")
@click.option(
    "--only", type=click.Choice(_WORKER_PARTS), multiple=True, help="Measure just these parts."
)
@click.option(
    "--steps",
    type=click.IntRange(100),
    default=100_000,
    help="The length of the soak. Fewer steps also shorten the other measurements.",
)
@click.option("--table", type=SIZE, default="1GB", help="The large table's size.")
@json_option
def _worker(only: tuple[str, ...], steps: int, table: int, as_json: bool) -> None:
    """Measure a parameter server, with its journal in the temporary folder."""
    if not 10**6 <= table <= 2 * 10**9:
        raise click.BadParameter("choose a size from 1MB to 2GB.", param_hint="--table")
    _require("tensorflow")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    from .worker.measurements import measure_all

    parts = [part for part in _WORKER_PARTS if part in only or not only]
    report(measure_all(parts, steps, table), as_json=as_json)


@command.command("coordination")
@click.option(
    "--only",
    type=click.Choice(_COORDINATION_PARTS),
    multiple=True,
    help="Measure just these parts.",
)
@click.option(
    "--tasks",
    type=click.IntRange(20, 5000),
    default=1000,
    help="The size of the large barrier and rendezvous. The small ones are a tenth of it.",
)
@click.option(
    "--seconds",
    type=SECONDS,
    default=10.0,
    help="How long each side sets and gets keys. The barriers run for 12 times as long.",
)
@json_option
def _coordination(only: tuple[str, ...], tasks: int, seconds: float, as_json: bool) -> None:
    """Measure keys, barriers and torchrun's rendezvous, beside JAX's and PyTorch's own."""
    _require("jaxlib", "torch")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")  # JAX narrates each connection.
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
    from .coordination import agents, barriers, keys, rendezvous

    parts: dict[str, Callable[[], Iterable[Result]]] = {
        "keys": lambda: keys.measure(seconds),
        "barriers": lambda: barriers.measure(tasks, 12 * seconds),
        "agents": lambda: agents.measure(seconds),
        "rendezvous": lambda: rendezvous.measure(tasks),
    }
    report([row for part in only or parts for row in parts[part]()], as_json=as_json)


@command.command("recovery")
@click.option(
    "--only", type=click.Choice(_RECOVERY_PARTS), multiple=True, help="Measure just these parts."
)
@click.option("--kills", type=click.IntRange(1, 999), default=9, help="For each median.")
@click.option(
    "--seconds",
    type=SECONDS,
    default=300.0,
    help="How long ranks are killed in the storm. Fewer also shorten the calm runs.",
)
@json_option
def _recovery(only: tuple[str, ...], kills: int, seconds: float, as_json: bool) -> None:
    """Measure a Job that loses ranks, beside torchrun's restarts and plain DDP."""
    _require("torch")
    from .recovery import measure_all

    report(measure_all(only or _RECOVERY_PARTS, kills, seconds), as_json=as_json)


@command.command("replay")
@click.option(
    "--events",
    type=click.IntRange(2000, 3_000_000),
    default=1_000_000,
    help="The long journal's events. The short one has a tenth as many.",
)
@click.option("--rounds", type=click.IntRange(1, 99), default=3, help="Runs of each.")
@json_option
def _replay(events: int, rounds: int, as_json: bool) -> None:
    """Measure the replay commands on a long journal, and batch_of at a late step."""
    from .replay.measurements import measure_all

    report(measure_all(events, rounds), as_json=as_json)


@command.command("failover")
@storage_option
@scale_option
@json_option
def _failover(journal: Location | None, scale: float, as_json: bool) -> None:
    """Measure takeovers beside cold restarts, and a dispatcher with 1,000 workers."""
    from .failover.crowd import measure_crowds
    from .failover.takeovers import measure_takeovers
    from .storage import on_each_storage

    takeovers = on_each_storage(journal, measure_takeovers, scale)
    report([*takeovers, *measure_crowds(scale)], as_json=as_json)


def _require(*modules: str, extras: str = "`peers` extra") -> None:
    if missing := " and ".join(module for module in modules if not find_spec(module)):
        raise ConfigError(f"this benchmark needs {missing}. Install Perdure with its {extras}.")
