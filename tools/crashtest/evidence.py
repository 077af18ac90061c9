"""What the journal and the servers' logs say, once the servers have stopped."""

from collections.abc import Collection, Iterator
from pathlib import Path

from eventstore.databases.location import Location
from eventstore.journal import list_streams, open_journal
from runtime.replay.queries.audit import Audit
from runtime.replay.roles import ROLES
from runtime.replay.storage.view import JournalView

from ..demo.checks import Check, journal_verifies


def examine(journal: Location, streams: Collection[str], logs: Path) -> Iterator[Check]:
    with open_journal(journal, read_only=True) as database:
        # A server that never started has no stream.
        made = [info.name for info in list_streams(database) if info.name in streams]
        if not made:
            return
        reading = JournalView(database, ROLES, made, notice=lambda _: None)
        faults = [
            f"{finding.rule} at {finding.stream}@{finding.position}: {finding.message}"
            for finding in Audit(reading).run()
            if finding.level == "fault"
        ]
    failed = [Check(False, f"audit: {each}") for each in (*faults, *reading.problems)]
    yield from failed or [Check(True, "audit: no faults")]
    verified = journal_verifies(journal, made)
    yield Check(verified.passed, f"verify: {verified.text}")
    for log in sorted(logs.glob("*.[ab].log")):
        if "Traceback (most recent call last)" in log.read_text(errors="replace"):
            yield Check(False, f"a server logged a traceback in {log}")
