"""The events of all streams, merged by time and filtered."""

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from eventstore.errors import JournalError, OutageError
from eventstore.replica import unknown_kind
from eventstore.replies import BOOKKEEPING
from runtime.errors import ConfigError
from runtime.replay.queries import subjects
from runtime.replay.storage.view import Entry, JournalView, Stream, merged
from runtime.replay.text.times import clock
from runtime.replay.text.words import brief, suggestion

POLL_SECONDS = 0.2


@dataclass(frozen=True, kw_only=True)
class Filter:
    """Conditions that an event must all pass. Both ends of a range are inside it."""

    kinds: Collection[str] = ()
    subjects: Collection[str] = ()
    first: int | None = None
    last: int | None = None
    since: int | None = None
    until: int | None = None

    def __post_init__(self) -> None:
        if self.first is not None and self.last is not None and self.first > self.last:
            raise ConfigError(
                f"positions from {self.first} to {self.last} run backwards. Swap them."
            )
        if self.since is not None and self.until is not None and self.since > self.until:
            raise ConfigError(
                f"times from {clock(self.since)} to {clock(self.until)} run backwards. Swap them, "
                "or name their days."
            )


class Log:
    """The events that pass a filter. Each iteration goes on from where the last one ended."""

    def __init__(self, view: JournalView, wanted: Filter, *, follow: bool = False) -> None:
        self._reading = view
        self._wanted = wanted
        self._follow = follow
        self._kinds = {_kind_named(view, name) for name in wanted.kinds}
        self._subjects = {subjects.complete(view, name) for name in wanted.subjects}
        for split in (each for each in self._subjects if each.startswith("split:")):
            raise JournalError(
                f"events name runs of splits, not each one. Ask for the story of {brief(split)}."
            )
        self.count = 0  # Of the events given so far.
        self._unmet = self._subjects - {f"worker:{s.name}" for s in view.streams}
        # A data worker is known to people by its stream's name, and to events by its identity.
        names = view.names_by_identity.items()
        self._aliases = {f"worker:{i}" for i, name in names if f"worker:{name}" in self._subjects}
        self._done: dict[str, int] = {}
        self._broken: set[str] = set()
        if wanted.first is not None and not follow:
            self._check_first(wanted.first)
        view.mention_pruning(s for s in view.streams if (wanted.first or 0) <= s.first)

    def __iter__(self) -> Iterator[Entry]:
        streams = [s for s in self._reading.streams if s.name not in self._broken]
        for entry in merged(map(self._entries, streams)):
            self.count += 1
            if self._unmet:
                self._unmet -= set(entry.record.subject_list())
            yield entry
        for subject in [] if self._follow else sorted(self._unmet):
            if not subjects.is_known(self._reading, subject):
                raise subjects.unknown(self._reading, subject)

    def wait(self) -> None:
        """Give the servers time to write more."""
        time.sleep(POLL_SECONDS)
        try:
            self._reading.refresh()
        except OutageError as outage:
            self._reading.add_problem(outage)

    def _check_first(self, first: int) -> None:
        longest = max(self._reading.streams, key=lambda stream: stream.end, default=None)
        if longest is not None and first > longest.end:
            longest.check_position(first)

    def _entries(self, stream: Stream) -> Iterator[Entry]:
        wanted, kinds, about = self._wanted, self._kinds, self._subjects | self._aliases
        if f"worker:{stream.name}" in about:
            about = set()  # All that a worker journals is about it.
        known = {*BOOKKEEPING.kinds, *stream.machine.kinds}
        through = stream.end if wanted.last is None else min(wanted.last, stream.end)
        done = self._done.get(stream.name)
        if done is None:
            done = max(stream.first, (wanted.first or 0) - 1)
            done = done if wanted.since is None else max(done, stream.position_at(wanted.since - 1))
        try:
            for record in stream.records(stream.head_at(done), through) if done < through else ():
                if record.kind not in known:
                    raise unknown_kind(record)
                done = record.position
                if (
                    (not kinds or record.kind in kinds)
                    and (wanted.since is None or record.time >= wanted.since)
                    and (wanted.until is None or record.time <= wanted.until)
                    and not (about and about.isdisjoint(record.subject_list()))
                ):
                    yield Entry(stream, record)
        except JournalError as problem:
            self._reading.add_problem(problem)
            if not isinstance(problem, OutageError):
                self._broken.add(stream.name)
        self._done[stream.name] = done


def _kind_named(view: JournalView, name: str) -> str:
    machines = [BOOKKEEPING, *(role.machine for role in view.roles.values())]
    kinds = {kind.lower(): kind for machine in machines for kind in machine.kinds}
    if name.lower() not in kinds:
        near = suggestion(name, kinds.values())
        raise JournalError(f"Perdure has no kind of event named {brief(name)}.{near}")
    return kinds[name.lower()]
