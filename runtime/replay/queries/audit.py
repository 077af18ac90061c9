"""Checking the streams against each other.

Each stream is replayed once, past the rules of its role, and then the rules compare where the
streams ended. A journal can end at any instant, so work that is unfinished there is only *in
flight*. It is a *fault* if it is wrong in itself, or if the journal went on for longer than the
grace without it being settled. The clock of the machine that runs the audit plays no part.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from eventstore.errors import DamageError, JournalError
from eventstore.records import Record
from runtime.replay.results import Finding, Level
from runtime.replay.roles import ROLES
from runtime.replay.roles.rules import MOST_FINDINGS, AuditContext, Rules, StreamEnd
from runtime.replay.storage.view import STARTED, Entry, Stream
from runtime.replay.text.words import counted

LEVELS: Sequence[Level] = ("fault", "in flight", "note")


class Audit(AuditContext):
    def run(self, *extra: Rules) -> list[Finding]:
        """Faults come first. `extra` rules see the streams of every role."""
        common = [_Crashes(self), *extra]
        own = {name: [make(self) for make in role.rules] for name, role in ROLES.items()}
        for stream in self.view.streams:
            self._replay(stream, [*common, *own[stream.machine.role]])
        for rules in (*common, *(each for group in own.values() for each in group)):
            rules.conclude()
        for (level, rule), count in self._counts.items():
            if count > MOST_FINDINGS:
                more = (
                    f"{counted(count - MOST_FINDINGS, 'more finding')} of this rule went unlisted."
                )
                self._findings.append(
                    Finding(level=level, rule=rule, message=more, stream="", position=0, subject="")
                )
        return sorted(self._findings, key=lambda finding: LEVELS.index(finding.level))

    def _replay(self, stream: Stream, rules: Sequence[Rules]) -> None:
        if stream.first:
            message = f"History through position {stream.first} was pruned, and is not audited"
            self.add("note", "pruned", (stream, stream.first), message)
        ending = StreamEnd(None, 0)
        try:
            replica = stream.load(stream.machine, stream.first)
            ending.state = replica.state
            records = stream.records(replica.head, stream.end)
            try:
                replica.replay(_watched(stream, records, rules, ending))
            except (LookupError, ValueError) as error:
                message = f"The event does not fit the state before it ({error!r})"
                self.add("fault", "impossible-event", (stream, replica.head.position + 1), message)
            else:
                self.endings[stream] = ending
        except DamageError as damage:
            self.view.add_problem(damage)
            message = f"The stream is damaged here, so the rest is not audited: {damage.problem}"
            self.add("fault", "damage", (stream, damage.position), message)
        except JournalError as problem:
            self.view.add_problem(problem)
        self.last_time = max(self.last_time, ending.time)


def _watched(
    stream: Stream, records: Iterable[Record], rules: Sequence[Rules], ending: StreamEnd
) -> Iterator[Record]:
    watchers: dict[str, list[Callable[[Entry, Any], None]]] = {}
    for record in records:
        if (interested := watchers.get(kind := record.kind)) is None:
            interested = watchers[kind] = [
                r.see for r in rules if r.kinds is None or kind in r.kinds
            ]
        if interested:
            entry = Entry(stream, record)
            for see in interested:
                see(entry, ending.state)
        ending.time = record.time
        yield record


class _Crashes(Rules):
    kinds = (STARTED,)

    def see(self, entry: Entry, state: Any) -> None:
        if entry.follows_crash():
            self.audit.add("note", "crash", entry, entry.sentence())
