"""`python -m tests.fuzz`: long rounds, and reproducing a case."""

import itertools
import time
import traceback
from collections import Counter

import click

from tests.fuzz.fuzzers import FUZZERS
from tests.fuzz.harness import run_case


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(FUZZERS)))
@click.option("--case", "first", type=int, default=0, help="The first case.")
@click.option("--cases", type=click.IntRange(1), default=1000, help="How many for each fuzzer.")
@click.option("--seconds", type=click.FloatRange(0), help="Run each for this long instead.")
def main(names, first, cases, seconds):
    """Run the named fuzzers, or all. Failures at one line of code are shown once."""
    places = set()
    for name in names or FUZZERS:
        counts, started = Counter(), time.monotonic()
        for number in itertools.count(first):
            try:
                counts += run_case(name, FUZZERS[name], number)
            except Exception as error:
                counts["failed"] += 1
                frame = traceback.extract_tb(error.__traceback__)[-1]
                if (place := (type(error), frame.filename, frame.lineno)) not in places:
                    places.add(place)
                    traceback.print_exc()
            elapsed = time.monotonic() - started
            if number + 1 == first + cases if seconds is None else elapsed >= seconds:
                break
        click.echo(
            f"{name}: cases {first} to {number} in {elapsed:.0f} s, {counts['failed']} failed; "
            f"{counts['accepted']:,} inputs accepted and {counts['refused']:,} refused"
        )
    raise SystemExit(bool(places))


main()
