"""`perdure replay audit`."""

from collections import Counter
from collections.abc import Iterator, Sequence

import click

from runtime.replay.queries.audit import Audit
from runtime.replay.results import Finding
from runtime.replay.text.times import clock
from runtime.replay.text.words import brief, counted, escaped

from .options import Source, grace_option, journal_options, open_view
from .output import json_line, show


@click.command()
@journal_options(json_help="One object per line, for each finding.")
@grace_option
def audit(source: Source, as_json: bool, grace: float) -> None:
    """Check the streams against each other. Exits with 1 on a fault."""
    with open_view(source) as view:
        findings = Audit(view, grace).run()
        show(map(json_line, findings) if as_json else _lines(findings))
    if any(finding.level == "fault" for finding in findings):
        raise click.exceptions.Exit(1)


def verdict(findings: Sequence[Finding]) -> str:
    counts = Counter(finding.level for finding in findings)
    faults = counted(counts["fault"], "fault") if counts["fault"] else "No faults"
    return f"{faults}, {counts['in flight']:,} in flight, {counted(counts['note'], 'note')}"


def _lines(findings: Sequence[Finding]) -> Iterator[str]:
    for finding in findings:
        level = "FAULT" if finding.level == "fault" else finding.level
        place = finding.stream and f" at {escaped(finding.stream)}@{finding.position}"
        if finding.cause and not place.endswith(f" {finding.cause}"):
            place += f", caused at {finding.cause}"
        when = f", {clock(finding.time)}" if finding.time else ""
        more = finding.subject and f" (story {brief(finding.subject)})"
        yield f"{level:9}  {finding.rule}{place}{when}{more}"
        yield f"{'':9}  {finding.message}"
    yield from [""] if findings else []
    yield f"{verdict(findings)}."
