"""Each rank's progress over time, read from the dispatchers' streams."""

from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from runtime.replay.roles.data_names import DISPATCHER, batch_range, earliest, is_unnamed
from runtime.replay.storage.search import Search
from runtime.replay.storage.view import Entry, JournalView, Stream
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb

Seat = tuple[int, int]  # A rank and a replica.

_REPORT_MICROS = 1_000_000
_RECENT_POINTS = 20
_KINDS = ("JobOpened", "ReaderOpened", "ReaderClosed", "BatchesRead")


@dataclass
class Stint:
    """Consecutive batches of one loader. Between two of its points, the pace is taken as even."""

    loader: data.ReaderInfo
    world_size: int
    first_epoch: int
    last_epoch: int = 0
    ending: Literal["silence", "close", "jump"] = "silence"
    failure: Entry | None = None
    reported_at: int = 0
    report_gap: int = _REPORT_MICROS  # Between its last two reports.
    # For each point: when a batch was yielded, its number, and all waiting after the first batch.
    times: "array[int]" = field(default_factory=lambda: array("q"))
    batches: "array[int]" = field(default_factory=lambda: array("q"))
    waited: "array[int]" = field(default_factory=lambda: array("q"))

    @property
    def seat(self) -> Seat:
        return self.loader.rank, self.loader.replica

    @property
    def pace(self) -> float:
        """Microseconds for a batch, of late."""
        recent = -min(len(self.times), _RECENT_POINTS)
        count = self.batches[-1] - self.batches[recent]
        return (self.times[-1] - self.times[recent]) / count if count else 0.0

    def time_of(self, batch: float) -> float:
        return float(np.interp(batch, self.batches, self.times))

    def batches_between(self, start: float, end: float) -> float:
        before, after = np.interp([start, end], self.times, self.batches)
        return float(after - before)

    def extend(self, log: data.BatchLog, first_at: int, last_at: int) -> None:
        numbers, self.last_epoch = batch_range(log), log.epoch
        first_wait = log.first_waited_us if log.last_at else log.waited_us // len(numbers)
        before = self.waited[-1] if self.waited else -first_wait
        self._add(first_at, numbers[0], before + first_wait)
        if len(numbers) > 1:
            self._add(last_at, numbers[-1], before + log.waited_us)

    def _add(self, time: int, batch: int, waited: int) -> None:
        self.times.append(max(time, self.times[-1]) if self.times else time)
        self.batches.append(batch)
        self.waited.append(waited)


@dataclass
class JobRecord:
    name: str
    fingerprint: str
    began_at: int | None  # None if that was in history that has been pruned.
    dispatchers: set[Stream] = field(default_factory=set)
    stints: dict[Seat, list[Stint]] = field(default_factory=lambda: defaultdict(list))

    @property
    def runs(self) -> list[str]:
        """Of torchrun, the earliest first."""
        every = sorted((s for each in self.stints.values() for s in each), key=lambda s: s.times[0])
        return list(dict.fromkeys(stint.loader.run for stint in every if stint.loader.run))

    def was_reading_at(self, time: float) -> bool:
        return any(each[0].times[0] < time < each[-1].times[-1] for each in self.stints.values())

    def may_go_on_as(self, later: "JobRecord") -> bool:
        """A loader with no job name is a job of its own. Its dataset and its turn must tell."""
        return self.fingerprint == later.fingerprint and all(
            seat not in self.stints or self.stints[seat][-1].times[-1] < stints[0].times[0]
            for seat, stints in later.stints.items()
        )

    def absorb(self, later: "JobRecord") -> None:
        self.dispatchers |= later.dispatchers
        for seat, stints in later.stints.items():
            self.stints[seat] += stints


def read_jobs(view: JournalView) -> list[JobRecord]:
    """Those that yielded a batch. Ranks may share a dispatcher, or each have its own."""
    reader = _JobReader()
    dispatchers = view.of_role(DISPATCHER)
    view.mention_pruning(dispatchers)
    for stream in dispatchers:
        with view.deferring_problems():
            reader.inherit(stream)
    failed = {"IterationClosed": lambda event: event.outcome == data.OUTCOME_FAILED}
    for entry in view.find(Search(kinds=_KINDS, filters=failed), dispatchers):
        reader.see(entry)
    jobs = [job for job in reader.jobs.values() if job.stints]
    named = [job for job in jobs if not is_unnamed(job.name)]
    # Each run's loaders come together first, since two runs may read one dataset at once.
    by_run: dict[str, list[JobRecord]] = defaultdict(list)
    for job in jobs:
        if is_unnamed(job.name):
            by_run[next(iter(job.runs), "")].append(job)
    launches = [job for loaders in by_run.values() for job in _in_turn(loaders)]
    unnamed = _in_turn(sorted(launches, key=lambda job: job.began_at or 0))
    taken = {job.name for job in named}
    for job in unnamed:
        if (run := next(iter(job.runs), None)) and run not in taken:
            taken.add(run)
            job.name = run
    return named + unnamed


