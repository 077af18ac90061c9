"""`perdure demo train`: a model that goes on learning while its ranks are killed."""

import secrets
import signal
import statistics
import tempfile
from collections.abc import Callable

import click

from eventstore.databases.location import Location
from runtime.processes import journal_setting

from ..trainers.recipe import Recipe
from ..trainers.running import OURS, Log, Node, calm_weights, require_torch, send
from .checks import Check, show_checks, suggest_commands

RANKS = 3
VICTIMS = (1, 0, 2)
_SHOWN_EVERY = 20
_STEPS_AT_END = 30


def run_training(journal: Location) -> bool:
    """Says whether all checks passed."""
    require_torch()
    run = f"demo-{secrets.token_hex(3)}"
    with tempfile.TemporaryDirectory(prefix="perdure-demo-") as folder:
        recipe = Recipe(folder, steps=10**9, pause=0.05)
        flags = f"--nproc-per-node={RANKS}", "--spares=1", f"--rdzv-id={run}"
        click.echo(f"Training a tiny language model on {RANKS} ranks, with a spare")
        with Node([*OURS, *flags], recipe, **journal_setting(journal)) as node:
            log = _strike(node, recipe)
        steps = log.ends[0]["steps"]
        click.echo(f"Training it again for {steps} steps, with plain DDP and no kills\n")
        is_same = log.weights == calm_weights(recipe, RANKS, steps)
    processes = len({row["pid"] for row in log.steps})
    checks = [
        Check(is_same, "every rank's weights and buffers are those of plain DDP, bit for bit"),
        Check(processes == RANKS + len(VICTIMS), "only the ranks that were killed were replaced"),
    ]
    show_checks(checks)
    click.echo("\nTo see what happened, from the journal alone:")
    suggest_commands(journal, ["replay", "story", str(journal), f"run:{run}"])
    return all(check.passed for check in checks)


def _strike(node: Node, recipe: Recipe) -> Log:
    (log := Log(recipe)).nodes.append(node)
    shown = 0

    def show_until(condition: Callable[[], bool]) -> None:
        """At least one more line of the loss."""
        nonlocal shown
        while True:
            log.wait_for_step(RANKS, shown + _SHOWN_EVERY)
            losses = [row["loss"] for row in log.steps if row["step"] == shown]
            click.echo(f"  step {shown:4}   loss {statistics.fmean(losses):.3f}")
            shown += _SHOWN_EVERY
            if condition() and shown + _SHOWN_EVERY > log.furthest:
                return

    for rank in VICTIMS:
        show_until(node.has_warm_spare)
        pid, pause = log.latest[rank]["pid"], log.pause_after_killing(rank)
        click.echo(f"  SIGKILL rank {rank} (process {pid}): the next step came {pause:.2f} s later")
    send(node.servers("coordinator"), signal.SIGKILL)
    click.echo("  SIGKILL the coordinator: training does not notice")
    show_until(lambda: True)
    log.end_in(_STEPS_AT_END)
    return log
