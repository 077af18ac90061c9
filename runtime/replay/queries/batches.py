"""Which source records went into a batch or a step, from the logs that loaders sent."""

import bisect
import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from eventstore.errors import JournalError
from runtime.data.loader.batch_log import unpack
from runtime.data.pipeline.prefixes import records_named
from runtime.data.sources.base import SPLIT_SHIFT
from runtime.replay.queries import subjects
from runtime.replay.results import Batch, SourceRecord
from runtime.replay.roles.data_names import (
    DISPATCHER,
    batch_range,
    earliest,
    task_facts,
    worker_name,
)
from runtime.replay.storage.search import Search
from runtime.replay.storage.view import Entry, JournalView, Stream
from runtime.replay.text.times import to_datetime
from runtime.replay.text.words import brief, in_quotes, listed, named
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb.dispatcher_events_pb2 import SplitsReceived

MOST_LOGS_PER_STEP = 1024  # A loader sends about one a second.
_UNITS = {"rows": "row", "row groups": "row", "samples": "sample"}


class Piece(NamedTuple):
    """Some of the batches of one log."""

    entry: Entry
    log: data.BatchLog
    numbers: range
    waypoint: data.Waypoint | None  # Its loader's last, before this log.


class Attempt(NamedTuple):
    reader: data.ReaderInfo
    pieces: list[Piece]

    @property
    def time(self) -> int:
        return self.pieces[-1].entry.time


def batches(
    view: JournalView, *, job: str | None, number: int | None, step: int | None, rank: int | None
) -> list[Batch]:
    """Every time that a rank yielded batch `number`, or the batches of `step`."""
    dispatchers = view.of_role(DISPATCHER)
    view.mention_pruning(dispatchers)
    jobs = _jobs_meant(view, dispatchers, step) if job is None else [job]
    return [batch for each in jobs for batch in _of_job(view, each, number, step, rank)]


def _of_job(
    view: JournalView, job: str, number: int | None, step: int | None, rank: int | None
) -> list[Batch]:
    finder, found = Finder(job, number, step, rank), list[Batch]()
    for stream in view.of_role(DISPATCHER):
        if attempts := list(finder.attempts(stream)):
            found += _describe(stream, attempts, step)
    if not finder.ranks:
        raise subjects.unknown(view, f"job:{job}")
    if rank is not None and rank not in finder.ranks:
        known = listed(map(str, sorted(finder.ranks)))
        raise JournalError(f"job {in_quotes(job)} has no rank {rank}. Its ranks are {known}.")
    lacking = sorted((finder.ranks if rank is None else {rank}) - {batch.rank for batch in found})
    if not found:
        raise JournalError(finder.not_recorded(lacking))
    if lacking:
        view.notice(finder.not_recorded(lacking))
    return sorted(found, key=lambda batch: (batch.rank, batch.replica, batch.attempt, batch.number))


def streams_by_job(view: JournalView, dispatchers: list[Stream]) -> dict[str, list[Stream]]:
    """Where each rank is a job and each node has a stream, few pairs need a search."""
    jobs: dict[str, list[Stream]] = defaultdict(list)
    for stream in dispatchers:
        opened = (entry.message.job for entry in view.find(Search(kinds=["JobOpened"]), [stream]))
        for job in {*earliest(stream).jobs, *opened}:
            jobs[job].append(stream)
    if not jobs:
        raise JournalError("the journal has no jobs, so it has no batches.")
    return dict(sorted(jobs.items()))


def _jobs_meant(view: JournalView, dispatchers: list[Stream], step: int | None) -> list[str]:
    jobs = list(streams_by_job(view, dispatchers))
    if len(jobs) == 1:
        return jobs
    has = f"the journal has {named('job', [*map(brief, jobs)])}"
    if step is None:
        raise JournalError(f"{has}. Name one as the job.")
    # A loader with no job name gets a new one at each start, so one run may be several jobs.
    search = Search(filters={"BatchesRead": lambda e: any(mark.step == step for mark in e.marks)})
    if marking := dict.fromkeys(entry.message.job for entry in view.find(search, dispatchers)):
        return list(marking)
    raise JournalError(
        f"step {step} was not recorded: {has}, and none marked it. Name one to see its steps."
    )