def _in_turn(jobs: list[JobRecord]) -> list[JobRecord]:
    joined: list[JobRecord] = []
    for job in jobs:
        if earlier := next((each for each in joined if each.may_go_on_as(job)), None):
            earlier.absorb(job)
        else:
            joined.append(job)
    return joined


@dataclass
class _Loader:
    info: data.ReaderInfo
    job: JobRecord
    world_size: int
    heard_at: int = 0
    sequence: int = 0
    stint: Stint | None = None

    def report(self, event: pb.BatchesRead, time: int) -> None:
        if event.sequence <= self.sequence:  # It took its seat again, and repeated itself.
            return
        gap = min(max(0, time - self.heard_at), _REPORT_MICROS)
        self.sequence, self.heard_at = event.sequence, time
        logs = [(log, count) for log in event.logs if (count := len(batch_range(log)))]
        # Release 0.1.0 gave no times, so its batches are spread evenly since the last report.
        left = sum(count for _, count in logs)
        pace = gap / max(1, left)
        for log, count in logs:
            first_at = log.first_at or round(time - (left - 0.5) * pace)
            last_at = log.last_at or round(first_at + (count - 1) * pace)
            stint = self._stint_for(log)
            stint.extend(log, first_at, last_at)
            stint.reported_at, stint.report_gap, left = time, gap, left - count

    def _stint_for(self, log: data.BatchLog) -> Stint:
        # A gap is no break: while its dispatcher is away, a loader drops its oldest logs.
        if self.stint is None or log.first_batch <= self.stint.batches[-1]:
            if self.stint is not None:
                self.stint.ending = "jump"
            self.stint = Stint(self.info, self.world_size, log.epoch)
            self.job.stints[self.stint.seat].append(self.stint)
        return self.stint


class _JobReader:
    def __init__(self) -> None:
        self.jobs: dict[str, JobRecord] = {}
        self._loaders: dict[tuple[str, int, int, int], _Loader] = {}
        self._readers: dict[tuple[Stream, int], _Loader] = {}
        self._world_sizes: dict[tuple[Stream, str], int] = {}
        self._last_to_fail: dict[tuple[Stream, str], Entry] = {}

    def inherit(self, stream: Stream) -> None:
        state = earliest(stream)
        for name, job in state.jobs.items():
            self.jobs.setdefault(name, JobRecord(name, job.fingerprint, None))
            self._world_sizes[stream, name] = job.world_size
        for number, reader in state.readers.items():
            self._open_reader(stream, number, reader.info, 0)

    def see(self, entry: Entry) -> None:
        event, stream = entry.message, entry.stream
        match event:
            case pb.JobOpened():
                self.jobs.setdefault(event.job, JobRecord(event.job, event.fingerprint, entry.time))
                self._world_sizes[stream, event.job] = event.world_size
            case pb.ReaderOpened():
                self._open_reader(stream, event.reader, event.info, entry.time)
            case pb.BatchesRead():
                self._readers[stream, event.reader].report(event, entry.time)
            case pb.IterationClosed():
                self._last_to_fail[stream, event.job] = entry
            case pb.ReaderClosed():
                stint = self._readers.pop((stream, event.reader)).stint
                if stint is not None and event.reason == pb.ReaderClosed.CLOSED:
                    stint.ending, stint.reported_at = "close", entry.time
                    failure = self._last_to_fail.pop((stream, event.job), None)
                    stint.failure = failure if failure and failure.time > stint.times[-1] else None

    def _open_reader(self, stream: Stream, number: int, info: data.ReaderInfo, time: int) -> None:
        job = self.jobs[info.job]
        job.dispatchers.add(stream)
        if job.began_at is not None and info.started_at and not job.stints:
            job.began_at = min(job.began_at, info.started_at)
        key = job.name, info.rank, info.replica, info.key
        loader = _Loader(info, job, self._world_sizes.get((stream, info.job), 0), time)
        self._readers[stream, number] = self._loaders.setdefault(key, loader)
