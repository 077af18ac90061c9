"""Building a story. A role says which events belong to it, and why each happened."""

import dataclasses
import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from runtime.replay.results import Moment, Story
from runtime.replay.roles.outages import last_sign_of_life
from runtime.replay.storage.search import Search
from runtime.replay.storage.view import STARTED, STOPPED, Entry, JournalView, Stream
from runtime.replay.text.times import clock
from runtime.replay.text.words import counted, escaped

# A longer story keeps this many moments from each end, and as many lines of summary.
MOST_MOMENTS = 250

_CAUSES = {"heartbeat": "the dispatcher's answer to a heartbeat", "push": "the dispatcher's call"}


class _PendingMoment(NamedTuple):
    entry: Entry
    because: str
    number: int  # Counts every event of the story, told or not.


class StoryBuilder:
    """Collects a story's events and summary, and adds the restarts of the servers involved."""

    def __init__(self, view: JournalView) -> None:
        self.view = view
        self.ranks: list[dict[str, Any]] = []
        self.ongoing = False  # If so, restarts after its last event belong to the story too.
        self.last_start: dict[Stream, Entry] = {}
        self._summary: deque[str] = deque(maxlen=MOST_MOMENTS)
        self._opening: list[_PendingMoment] = []
        self._closing: deque[_PendingMoment] = deque(maxlen=MOST_MOMENTS)
        self._count = 0
        self._involved: set[Stream] = set()
        self._restarts: deque[Entry] = deque(maxlen=MOST_MOMENTS)
        self._in_routine = False
        self._held: tuple[Entry, str] | None = None  # The latest of a run of routine events.

    def gather(self, search: Search, among: Iterable[Stream]) -> Iterator[Entry]:
        """The events that fit, merged by time. Pass those that belong to `add`."""
        among = list(among)
        self.view.mention_pruning(among)
        with_restarts = dataclasses.replace(search, kinds={*search.kinds, STARTED, STOPPED})
        for entry in self.view.find(with_restarts, among):
            if entry.kind == STARTED:
                self.last_start[entry.stream] = entry
            if entry.kind in search.kinds or entry.kind not in (STARTED, STOPPED):
                yield entry
            elif entry.stream in self._involved:
                self._restarts.append(entry)

    def add(self, entry: Entry, because: str = "", *, routine: bool = False) -> None:
        """Of a run of routine events, only the first and the last are told."""
        if self._restarts:
            self._tell_restarts()
        self._involved.add(entry.stream)
        if routine and self._in_routine:
            self._count += entry.passed_over + (self._held is not None)
            self._held = entry, because
        else:
            self._release()
            self._count += entry.passed_over
            self._tell(entry, because)
            self._in_routine = routine

    def summarise(self, sentence: str) -> None:
        self._summary.append(f"{escaped(sentence)}.")

    def summarise_ending(self, stream: Stream) -> None:
        """A crash that no restart followed shows only as a stop that is missing."""
        if (last := stream.entry_at(stream.end)) is None:
            return
        if last.kind == STOPPED:
            self.summarise(f"It stopped cleanly at {clock(last.time)}")
        else:
            self.summarise(
                f"Its stream ends at {clock(last.time)} with no clean stop. It was alive at "
                f"{clock(last_sign_of_life(last))}, and has died since or is still running"
            )

    @property
    def is_empty(self) -> bool:
        return not self._count

    def finish(self, subject: str) -> Story:
        if self.ongoing:
            self._tell_restarts()
        self._release()
        moments, last = [], 0
        for entry, because, number in (*self._opening, *self._closing):
            why = escaped(because or _recorded_cause(entry))
            moments.append(Moment(event=entry.event(), because=why, skipped=number - last - 1))
            last = number
        summary = list(self._summary) or [f"It is named in {counted(self._count, 'event')}."]
        if self.view.problems:
            summary.insert(
                0, "Some of the journal cannot be read, so this may not be how it ended."
            )
        return Story(subject=subject, summary=summary, ranks=self.ranks, moments=moments)

    def _tell_restarts(self) -> None:
        self._release()
        while self._restarts:
            self._tell(self._restarts.popleft(), "")

    def _release(self) -> None:
        if self._held is not None:
            self._tell(*self._held)
        self._held, self._in_routine = None, False

    def _tell(self, entry: Entry, because: str) -> None:
        self._count += 1
        part = self._opening if len(self._opening) < MOST_MOMENTS else self._closing
        part.append(_PendingMoment(entry, because, self._count))


def _recorded_cause(entry: Entry) -> str:
    cause = entry.record.cause
    if request := re.fullmatch(r"request (\d+)\.(\d+)", cause):
        return f"request {request[2]} of client {request[1]}"
    return _CAUSES.get(cause, cause)
