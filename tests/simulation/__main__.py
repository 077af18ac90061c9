"""`python -m tests.simulation`: long rounds, and reproducing a seed."""

import itertools
import time
import traceback
from collections import Counter

import click

from tests.simulation.databases import scratch_database
from tests.simulation.workloads import WORKLOADS
from tests.simulation.world import simulate


@click.command()
@click.option("--database", type=click.Choice(["sqlite", "postgres"]), default="sqlite")
@click.option("--seed", type=int, default=0, help="The first seed.")
@click.option("--seeds", type=click.IntRange(1), default=1, help="How many to run.")
@click.option("--seconds", type=click.FloatRange(0), help="Run for this long instead.")
@click.option("--workload", type=click.Choice(list(WORKLOADS)), help="Else each in turn.")
@click.option("--trace", is_flag=True, help="Print every reply, commit and mishap.")
def main(database, seed, seeds, seconds, workload, trace):
    """Simulate a cluster under faults, on a scratch database."""
    totals, failed, started = Counter(), [], time.monotonic()
    with scratch_database(database) as journal:
        for number in itertools.count(seed):
            try:
                run = simulate(journal, number, workload=workload, echo=print if trace else None)
                totals.update(run.counts)
            except Exception:
                traceback.print_exc()
                failed.append(number)
            elapsed = time.monotonic() - started
            if number + 1 == seed + seeds if seconds is None else elapsed >= seconds:
                break
    for name, count in sorted(totals.items()):
        click.echo(f"{count:>12,} {name}")
    click.echo(f"seeds {seed} to {number} on {database}, in {elapsed:.0f} s: {len(failed)} failed")
    if failed:
        options = f"--database {database}" + (f" --workload {workload}" if workload else "")
        raise click.ClickException(
            f"seeds {failed} failed. See one with: {options} --seed {failed[0]} --trace"
        )


main()