@dataclass
class _Loader:
    """Pairs one loader's marks with its batches. A report lists the two apart, each in order."""

    sequence: int = 0
    mark: data.StepMark | None = None
    step_start: int | None = None  # The first batch of that mark's step.
    waypoint: data.Waypoint | None = None
    unmarked: deque[Piece] = field(default_factory=lambda: deque(maxlen=MOST_LOGS_PER_STEP))

    def take_step(self, entry: Entry, mark: data.StepMark) -> list[Piece]:
        """The batches since the last mark, leaving out any that a rollback undid."""
        last, self.mark = self.mark, mark
        if last is not None and last.batches == mark.batches and last.step < mark.step:
            return []
        pieces, end = self.unmarked, mark.batches
        for count, piece in enumerate(pieces, 1):
            if piece.entry is entry:
                is_last = end - 1 in piece.numbers
            else:  # The mark was made after every batch of earlier reports.
                is_newest = count == len(pieces) or pieces[count].entry is entry
                is_last = is_newest and end == piece.numbers.stop
            if is_last:
                break
        else:
            return []
        taken = [pieces.popleft() for _ in range(count)]
        if end < piece.numbers.stop:
            pieces.appendleft(piece._replace(numbers=range(end, piece.numbers.stop)))
        step = [piece._replace(numbers=range(piece.numbers.start, end))]
        for earlier in reversed(taken[:-1]):
            if earlier.numbers.stop != step[0].numbers.start - step[0].log.skipped:
                break
            step.insert(0, earlier)
        # The last step had two tries at its batches, and its mark was paired with the first.
        began_again = step[0].numbers.start == self.step_start
        if began_again and last is not None and last.step < mark.step and last.batches < end:
            step = [
                each._replace(numbers=range(max(each.numbers.start, last.batches), stop))
                for each in step
                if (stop := each.numbers.stop) > last.batches
            ]
        self.step_start = step[0].numbers.start
        return step


