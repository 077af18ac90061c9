"""`perdure crashtest`: real workloads under real faults, with every answer checked."""

import logging
import os
import secrets
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import NamedTuple, NoReturn

import click

from eventstore.databases.location import Location
from runtime.replay.text.words import counted
from runtime.wire.token import TOKEN_VARIABLE, new_token

from ..demo.checks import Check, show_checks, suggest_commands
from ..options import JOURNAL
from ..trainers.running import require_torch
from .evidence import examine
from .round import Round
from .schedule import KINDS, draw
from .storage import Storage, own_databases, storage_for
from .trainers import KINDS as TRAINER_KINDS
from .trainers import TrainerRound

_KIND_NAMES = [kind.name for kind in KINDS] + [kind.name for kind in TRAINER_KINDS]
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@click.command("crashtest")
@click.option(
    "--journal",
    type=JOURNAL,
    help="Test this storage alone. It gains five streams under crashtest/, and no other stream "
    "is touched. A Postgres server that is named here is never restarted.",
)
@click.option(
    "--only",
    type=click.Choice(["sqlite", "postgres"]),
    help="Without --journal, test just one of the two.",
)
@click.option(
    "--seed", type=click.IntRange(0, 2**63 - 1), help="Draws the faults. Else a random one."
)
@click.option(
    "--faults",
    "count",
    type=click.IntRange(1, 100_000),
    default=100,
    show_default=True,
    help="How many, on each database.",
)
@click.option(
    "--trainers",
    is_flag=True,
    help="Strike a PyTorch job instead, and compare its weights with those of plain DDP.",
)
def command(
    journal: Location | None, only: str | None, seed: int | None, count: int, trainers: bool
) -> None:
    """Kill, freeze and cut off a working cluster, and check that nothing is lost or doubled.

    Without --journal it tests a new SQLite file, and then a Postgres that it starts and restarts.
    """
    if journal is not None and only is not None:
        raise click.UsageError("--only is for a run without --journal. Give one of the two.")
    seed = secrets.randbelow(10**6) if seed is None else seed
    if trainers:
        require_torch()
    _prepare_process()
    for place in own_databases(only) if journal is None else [journal]:
        with storage_for(place) as storage:
            passed = _test(storage, seed, count, trainers)
        if not passed:
            raise click.ClickException(f"a check failed, with seed {seed}.")


class _Outcome(NamedTuple):
    struck: list[str]  # The kind of each fault.
    checks: list[Check]
    streams: list[str]


def _strike_servers(storage: Storage, seed: int, count: int) -> _Outcome:
    this = Round(storage, seed, draw(seed, count, storage))
    this.run(_show_progress)
    checks = [Check(True, text) for text in this.passed]
    if this.referee.finding is not None:
        checks.append(Check(False, this.referee.finding))
    return _Outcome(this.struck, checks, list(this.streams.values()))


def _strike_trainers(storage: Storage, seed: int, count: int) -> _Outcome:
    this = TrainerRound(storage, seed, count)
    return _Outcome(this.struck, list(this.run(_show_progress)), [this.stream])


def _show_progress(survived: int) -> None:
    click.echo(f"  {survived:,} so far")


def _test(storage: Storage, seed: int, count: int, trainers: bool) -> bool:
    click.echo(f"{counted(count, 'fault')} on {storage.description}, with seed {seed}")
    click.echo(f"Logs go to {storage.folder}")
    started, strike = time.monotonic(), _strike_trainers if trainers else _strike_servers
    with _logging_to(storage.folder / "crashtest.log"):
        struck, checks, streams = strike(storage, seed, count)
    click.echo(f"\n{counted(len(struck), 'fault')} in {time.monotonic() - started:,.0f} s:")
    for name in filter(struck.__contains__, _KIND_NAMES):
        click.echo(f"{struck.count(name):7,}  {name}")
    click.echo()
    show_checks(checks)  # At once, in case the journal can no longer be read.
    show_checks(evidence := list(examine(storage.location, streams, storage.folder)))
    kept = storage.keep()
    # A journal of the user's may hold other streams.
    ours = [] if storage.own else [f"--stream={stream}" for stream in streams]
    place = ["--only", storage.own] if storage.own else ["--journal", str(kept)]
    click.echo("\nTo look at the journal, and to draw the same faults again:")
    suggest_commands(
        kept,
        ["replay", "audit", str(kept), *ours],
        ["replay", "log", str(kept), *ours],
        [
            "crashtest",
            *["--trainers"] * trainers,
            *place,
            "--seed",
            str(seed),
            "--faults",
            str(count),
        ],
    )
    if passed := all(check.passed for check in checks + evidence):
        click.echo(f"\n{counted(count, 'fault')}, with nothing lost or doubled.\n")
    return passed


def _prepare_process() -> None:
    # The user's settings are for a real cluster, which this one must have nothing to do with.
    for name in [name for name in os.environ if name.startswith("PERDURE_")]:
        del os.environ[name]
    os.environ[TOKEN_VARIABLE] = new_token()
    logging.getLogger().addHandler(logging.NullHandler())  # Clients rightly complain of faults.
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            signal.signal(number, _unwind)


def _unwind(number: int, frame: FrameType | None) -> NoReturn:
    for each in _STOP_SIGNALS:  # A second signal must not cut the clean-up short.
        signal.signal(each, lambda *_: None)
    raise SystemExit(128 + number)


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    handler = logging.FileHandler(path)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.getLogger(__name__).setLevel(logging.INFO)
    logging.getLogger().addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(handler)
        handler.close()
