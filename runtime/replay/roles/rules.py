"""The base of a role's audit rules, and where they put their findings."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from runtime.replay.results import Finding, Level
from runtime.replay.storage.view import Entry, JournalView, Stream
from runtime.replay.text.times import to_datetime
from runtime.replay.text.words import escaped

GRACE_SECONDS = 60.0
MOST_FINDINGS = 100  # For each rule and level. The rest are counted.

Place = Entry | Stream | tuple[Stream, int]  # An event, a stream's end, or a position.


@dataclass
class StreamEnd:
    state: Any
    time: int  # Of the stream's latest event.


class Rules:
    """Audit checks of one role, made anew for each audit."""

    kinds: ClassVar[Collection[str] | None] = ()  # Those that `see` wants. None for all.

    def __init__(self, audit: "AuditContext") -> None:
        self.audit = audit

    def see(self, entry: Entry, state: Any) -> None:
        """Called with the state just before the event."""

    def conclude(self) -> None:
        """Called once every stream has been replayed."""


class AuditContext:
    """What rules share: how each stream ended, and the findings so far."""

    def __init__(self, view: JournalView, grace_seconds: float = GRACE_SECONDS) -> None:
        self.view = view
        self.grace = round(grace_seconds * 1e6)
        self.endings: dict[Stream, StreamEnd] = {}  # Only of streams that replayed to their end.
        self.last_time = 0
        self._findings: list[Finding] = []
        self._counts: Counter[tuple[Level, str]] = Counter()

    def ended(self, role: str) -> Iterator[tuple[Stream, StreamEnd]]:
        return ((s, ending) for s, ending in self.endings.items() if s.machine.role == role)

    def level_since(self, since: int, until: int) -> Level:
        return "fault" if until - since > self.grace else "in flight"

    def add(
        self,
        level: Level,
        rule: str,
        at: Place,
        message: str,
        subject: str = "",
        cause: Entry | None = None,
    ) -> None:
        """`cause` is the event that did the harm. By default that is `at`, if it is an event."""
        self._counts[level, rule] += 1
        if self._counts[level, rule] > MOST_FINDINGS:
            return
        if isinstance(at, Entry):
            cause, stream, position = cause or at, at.stream, at.position
        else:
            stream, position = at if isinstance(at, tuple) else (at, at.end)
        dated = cause or stream.entry_at(position) or stream.entry_at(position - 1)
        self._findings.append(
            Finding(
                level=level,
                rule=rule,
                message=f"{escaped(message).removesuffix('.')}.",
                stream=stream.name,
                position=position,
                subject=subject,
                cause=cause.place if cause else "",
                time=to_datetime(dated.time) if dated else None,
            )
        )