class Finder:
    def __init__(self, job: str, number: int | None, step: int | None, rank: int | None) -> None:
        self.ranks: set[int] = set()
        self.steps_before: list[Attempt] = []  # At the step just before the one wanted.
        # By each loader's key, its last log with a waypoint that is not past the batch wanted.
        self.approaches: dict[int, Attempt] = {}
        self.finished: set[int] = set()  # The keys of loaders that closed between two steps.
        self.job, self._number, self._step, self._rank = job, number, step, rank
        self._recorded: dict[int, tuple[int, int]] = {}  # Each rank's lowest and highest.

    def attempts(self, stream: Stream) -> Iterator[Attempt]:
        readers = {n: r.info for n, r in earliest(stream).readers.items() if r.info.job == self.job}
        self.ranks.update(info.rank for info in readers.values())
        loaders: dict[int, _Loader] = defaultdict(_Loader)
        kinds = ["ReaderOpened", "ReaderClosed", "BatchesRead"]
        for entry in stream.find(Search(subjects=[f"job:{self.job}"], among=kinds)):
            event = entry.message
            if entry.kind == "ReaderOpened":
                readers[event.reader] = event.info
                self.ranks.add(event.info.rank)
            elif entry.kind == "ReaderClosed":
                key = readers[event.reader].key
                if event.reason == event.CLOSED and not loaders[key].unmarked:
                    self.finished.add(key)
            # A loader that had to take its seat again may have sent its last report twice.
            elif self._rank in (None, event.rank):
                info = readers[event.reader]
                if event.sequence > (loader := loaders[info.key]).sequence:
                    loader.sequence = event.sequence
                    yield from self._in_report(entry, info, loader)

    def highest(self, rank: int) -> int:
        return self._recorded.get(rank, (-1, -1))[1]

    def not_recorded(self, ranks: list[int]) -> str:
        wanted, plural = f"batch {self._number}", "batches"
        if self._step is not None:
            wanted, plural = f"step {self._step}", "steps"
        which = named("rank", [str(rank) for rank in ranks])
        opening = f"{wanted} of job {in_quotes(self.job)} was not recorded for {which}."
        bounds = [bound for rank in ranks for bound in self._recorded.get(rank, ())]
        if not bounds:
            hint = "" if self._step is None else " A trainer marks one with loader.mark(step=N)."
            return f"{opening} The journal has no {plural} there.{hint}"
        why = "A loader reports about once a second, so one that is killed loses its last few."
        if (self._number or self._step or 0) < min(bounds):
            why = "Any earlier ones were pruned, or came before the checkpoint that it began from."
        return (
            f"{opening} The journal has {plural} from {min(bounds)} to {max(bounds)} there. {why}"
        )

    def _in_report(self, entry: Entry, info: data.ReaderInfo, loader: _Loader) -> Iterator[Attempt]:
        event, pieces = entry.message, []
        for log in event.logs:
            if numbers := batch_range(log):
                pieces.append(Piece(entry, log, numbers, loader.waypoint))
            loader.waypoint = log.waypoints[-1] if log.waypoints else loader.waypoint
        if (number := self._number) is not None:
            for piece in pieces:
                self._saw(event.rank, piece.numbers[0], piece.numbers[-1])
                if any(waypoint.batches <= number for waypoint in piece.log.waypoints):
                    self.approaches[info.key] = Attempt(info, [piece])
                if number in piece.numbers:
                    yield Attempt(info, [piece._replace(numbers=range(number, number + 1))])
            return
        assert self._step is not None
        loader.unmarked += pieces
        for mark in self._telling_marks(event.marks, loader):
            previous = loader.mark
            if taken := loader.take_step(entry, mark):
                self._saw(event.rank, mark.step, mark.step)
                if mark.step == self._step:
                    yield Attempt(info, taken)
                # A trainer that marks only some steps does not show how many batches one has.
                elif mark.step == self._step - 1 and not (
                    previous and previous.step < mark.step - 1
                ):
                    self.steps_before.append(Attempt(info, taken))

    def _telling_marks(self, marks: Any, loader: _Loader) -> Sequence[data.StepMark]:
        """In a calm report that is far from the step, those at its ends tell as much as all."""
        if len(marks) <= 3:
            return list(marks)
        pairs = itertools.pairwise(piece.numbers for piece in loader.unmarked)
        steps = [mark.step for mark in marks]
        is_calm = all(a.stop == b.start for a, b in pairs) and steps == sorted(steps)
        is_far = self._step is not None and not steps[0] <= self._step <= steps[-1]
        return [marks[0], marks[-2], marks[-1]] if is_calm and is_far else list(marks)

    def _saw(self, rank: int, low: int, high: int) -> None:
        lowest, highest = self._recorded.get(rank, (low, high))
        self._recorded[rank] = min(low, lowest), max(high, highest)


def _describe(stream: Stream, attempts: list[Attempt], step: int | None) -> Iterator[Batch]:
    logs = (piece.log for attempt in attempts for piece in attempt.pieces)
    facts = task_facts(stream, {task for log in logs for made in log.makers for task in made.tasks})
    locators = _locators(stream, {attempt.reader.dataset for attempt in attempts})
    counts: Counter[tuple[int, int]] = Counter()
    for reader, pieces in attempts:
        counts[reader.rank, reader.replica] += 1
        for entry, log, numbers, _ in pieces:
            for number, indices in (each for each in unpack(log) if each[0] in numbers):
                makers = [made.tasks for made in log.makers if made.first_batch <= number][-1:]
                workers = {facts[task].worker or "unknown" for tasks in makers for task in tasks}
                yield Batch(
                    job=reader.job,
                    rank=reader.rank,
                    replica=reader.replica,
                    number=number,
                    attempt=counts[reader.rank, reader.replica],
                    step=step,
                    epoch=log.epoch,
                    host=reader.host,
                    workers=sorted(worker_name(stream, worker) for worker in workers),
                    stream=stream.name,
                    position=entry.position,
                    time=to_datetime(entry.time),
                    records=locators[reader.dataset].records(indices),
                    exact=locators[reader.dataset].is_exact,
                )


