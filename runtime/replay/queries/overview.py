"""All that the report shows, cut to a size that does not depend on the journal's."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from runtime.replay.queries.audit import Audit
from runtime.replay.queries.states import Point, State, states
from runtime.replay.results import Finding
from runtime.replay.roles import ROLES
from runtime.replay.roles.base import BarEdge
from runtime.replay.roles.rules import Rules
from runtime.replay.storage.view import STARTED, STOPPED, Entry, JournalView, Stream, merged
from runtime.replay.text.words import brief

MOST_EVENTS = 10_000
MOST_BARS = 2400  # Over all lanes.
MOST_OUTAGES = 200  # In each lane.
BUCKETS = 200
FAULTS_WITH_STATE = 3
_NEIGHBOURS = 5  # Events listed on either side of a finding.


class Bar(NamedTuple):
    """A span of time on a timeline, such as a session's life or an outage."""

    is_trouble: bool
    length: int  # With the above, decides which bars are kept.
    start: int
    label: str
    ending: str  # Empty if it is still open.
    position: int


@dataclass
class StreamTimeline:
    stream: Stream
    start: int
    last: Entry
    kinds: Counter[str] = field(default_factory=Counter)
    outages: list[Bar] = field(default_factory=list)
    bars: list[Bar] = field(default_factory=list)
    left_out: int = 0
    activity: list[int] = field(default_factory=lambda: [0] * BUCKETS)
    begun: dict[str, Entry] = field(default_factory=dict)


# An event in the page's list: its stream, position, time, kind, sentence and subjects.
Line = tuple[str, int, int, str, str, str]


@dataclass
class Overview:
    start: int
    end: int
    lanes: list[StreamTimeline]
    findings: list[Finding]
    lines: list[Line]
    states: dict[str, list[State]]  # By the point's title.


def overview(view: JournalView, points: Sequence[Point], grace_seconds: float) -> Overview:
    chosen = {f"At {point}": list(states(view, point)) for point in points}
    audit = Audit(view, grace_seconds)
    timeline = _TimelineBuilder(audit)
    findings = audit.run(timeline)
    lanes = list(timeline.lanes.values())
    start = min((lane.start for lane in lanes), default=0)
    end = max([start + 1, *(lane.last.time for lane in lanes)])
    chosen["At the end"] = list(states(view, None))
    faults = [f for f in findings if f.level == "fault" and f.position]
    for fault in [] if points else faults[:FAULTS_WITH_STATE]:
        stream = next(stream for stream in view.streams if stream.name == fault.stream)
        if stream.first < fault.position <= stream.end and stream.entry_at(fault.position):
            with view.deferring_problems():
                before = states(view, f"{stream.name}@{fault.position - 1}")
                chosen[f"Just before {stream.name}@{fault.position}"] = list(before)
    return Overview(start, end, lanes, findings, _lines(lanes, findings, start, end), chosen)


class _TimelineBuilder(Rules):
    kinds = None

    def __init__(self, audit: Audit) -> None:
        super().__init__(audit)
        self.lanes: dict[Stream, StreamTimeline] = {}
        self._most_bars = max(20, MOST_BARS // max(1, len(audit.view.streams)))

    def see(self, entry: Entry, state: Any) -> None:
        lane = self.lanes.get(entry.stream)
        if lane is None:
            lane = self.lanes[entry.stream] = StreamTimeline(entry.stream, entry.time, entry)
        elif entry.kind == STARTED:
            crashed, since = lane.last.kind != STOPPED, lane.last.time
            label = "a crash in this stretch with no events" if crashed else "a clean stop"
            outage = Bar(
                crashed, max(0, entry.time - since), since, label, "restarted", entry.position
            )
            lane.left_out += _keep(lane.outages, outage, MOST_OUTAGES)
        lane.last = entry
        lane.kinds[entry.kind] += 1
        if edges := ROLES[entry.stream.machine.role].edges.get(entry.kind):
            for edge in edges(entry.message, state):
                if edge.ending:
                    self._end(lane, edge, entry.time, entry.position)
                else:
                    lane.begun.setdefault(edge.label, entry)

    def conclude(self) -> None:
        for lane in self.lanes.values():
            for label, entry in list(lane.begun.items()):
                self._end(lane, BarEdge(label), self.audit.last_time, entry.position)

    def _end(self, lane: StreamTimeline, edge: BarEdge, time: int, position: int) -> None:
        begun = lane.begun.pop(edge.label, None)
        # With no beginning on record, it began in pruned history or lasted no time at all.
        start = begun.time if begun else lane.start if lane.stream.first else time
        bar = Bar(edge.is_trouble, max(0, time - start), start, edge.label, edge.ending, position)
        lane.left_out += _keep(lane.bars, bar, self._most_bars)


def _keep(bars: list[Bar], bar: Bar, most: int) -> bool:
    """Prefers trouble, and then length. Says whether a bar had to go."""
    heapq.heappush(bars, bar)
    return len(bars) > most and bool(heapq.heappop(bars))


def _lines(
    lanes: list[StreamTimeline], findings: list[Finding], start: int, end: int
) -> list[Line]:
    """Rare kinds are listed whole, and common ones by both ends. Also fills `activity`."""
    share = _share([count for lane in lanes for count in lane.kinds.values()])
    near: dict[str, set[int]] = defaultdict(set)
    for finding in findings:
        near[finding.stream].update(
            range(finding.position - _NEIGHBOURS, finding.position + _NEIGHBOURS + 1)
        )

    def chosen(lane: StreamTimeline) -> Iterator[Entry]:
        seen: Counter[str] = Counter()
        wanted = near[lane.stream.name] | {bar.position for bar in (*lane.outages, *lane.bars)}
        for entry in lane.stream.entries(through=lane.last.position):
            bucket = (entry.time - start) * BUCKETS // (end - start)
            lane.activity[min(max(bucket, 0), BUCKETS - 1)] += 1
            number = seen[entry.kind] = seen[entry.kind] + 1
            is_middle = share // 4 < number <= lane.kinds[entry.kind] - share + share // 4
            if not is_middle or entry.position in wanted:
                yield entry

    lines = []
    for entry in merged(map(chosen, lanes)):
        with entry.stream.view.deferring_problems():
            about = " ".join(map(brief, entry.record.subject_list()[:8]))
            place = entry.stream.name, entry.position
            lines.append((*place, entry.time, entry.kind, entry.sentence(), about))
    return lines


def _share(counts: list[int]) -> int:
    """The most events of one kind in one stream that can be listed, for the total to fit."""
    room = MOST_EVENTS
    for number, count in enumerate(sorted(counts)):
        if count * (len(counts) - number) > room:
            return max(1, room // (len(counts) - number))
        room -= count
    return MOST_EVENTS
