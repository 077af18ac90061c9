"""What every benchmark shares: taking turns with a peer, and reporting against a target."""

import json
import os
import platform
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field

import click


@dataclass(frozen=True)
class Result:
    """A figure and its target, which bounds the ratio if there is a peer and else the figure."""

    name: str
    setting: str = field(default="", kw_only=True)  # What varies under one name, as a database.
    unit: str
    ours: float
    peer: float | None = None
    peer_name: str = ""
    at_least: float | None = None
    at_most: float | None = None
    note: str = ""

    @property
    def ratio(self) -> float | None:
        return None if self.peer is None else self.ours / self.peer

    @property
    def met(self) -> bool | None:
        """None if there is no target."""
        judged = self.ours if self.ratio is None else self.ratio
        if self.at_least is not None:
            return judged >= self.at_least
        return None if self.at_most is None else judged <= self.at_most

    @property
    def target(self) -> str:
        unit = f" {self.unit}" if self.peer is None else "x"
        if self.at_least is not None:
            return f"≥ {self.at_least:g}{unit}"
        return "" if self.at_most is None else f"≤ {self.at_most:g}{unit}"


def interleaved_medians(rounds: int, *contenders: Callable[[], float]) -> list[float]:
    """Let the contenders take turns, so that a busy spell on the machine slows them all."""
    figures = [[measure() for measure in contenders] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*figures, strict=True)]


def rate(items: Iterable[object], seconds: float) -> float:
    """Items a second, after a warm-up in which whatever was fetched ahead is used up."""
    iterator = iter(items)
    for duration in (0, seconds / 2, seconds):
        count, started = 0, time.perf_counter()
        for _ in iterator:
            count += 1
            if (elapsed := time.perf_counter() - started) > duration:
                break
    return count / elapsed


def call_rate(call: Callable[[], object], seconds: float) -> float:
    """Calls a second."""
    began, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < seconds or not count:
        call()
        count += 1
    return count / elapsed


def seconds_to_start(server: AbstractContextManager[object]) -> float:
    began = time.perf_counter()
    with server:
        return time.perf_counter() - began


def progress(message: str) -> None:
    click.echo(f"{message}…", err=True)


def report(results: Iterable[Result], *, as_json: bool) -> None:
    results = list(results)
    machine = f"{os.cpu_count()} cores, {platform.platform()}, Python {platform.python_version()}"
    if as_json:
        rows = [asdict(result) | {"ratio": result.ratio, "met": result.met} for result in results]
        click.echo(json.dumps({"machine": machine, "results": rows}, indent=2))
        return
    _print_table(results)
    for result in results:
        if result.note:
            click.echo(f"{_title(result)}: {result.note}")
    click.echo(machine)


def _print_table(results: Sequence[Result]) -> None:
    # Imported here because the processes that are timed load this package too.
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    figures = [Column(name, justify="right") for name in ("Perdure", "Peer", "Ratio", "Target")]
    table = Table("", *figures, "", "Peer is", box=box.SIMPLE_HEAD)
    verdicts = {True: "[green]met", False: "[red]missed", None: ""}
    for result in results:
        table.add_row(
            _title(result),
            _figure(result.ours, result.unit),
            _figure(result.peer, result.unit),
            "" if result.ratio is None else f"{result.ratio:.2f}x",
            result.target,
            verdicts[result.met],
            result.peer_name,
        )
    console = Console()
    # In a pipe there is no width to fit, and a row is easier to search on one line.
    (console if console.is_terminal else Console(width=200)).print(table)


def _title(result: Result) -> str:
    return f"{result.setting}: {result.name}" if result.setting else result.name


def _figure(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"
