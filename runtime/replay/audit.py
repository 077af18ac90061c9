"""Checking the streams against each other.

Each stream is replayed once, past the rules of its role, and then the rules compare where the
streams ended. A journal can end at any instant, so work that is unfinished there is only *in
flight*. It is a *fault* if it is wrong in itself, or if the journal went on for longer than the
grace without it being settled. The clock of the machine that runs the audit plays no part.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from eventstore.errors import DamageError, JournalError
from eventstore.records import Record
from runtime.replay.reading import Reading
from runtime.replay.results import Finding, Level
from runtime.replay.streams import STARTED, Entry, Stream
from runtime.replay.words import counted, escaped

GRACE_SECONDS = 60.0
MOST_FINDINGS = 100  # For each rule and level. The rest are counted.
LEVELS: Sequence[Level] = ("fault", "in flight", "note")


@dataclass
class Ending:
    state: Any
    time: int  # Of the stream's latest event.


class Rules:
    """Some checks, made anew for each audit."""

    kinds: ClassVar[Collection[str] | None] = ()  # Those that `see` wants. None for all.

    def __init__(self, audit: "Audit") -> None:
        self.audit = audit

    def see(self, entry: Entry, state: Any) -> None:
        """Called with the state just before the event."""

    def conclude(self) -> None:
        """Called once every stream has been replayed."""


class Audit:
    def __init__(self, reading: Reading, grace_seconds: float = GRACE_SECONDS) -> None:
        self.reading = reading
        self.grace = round(grace_seconds * 1e6)
        self.endings: dict[Stream, Ending] = {}  # Only of streams that replayed to their end.
        self.last_time = 0
        self._findings: list[Finding] = []
        self._counts: Counter[tuple[Level, str]] = Counter()

    def run(self, *extra: Rules) -> list[Finding]:
        """Faults come first. `extra` rules see the streams of every role."""
        common = [_Crashes(self), *extra]
        own = {
            name: [make(self) for make in role.rules] for name, role in self.reading.roles.items()
        }
        for stream in self.reading.streams:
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

    def ended(self, role: str) -> Iterator[tuple[Stream, Ending]]:
        return ((s, ending) for s, ending in self.endings.items() if s.machine.role == role)

    def level_since(self, since: int, until: int) -> Level:
        return "fault" if until - since > self.grace else "in flight"

    def add(
        self, level: Level, rule: str, at: Entry | Stream, message: str, subject: str = ""
    ) -> None:
        """A finding at an event, or at the end of a stream."""
        stream, position = (at.stream, at.position) if isinstance(at, Entry) else (at, at.end)
        self._add(level, rule, stream, position, message, subject)

    def _add(
        self,
        level: Level,
        rule: str,
        stream: Stream,
        position: int,
        message: str,
        subject: str = "",
    ) -> None:
        self._counts[level, rule] += 1
        if self._counts[level, rule] <= MOST_FINDINGS:
            finding = Finding(
                level=level,
                rule=rule,
                message=f"{escaped(message).removesuffix('.')}.",
                stream=stream.name,
                position=position,
                subject=subject,
            )
            self._findings.append(finding)

    def _replay(self, stream: Stream, rules: Sequence[Rules]) -> None:
        if stream.first:
            message = f"History through position {stream.first} was pruned, and is not audited"
            self._add("note", "pruned", stream, stream.first, message)
        ending = Ending(None, 0)
        try:
            replica = stream.load(stream.machine, stream.first)
            ending.state = replica.state
            records = stream.records(replica.head, stream.end)
            try:
                replica.replay(_watched(stream, records, rules, ending))
            except (LookupError, ValueError) as error:
                message = f"The event does not fit the state before it ({error!r})"
                self._add("fault", "impossible-event", stream, replica.head.position + 1, message)
            else:
                self.endings[stream] = ending
        except DamageError as damage:
            self.reading.put_aside(damage)
            message = f"The stream is damaged here, so the rest is not audited: {damage.problem}"
            self._add("fault", "damage", stream, damage.position, message)
        except JournalError as problem:
            self.reading.put_aside(problem)
        self.last_time = max(self.last_time, ending.time)


def _watched(
    stream: Stream, records: Iterable[Record], rules: Sequence[Rules], ending: Ending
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