class _Locator:
    """Says what a source index stands for, from the journal alone."""

    def __init__(self, source: data.SourceMap, description: str = "") -> None:
        self.source = source
        self.names_prefixes = any(each.HasField("prefixes") for each in (source, *source.sources))
        steps = description.rpartition("; ")[2]
        self.is_exact = not self.names_prefixes and "map_split" not in steps
        self.has_lines = any(each.kind == "lines" for each in (source, *source.sources))
        self.line_counts: dict[int, int] = {}  # By split.
        self._starts = [part.first_index for part in source.parts]
        self._lines_before: dict[int, int | None] = {}
        self._sources = [_Locator(each) for each in source.sources]

    def count_lines(self, counts: Mapping[int, int]) -> None:
        for split, lines in counts.items():
            if self._sources:
                number = bisect.bisect_right(self._starts, split << SPLIT_SHIFT) - 1
                own = split - (self._starts[number] >> SPLIT_SHIFT)
                self._sources[number].line_counts[own] = lines
            else:
                self.line_counts[split] = lines

    def records(self, logged: list[int]) -> list[SourceRecord]:
        return list(map(self.locate, records_named(logged, self.source)))

    def locate(self, index: int) -> SourceRecord:
        if not self._starts:
            return SourceRecord(index=index, where=f"record {index}")
        number = bisect.bisect_right(self._starts, index) - 1
        name, place = self.source.parts[number].name, index - self._starts[number]
        if self._sources:
            record = self._sources[number].locate(place)
            return replace(record, index=index, where=name + record.where)
        (split, line), first = divmod(index, 1 << SPLIT_SHIFT), self._starts[number] >> SPLIT_SHIFT
        if self.source.kind == "row groups":
            place = sum(self.source.split_records[first:split]) + line
        if unit := _UNITS.get(self.source.kind):
            return SourceRecord(index=index, where=f"{brief(name)}, {unit} {place}", file=name)
        if self.source.kind != "lines":
            return SourceRecord(index=index, where=f"{name}, record {place}")
        if split not in self._lines_before:
            counts = [self.line_counts.get(earlier) for earlier in range(first, split)]
            self._lines_before[split] = None if None in counts else sum(filter(None, counts))
        if (before := self._lines_before[split]) is None:
            where = f"line {line + 1} after byte {(split - first) * self.source.split_bytes}"
            return SourceRecord(index=index, where=f"{brief(name)}, {where}", file=name)
        line += before + 1
        return SourceRecord(index=index, where=f"{brief(name)}, line {line}", file=name, line=line)


def _locators(stream: Stream, datasets: set[str]) -> dict[str, _Locator]:
    before = earliest(stream)
    sources = {d: before.datasets[d] for d in datasets if d in before.datasets}
    search = Search(subjects={f"dataset:{d}" for d in datasets}, among=["DatasetRegistered"])
    registrations = stream.find(search)
    while len(sources) < len(datasets) and (entry := next(registrations, None)):
        sources[entry.message.definition.dataset] = entry.message.definition
    found = {d: sources.get(d, data.DatasetDef()) for d in datasets}
    locators = {d: _Locator(each.source_map, each.description) for d, each in found.items()}
    if any(not (each.is_exact or each.names_prefixes) for each in locators.values()):
        stream.view.notice(
            "release 0.1.0 logged these batches, and named only the records that map_split had "
            "just drawn. A batch may also hold earlier records of the same splits."
        )
    if any(locator.has_lines for locator in locators.values()):
        _count_lines(stream, locators)
    return locators


def _count_lines(stream: Stream, locators: dict[str, _Locator]) -> None:
    """Any rank may have counted a split, in any epoch, for any job with the same dataset."""
    datasets = {number: task.dataset for number, task in earliest(stream).tasks.items()}

    def has_counts(event: SplitsReceived) -> bool:
        return bool(event.line_counts)

    search = Search(
        filters={"TaskCreated": lambda e: e.task.dataset in locators, "SplitsReceived": has_counts}
    )
    for entry in stream.find(search):
        event = entry.message
        if entry.kind == "TaskCreated":
            datasets[event.task.task] = event.task.dataset
        elif locator := locators.get(datasets.get(event.task, "")):
            locator.count_lines(event.line_counts)
