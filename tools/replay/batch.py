"""`perdure replay batch`."""

from collections import Counter
from collections.abc import Iterator

import click

from runtime.replay.queries.batches import batches
from runtime.replay.results import Batch
from runtime.replay.text.times import clock
from runtime.replay.text.words import brief, counted, escaped, in_quotes, listed

from .options import Source, journal_options, open_view
from .output import json_line, show


@click.command()
@journal_options(json_help="One object per line, for each time that a rank yielded a batch.")
@click.argument("number", metavar="[N]", type=click.IntRange(min=0), required=False)
@click.option(
    "--step", type=click.IntRange(min=0), help="In place of N: a step that the trainer marked."
)
@click.option("--job", metavar="NAME", help="Needed for N if the journal has several.")
@click.option("--rank", type=click.IntRange(min=0), help="Only this rank.")
def batch(
    source: Source,
    as_json: bool,
    number: int | None,
    step: int | None,
    job: str | None,
    rank: int | None,
) -> None:
    """Show the source records of batch N, and the workers that made them.

    Each rank counts its batches from 0, and on through every epoch.
    """
    if (number is None) == (step is None):
        raise click.UsageError("give either a batch's number or --step.")
    with open_view(source) as view:
        found = batches(view, job=job, number=number, step=step, rank=rank)
        show(map(json_line, found) if as_json else _lines(found))


def _lines(found: list[Batch]) -> Iterator[str]:
    attempts: Counter[tuple[str, int, int]] = Counter()
    for each in found:
        attempts[each.job, each.rank, each.replica] = each.attempt
    for count, each in enumerate(found):
        step = "" if each.step is None else f" (step {each.step})"
        replica = f", replica {each.replica}" if each.replica else ""
        total = attempts[each.job, each.rank, each.replica]
        attempt = f", attempt {each.attempt} of {total}" if total > 1 else ""
        yield from [""] if count else []
        seat = f"job {in_quotes(each.job)}, rank {each.rank}{replica}"
        yield f"Batch {each.number}{step} of {seat}{attempt}"
        yield (
            f"{counted(len(each.records), 'record')} of epoch {each.epoch}, made by "
            f"{listed(each.workers)} for host {brief(each.host)}. Reported at "
            f"{clock(each.time)} ({escaped(each.stream)}@{each.position})."
        )
        if not each.exact:
            yield "After map_split these are a superset: the batch may hold only some of them."
        yield from (f"  {escaped(record.where)}" for record in each.records)
