"""What a round prints."""

import shlex
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from eventstore.databases.location import Location
from runtime.replay.text.words import counted

from ..demo.checks import Check
from .schedule import KINDS
from .storage import Storage

_PROGRESS_EVERY = 50


class Report:
    def __init__(self, storage: Storage, seed: int, count: int) -> None:
        self._storage, self._seed, self._count = storage, seed, count
        self._shown = 0
        click.echo(f"{counted(count, 'fault')} on {storage.description}, with seed {seed}")
        click.echo(f"Logs go to {storage.folder}")

    def progress(self, survived: int) -> None:
        if self._shown + _PROGRESS_EVERY <= survived < self._count:
            self._shown = survived - survived % _PROGRESS_EVERY
            click.echo(f"  {self._shown:,} so far")

    def faults(self, struck: Counter[str], seconds: float) -> None:
        click.echo(f"\n{counted(struck.total(), 'fault')} in {seconds:,.0f} s:")
        for kind in KINDS:
            if struck[kind.name]:
                click.echo(f"{struck[kind.name]:7,}  {kind.name}")
        click.echo()

    def checks(self, checks: Iterable[Check]) -> None:
        for check in checks:
            word, colour = ("ok    ", "green") if check.passed else ("FAILED", "red")
            click.echo(f"{click.style(word, fg=colour, bold=True)} {check.text}")

    def ending(self, kept: Location, streams: Sequence[str], *, passed: bool) -> None:
        program = sys.argv[0] if Path(sys.argv[0]).name == "perdure" else "perdure"
        # A journal of the user's may hold other streams.
        ours = [] if self._storage.own else [f"--stream={stream}" for stream in streams]
        place = ["--only", self._storage.own] if self._storage.own else ["--journal", str(kept)]
        again = [*place, "--seed", str(self._seed), "--faults", str(self._count)]
        click.echo("\nTo look at the journal, and to draw the same faults again:")
        for arguments in (
            ["replay", "audit", str(kept), *ours],
            ["replay", "log", str(kept), *ours],
            ["crashtest", *again],
        ):
            click.echo(f"  {shlex.join([program, *arguments])}")
        if "***" in str(kept):
            click.echo("Put the password in place of the stars.")
        if passed:
            click.echo(f"\n{counted(self._count, 'fault')}, with nothing lost or doubled.\n")
