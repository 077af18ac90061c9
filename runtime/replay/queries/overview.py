"""All that the report shows, cut to a size that does not depend on the journal's."""

import functools
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from runtime.replay.goodput.account import goodput
from runtime.replay.queries.audit import Audit
from runtime.replay.queries.extent import Extent, Period
from runtime.replay.queries.states import Point, State, positions, positions_before, state_of
from runtime.replay.results import Finding, Goodput
from runtime.replay.roles import ROLES
from runtime.replay.roles.base import BarEdge
from runtime.replay.roles.outages import last_sign_of_life, outage_between
from runtime.replay.roles.rules import Rules
from runtime.replay.storage.view import STARTED, Entry, JournalView, Stream, merged

MOST_EVENTS = 10_000
MOST_BARS = 2400  # Over all lanes.
MOST_OUTAGES = 200  # In each lane.
MOST_CAUSES = 12  # Of faults, each with the state just before it.
MOST_JOBS = 20
AT_THE_END = "At the end"
_MOST_STRAYS = 5  # In each lane. The rest are only counted.
_BUCKETS = 8000  # Of activity, over all lanes.
_NEIGHBOURS = 5  # Events listed on either side of a finding.


class Bar(NamedTuple):
    """A span of time on a timeline, such as a session's life or an outage."""

    is_trouble: bool
    length: int  # With the above, decides which bars are kept.
    start: int
    label: str
    ending: str  # Empty if it is still open.
    position: int
    doubt: int = 0  # It may have begun later, by as much as this.


@dataclass
class StreamTimeline:
    stream: Stream
    start: int
    last: Entry
    alive_at: int = 0  # The last sign of life.
    crashes: int = 0
    kinds: Counter[str] = field(default_factory=Counter)
    outages: list[Bar] = field(default_factory=list)
    bars: list[Bar] = field(default_factory=list)
    left_out: int = 0
    activity: Counter[int] = field(default_factory=Counter)  # Events, by the start of a bucket.
    strays: list[int] = field(default_factory=list)  # Positions dated outside the main period.
    begun: dict[str, tuple[int, int]] = field(default_factory=dict)  # A bar's time and position.


class Line(NamedTuple):
    """An event in the page's list."""

    stream: str
    position: int
    time: int
    kind: str
    sentence: str
    subjects: tuple[str, ...]


@dataclass
class Overview:
    main: Period
    whole: Period
    lanes: list[StreamTimeline]
    findings: list[Finding]
    jobs: list[Goodput]
    lines: list[Line]
    states: dict[str, list[State]]  # By the point's title.


def overview(view: JournalView, points: Sequence[Point], grace_seconds: float) -> Overview:
    chosen = {f"At {point}": positions(view, point) for point in points}
    audit = Audit(view, grace_seconds)
    timeline = _TimelineBuilder(audit)
    findings = audit.run(timeline)
    lanes, main = list(timeline.lanes.values()), timeline.extent.main()
    chosen[AT_THE_END] = positions(view, None)
    for cause in _causes(findings):
        if entry := view.entry_at(cause):
            chosen[title_before(cause)] = positions_before(view, entry)
    lines = _lines(view, lanes, findings, main)
    whole, jobs = timeline.extent.whole(), goodput(view)[:MOST_JOBS]
    return Overview(main, whole, lanes, findings, jobs, lines, _states(view, chosen))


def title_before(cause: str) -> str:
    return f"Just before {cause}"


def _causes(findings: list[Finding]) -> list[str]:
    """The rules take turns, so that the many faults of one leave room for the others'."""
    by_rule: dict[str, dict[str, None]] = defaultdict(dict)
    for finding in findings:
        if finding.level == "fault" and finding.cause:
            by_rule[finding.rule][finding.cause] = None
    turns = sorted(pair for causes in by_rule.values() for pair in enumerate(causes))
    return [*dict.fromkeys(cause for _, cause in turns)][:MOST_CAUSES]


def _states(view: JournalView, points: dict[str, dict[Stream, int]]) -> dict[str, list[State]]:
    @functools.cache  # Points often find a quiet stream at the same position.
    def load(stream: Stream, position: int) -> State | None:
        with view.deferring_problems():
            return state_of(stream, stream.replica_at(position))
        return None

    return {
        title: [state for place in point.items() if (state := load(*place))]
        for title, point in points.items()
    }


