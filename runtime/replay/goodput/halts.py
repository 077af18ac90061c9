"""When a job stood still, from the breaks between its ranks' stints.

A killed loader takes its last report with it, so the moment at which it stopped is an estimate.
"""

import itertools
from dataclasses import dataclass, field
from typing import NamedTuple

from runtime.replay.goodput.stints import JobRecord, Stint
from runtime.replay.roles.rounds import Round

# A rank that is away for longer, while another reads more batches, does not hold up the job.
_LONG_MICROS = 3_000_000
_MANY_BATCHES = 16


class Break(NamedTuple):
    """One rank's way from one stint to its next."""

    before: Stint
    after: Stint
    stopped_at: float
    repeated: float  # How many of the next batches it had been given before.

    @property
    def resumed_at(self) -> int:
        return self.after.times[0]

    @property
    def recorded_twice(self) -> int:
        return max(0, self.before.batches[-1] + 1 - self.after.batches[0])

    @property
    def caught_up_at(self) -> float:
        done = self.after.batches[0] + self.repeated
        return end_of(self.after) if done > self.after.batches[-1] else self.after.time_of(done)


@dataclass
class Halt:
    """Breaks that overlap."""

    breaks: list[Break]
    stopped_at: float
    resumed_at: float
    holds_up_job: bool = True
    rounds: list[Round] = field(default_factory=list)  # Of torchrun, that ended meanwhile.
    is_in_place: bool = False  # A `Job` went on from its survivors' memory.
    lost_work: float = 0.0  # If so, how far into its step it had come.

    @property
    def last_seen_at(self) -> int:
        return min(each.before.times[-1] for each in self.breaks)

    @property
    def caught_up_at(self) -> float:
        if self.is_in_place:
            return self.resumed_at + self.lost_work
        return max([self.resumed_at, *(each.caught_up_at for each in self.breaks)])

    @property
    def batches_repeated(self) -> int:
        if self.is_in_place:  # Survivors lose no report, so nothing need be estimated.
            return max(each.recorded_twice for each in self.breaks)
        return round(max((each.repeated for each in self.breaks), default=0))

    def stop_at(self, struck_at: float) -> None:
        """For a recovery in place, which costs only the part of a step that had been done."""
        recorded = max(each.before.times[-1] for each in self.breaks)
        self.stopped_at = min(max(struck_at, recorded), self.resumed_at)
        if again := [each for each in self.breaks if each.recorded_twice]:
            began = max(each.before.time_of(each.after.batches[0]) for each in again)
            # A rank that hangs is struck long after the step would have ended.
            length = max(each.recorded_twice * each.after.pace for each in again)
            self.stopped_at = min(self.stopped_at, max(began + length, recorded))
            self.lost_work = max(0, self.stopped_at - began)


def end_of(stint: Stint) -> float:
    """When the work on its last batch ended, or its process died."""
    last, pace = stint.times[-1], stint.pace
    if stint.ending == "close":  # Any longer was no step, but a wait for a rank that had died.
        return max(last, min(last + pace, stint.reported_at))
    had_stalled = stint.reported_at - last > 2 * pace + stint.report_gap / 4
    if stint.ending == "jump" or had_stalled:
        return last + pace
    return max(last + pace / 2, stint.reported_at + stint.report_gap / 2)


def first_full_step(job: JobRecord) -> int:
    """When the last of the ranks that started together had its first batch."""
    firsts = [stints[0] for stints in job.stints.values()]
    leader = min(firsts, key=lambda stint: stint.times[0])
    under_way = max(leader.time_of(leader.batches[0] + _MANY_BATCHES), leader.times[0] + 1)
    return max(stint.times[0] for stint in firsts if stint.times[0] < under_way)


def halts(job: JobRecord) -> list[Halt]:
    every = [each for stints in job.stints.values() for each in _breaks(stints)]
    found, groups, until = list[Halt](), list[list[Break]](), float("-inf")
    for each in sorted(every, key=lambda each: each.before.times[-1]):
        meanwhile = _meanwhile(job, each)
        if any(0 < stint.world_size <= each.before.loader.rank for stint in meanwhile):
            continue  # The job shrank and grew again, which the other ranks' breaks show.
        if _others_went_on(each, meanwhile):
            found.append(Halt([each], each.stopped_at, each.resumed_at, holds_up_job=False))
            continue
        if each.before.times[-1] >= until:
            groups.append([])
        groups[-1].append(each)
        until = max(until, each.resumed_at)
    return sorted([*found, *map(_joined, groups)], key=lambda halt: halt.stopped_at)


def _breaks(stints: list[Stint]) -> list[Break]:
    found, furthest = [], 0.0  # The first batch that this rank has never been given.
    for before, after in itertools.pairwise(stints):
        last, pace, given = before.times[-1], before.pace, before.batches[-1] + 1
        stopped_at = end_of(before)
        if before.ending == "silence" and pace:
            if after.batches[0] >= given:  # Where it resumed shows how far it had come.
                stopped_at = last + (after.batches[0] - given + 1) * pace
            given += max(0, round((min(stopped_at, after.times[0]) - last) / pace - 1))
        furthest = max(furthest, given)
        if after.first_epoch > before.last_epoch and after.batches[0] == 0:
            furthest = 0  # A new loader for the next epoch counts afresh.
        stopped_at = min(stopped_at, after.times[0])
        found.append(Break(before, after, stopped_at, max(0, furthest - after.batches[0])))
    return found


def _meanwhile(job: JobRecord, away: Break) -> list[Stint]:
    """Those of another rank. The lowest is there at every world size."""
    lowest = min((seat for seat in job.stints if seat != away.before.seat), default=None)
    stints = [] if lowest is None else job.stints[lowest]
    return [s for s in stints if s.times[0] < away.resumed_at and s.times[-1] > away.stopped_at]


def _others_went_on(away: Break, meanwhile: list[Stint]) -> bool:
    start, end = away.stopped_at, away.resumed_at
    counts = [(stint.batches_between(start, end), stint.pace) for stint in meanwhile]
    return (
        end - start > _LONG_MICROS
        and sum(count for count, _ in counts) > _MANY_BATCHES
        and sum(count * pace for count, pace in counts) > (end - start) / 2
    )


def _joined(breaks: list[Break]) -> Halt:
    """In step, no rank got much further than the first to stop. So the fullest record counts."""
    recorded = max(each.before.times[-1] for each in breaks)
    resumed_at = max(each.resumed_at for each in breaks)
    stopped_at = max(recorded, min(each.stopped_at for each in breaks))
    return Halt(breaks, min(stopped_at, resumed_at), resumed_at)