class _TimelineBuilder(Rules):
    kinds = None

    def __init__(self, audit: Audit) -> None:
        super().__init__(audit)
        self.lanes: dict[Stream, StreamTimeline] = {}
        self.extent = Extent()
        self._most_bars = max(20, MOST_BARS // max(1, len(audit.view.streams)))

    def see(self, entry: Entry, state: Any) -> None:
        lane = self.lanes.get(entry.stream)
        if lane is None:
            lane = self.lanes[entry.stream] = StreamTimeline(entry.stream, entry.time, entry)
        elif entry.kind == STARTED:
            self._restart(lane, entry)
        lane.last = entry
        lane.kinds[entry.kind] += 1
        self.extent.add(entry.time)
        if edges := ROLES[entry.stream.machine.role].edges.get(entry.kind):
            for edge in edges(entry.message, state):
                if edge.ending:
                    self._end(lane, edge, entry.time, entry.position)
                else:
                    lane.begun.setdefault(edge.label, (entry.time, entry.position))

    def conclude(self) -> None:
        end = self.extent.main().end
        for lane in self.lanes.values():
            lane.alive_at = last_sign_of_life(lane.last)
            for label, (_, position) in list(lane.begun.items()):
                self._end(lane, BarEdge(label), end, position)

    def _restart(self, lane: StreamTimeline, start: Entry) -> None:
        outage = outage_between(lane.last, start)
        lane.crashes += outage.is_crash
        bar = Bar(
            is_trouble=outage.is_crash,
            length=outage.restarted_at - outage.alive_at,
            start=outage.alive_at,
            label="a crash" if outage.is_crash else "a clean stop",
            ending=f"down for {outage.length}",
            position=start.position,
            doubt=outage.down_by - outage.alive_at,
        )
        lane.left_out += _keep(lane.outages, bar, MOST_OUTAGES)

    def _end(self, lane: StreamTimeline, edge: BarEdge, time: int, position: int) -> None:
        # With no beginning on record, it began in pruned history or lasted no time at all.
        start, _ = lane.begun.pop(edge.label, (lane.start if lane.stream.first else time, 0))
        bar = Bar(edge.is_trouble, max(0, time - start), start, edge.label, edge.ending, position)
        lane.left_out += _keep(lane.bars, bar, self._most_bars)


def _keep(bars: list[Bar], bar: Bar, most: int) -> bool:
    """Prefers trouble, and then length. Says whether a bar had to go."""
    heapq.heappush(bars, bar)
    return len(bars) > most and bool(heapq.heappop(bars))


def _lines(
    view: JournalView, lanes: list[StreamTimeline], findings: list[Finding], main: Period
) -> list[Line]:
    """Rare kinds are listed whole, and common ones by both ends. Also fills in the lanes."""
    share = _share([count for lane in lanes for count in lane.kinds.values()])
    bucket = max(1, (main.end - main.start) // max(200, _BUCKETS // max(1, len(lanes))))
    near: dict[str, set[int]] = defaultdict(set)
    for finding in findings:
        cause, _, at = finding.cause.rpartition("@")
        for name, position in (finding.stream, finding.position), (cause, int(at or 0)):
            near[name].update(range(position - _NEIGHBOURS, position + _NEIGHBOURS + 1))

    def chosen(lane: StreamTimeline) -> Iterator[Entry]:
        seen: Counter[str] = Counter()
        wanted = near[lane.stream.name] | {b.position for b in lane.outages + lane.bars}
        for entry in lane.stream.entries(through=lane.last.position):
            lane.activity[entry.time - (entry.time - main.start) % bucket] += 1
            if entry.time not in main and len(lane.strays) < _MOST_STRAYS:
                lane.strays.append(entry.position)
                wanted.add(entry.position)
            number = seen[entry.kind] = seen[entry.kind] + 1
            is_middle = share // 4 < number <= lane.kinds[entry.kind] - share + share // 4
            if not is_middle or entry.position in wanted:
                yield entry

    # A data worker is known to people by its stream's name, and to events by its identity.
    aliases = {f"worker:{key}": f"worker:{name}" for key, name in view.names_by_identity.items()}
    lines = []
    for entry in merged(map(chosen, lanes)):
        with view.deferring_problems():
            about = tuple(aliases.get(each, each) for each in entry.record.subject_list())
            place = entry.stream.name, entry.position
            lines.append(Line(*place, entry.time, entry.kind, entry.sentence(), about))
    return lines


def _share(counts: list[int]) -> int:
    """The most events of one kind in one stream that can be listed, for the total to fit."""
    room = MOST_EVENTS
    for number, count in enumerate(sorted(counts)):
        if count * (len(counts) - number) > room:
            return max(1, room // (len(counts) - number))
        room -= count
    return MOST_EVENTS
