"""Reading the dispatcher's stream: jobs, their readers, and the splits that they ask for."""

import dataclasses
import itertools
import re
from collections import deque

from google.protobuf.message import Message

from eventstore.errors import JournalError
from runtime.data.dispatcher.state import MACHINE, State
from runtime.data.pipeline.spans import Span
from runtime.replay.results import Level
from runtime.replay.roles import stock_data
from runtime.replay.roles.base import BarEdge, Role
from runtime.replay.roles.data_names import (
    TaskFacts,
    batch_range,
    earliest,
    rank_text,
    span_of,
    splits_text,
    task_facts,
    worker_fate,
    worker_name,
)
from runtime.replay.roles.rules import AuditContext, Rules
from runtime.replay.roles.story_builder import StoryBuilder
from runtime.replay.storage.search import Search
from runtime.replay.storage.view import Entry, Stream
from runtime.replay.text.times import clock
from runtime.replay.text.words import brief, counted, first_line, in_quotes, listed, numbered
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb

MOST_ASSIGNMENTS = 12  # In the story of a split, over all epochs.
_ENDLESS = 1 << 64
_NOTABLE = ("JobWarning", "SplitsOrphaned", "SkipChanged", "PoolResized")
_CLOSINGS = {
    pb.ReaderClosed.CLOSED: "closed",
    pb.ReaderClosed.REPLACED: "was replaced by a newer loader",
    pb.ReaderClosed.ABANDONED: "went silent, and was collected",
}
_RETIREMENTS = {
    "ITERATION_CLOSED": "its iteration was closed",
    "WORKER_LOST": "its worker was lost",
    "WORKER_RESTARTED": "its worker restarted",
    "REMOVED_BY_CONSUMERS": "its consumers removed it",
}


def sentence(event: Message, entry: Entry) -> str | None:
    return _of_work(event, entry) or _of_jobs(event) or stock_data.sentence(event, entry)


def retirement(event: pb.TaskRetired) -> str:
    return _RETIREMENTS[pb.TaskRetired.Reason.Name(event.reason)]


def _run(event: pb.SplitsAssigned | pb.SplitsReceived) -> str:
    return f"Run {event.run} of iteration {event.iteration}"


def _of_work(event: Message, entry: Entry) -> str | None:
    match event:
        case pb.SplitsAssigned():
            run = f"{_run(event)} ({splits_text(span_of(event.span))})"
            moved = event.moved_from_task and f"moved from task {event.moved_from_task}"
            return f"{run} {moved or 'went'} to task {event.task}"
        case pb.SplitsReceived():
            outputs = counted(event.outputs, "element")
            return f"{_run(event)} arrived from task {event.task}: {outputs}"
        case pb.TaskCreated():
            task, worker = event.task, worker_name(entry.stream, event.task.worker)
            return f"Task {task.task} was created on {worker} for iteration {task.iteration}"
        case pb.TaskAcknowledged():
            return f"The reader of task {event.task} has all that it wants from it"
        case pb.TaskCompleted():
            worker = worker_name(entry.stream, event.worker)
            return f"Task {event.task} was counted complete, on the report of {worker}"
        case pb.TaskRetired():
            worker = worker_name(entry.stream, event.worker)
            return f"Task {event.task} on {worker} was retired, because {retirement(event)}"
        case pb.WorkerRegistered():
            return f"Worker {brief(event.info.name)} registered at {brief(event.info.address)}"
        case pb.PoolResized():
            change = f"went from {event.before:,} to {counted(event.size, 'worker')}"
            return f"Pool {in_quotes(event.pool)} {change}, since {first_line(event.reason)}"
        case pb.WorkerLeaving():
            return f"Worker {brief(event.name)} is no longer needed, and hands on its runs"
        case pb.WorkerLeft():
            return f"Worker {brief(event.name)} was stopped by its pool"
        case pb.WorkerLost() if event.ended:
            return f"Worker {brief(event.name)} ended {first_line(event.ended)}"
        case pb.WorkerLost():
            cause = entry.record.cause
            return f"Worker {brief(event.name)} was given up for lost{cause and f': {cause}'}"
    return None


def _of_jobs(event: Message) -> str | None:
    match event:
        case pb.BatchesRead():
            read = numbered("batch", map(batch_range, event.logs))
            marks = f", and marked {counted(len(event.marks), 'step')}" if event.marks else ""
            return f"Rank {event.rank} of job {in_quotes(event.job)} read {read}{marks}"
        case pb.MixChanged():
            change, who = event.change, f"Rank {event.rank} of job {in_quotes(event.job)}"
            mixes = f"from {in_quotes(change.before)} to {in_quotes(change.after)}"
            return f"{who} changed its mix at batch {change.batches}, {mixes}"
        case pb.SkipChanged():
            records = [range(record, record + 1) for record in event.skip.records]
            batches = [range(part.start, part.stop) for part in event.skip.batches]
            kinds = {"record": records, "batch": batches}
            what = ", and ".join(numbered(*pair) for pair in kinds.items() if pair[1]) or "nothing"
            return f"Rank {event.rank} of job {in_quotes(event.job)} now leaves out {what}"
        case pb.DatasetRegistered():
            dataset, description = event.definition.dataset, event.definition.description
            return f"Dataset {brief(dataset[:12])} was registered: {first_line(description)}"
        case pb.DatasetDropped(on_request=True):
            return f"Dataset {brief(event.dataset[:12])} was deleted, on request"
        case pb.DatasetDropped():
            return f"Dataset {brief(event.dataset[:12])} was dropped, since nobody reads it"
        case pb.JobOpened():
            ranks = (
                f"with {counted(event.world_size, 'rank')}"
                if event.world_size
                else "for stock clients"
            )
            return f"Job {in_quotes(event.job)} opened {ranks}"
        case pb.JobDropped(on_request=True):
            return f"Job {in_quotes(event.job)} was deleted with its commits, on request"
        case pb.JobDropped():
            return f"Job {in_quotes(event.job)} was forgotten, having no readers and no commits"
        case pb.ReaderOpened():
            info, host = event.info, event.info.host and f" on {brief(event.info.host)}"
            seat = f"{rank_text(info)} of job {in_quotes(info.job)}"
            return f"Reader {event.reader} opened{host} as {seat}"
        case pb.ReaderClosed():
            return f"Reader {event.reader} of job {in_quotes(event.job)} {_CLOSINGS[event.reason]}"
        case pb.PositionCommitted():
            return f"Rank {event.rank} of job {in_quotes(event.job)} committed its position"
        case pb.IterationOpened():
            by = f" for reader {event.reader}" if event.reader else ""
            start = f", at {splits_text(span_of(event.plan[0]).first(1))}" if event.plan else ""
            return f"Iteration {event.iteration} of job {in_quotes(event.job)} began{by}{start}"
        case pb.IterationClosed():
            iteration = f"Iteration {event.iteration} of job {in_quotes(event.job)}"
            if event.outcome == data.OUTCOME_FAILED:
                why = first_line(event.failure.message) or "no reason was given"
                return f"{iteration} failed: {why}"
            return f"{iteration} {'finished' if event.outcome else 'was stopped'}"
    return None


# The story of a job


@dataclasses.dataclass
class _Rank:
    rank: int
    replica: int
    host: str = ""
    last_batch: int | None = None
    last_step: int | None = None
    waited_seconds: float = 0.0
    rollbacks: int = 0
    status: str = "open"
    last_heard: str = ""

    def read(self, event: pb.BatchesRead) -> list[int]:
        """Returns the batches to which it went back."""
        returns = []
        for log in event.logs:
            if self.last_batch is not None and log.first_batch <= self.last_batch:
                returns.append(log.first_batch)
            self.last_batch = batch_range(log).stop - 1
            self.waited_seconds += log.waited_us / 1e6
        self.rollbacks += len(returns)
        self.last_step = event.marks[-1].step if event.marks else self.last_step
        return returns


def _job_story(story: StoryBuilder, job: str) -> None:
    for stream in story.view.of_role(MACHINE.role):
        ranks: dict[tuple[int, int], _Rank] = {}
        readers = {n: r.info for n, r in earliest(stream).readers.items() if r.info.job == job}
        heard: dict[tuple[int, int], int] = {}
        for entry in story.gather(Search(subjects=[f"job:{job}"], kinds=["PoolResized"]), [stream]):
            event, because = entry.message, ""
            if entry.kind == "PoolResized" and all(r.status != "open" for r in ranks.values()):
                continue
            if entry.kind == "ReaderOpened":
                readers[event.reader] = event.info
            if entry.kind in ("BatchesRead", "ReaderOpened", "ReaderClosed"):
                info = readers[event.reader]
                seat = info.rank, info.replica
                rank = ranks.get(seat) or ranks.setdefault(seat, _Rank(*seat))
                rank.host, heard[seat] = info.host, entry.time
                if entry.kind != "BatchesRead":
                    rank.status = (
                        "open" if entry.kind == "ReaderOpened" else _CLOSINGS[event.reason]
                    )
                elif returns := rank.read(event):
                    because = f"the trainer went back to batch {listed(map(str, returns))}"
            elif entry.kind in _NOTABLE or _is_failure(entry):
                story.summarise(f"At {entry.place}: {entry.sentence()[:-1]}")
            is_routine = entry.kind in ("BatchesRead", "PositionCommitted") and not because
            story.add(entry, because, routine=is_routine)
        for seat, rank in sorted(ranks.items()):
            rank.last_heard, rank.waited_seconds = clock(heard[seat]), round(rank.waited_seconds, 3)
            story.ranks.append(dataclasses.asdict(rank))
            story.ongoing |= rank.status == "open"
        if ranks:
            slowest = max(ranks.values(), key=lambda rank: rank.waited_seconds)
            story.summarise(
                f"{counted(len(ranks), 'rank')} read it. Rank {slowest.rank} waited longest for "
                f"data: {slowest.waited_seconds:g} s"
            )


def _pool_story(story: StoryBuilder, pool: str) -> None:
    sizes = []
    for entry in story.gather(Search(subjects=[f"pool:{pool}"]), story.view.of_role(MACHINE.role)):
        story.add(entry)
        sizes += [entry.message.size] if entry.kind == "PoolResized" else []
    if sizes:
        most = counted(max(sizes), "worker")
        story.summarise(f"It was resized {counted(len(sizes), 'time')}, and had up to {most}")


def _is_failure(entry: Entry) -> bool:
    return entry.kind == "IterationClosed" and entry.message.outcome == data.OUTCOME_FAILED


# The story of a split


def _split_story(story: StoryBuilder, name: str) -> None:
    """`N` or `EPOCH/N`, where splits are numbered in the order of their epoch."""
    parts = re.fullmatch(r"(?:([0-9]{1,20})/)?([0-9]{1,20})", name)
    if parts is None:
        raise JournalError(
            f"{brief(name)} names no split. Write split:NUMBER or split:EPOCH/NUMBER."
        )
    epoch, split = int(parts[1]) if parts[1] else None, int(parts[2])

    def holds(event: pb.SplitsAssigned) -> bool:
        span = event.span
        return (
            span.split <= split <= span.end_split
            and (split < span.end_split or span.end_offset > 0)
            and epoch in (None, span.epoch)
        )

    for stream in story.view.of_role(MACHINE.role):
        story.view.mention_pruning([stream])
        filters = {"SplitsAssigned": holds} | stock_data.split_filters(epoch, split)
        found = deque(enumerate(stream.find(Search(filters=filters))), maxlen=MOST_ASSIGNMENTS)
        if found and found[0][0]:
            story.summarise(
                f"{found[0][0]:,} earlier assignments are left out: ask for split:EPOCH/{split}"
            )
        entries = [entry for _, entry in found]
        tasks = {
            getattr(e.message, name, 0) for e in entries for name in ("task", "moved_from_task")
        }
        facts = task_facts(stream, tasks - {0})
        jobs = _jobs(stream, {e.message.iteration for e in entries if e.kind == "SplitsAssigned"})
        for entry in entries:
            if entry.kind == "SplitsAssigned":
                _tell_assignment(story, entry, facts, jobs.get(entry.message.iteration, ""))
            else:
                stock_data.tell_split(story, entry, facts)


def _jobs(stream: Stream, iterations: set[int]) -> dict[int, str]:
    """Every job has a split of the same number, so each must be told apart."""
    before = earliest(stream)
    readers = {n: before.iterations[n].reader for n in iterations & before.iterations.keys()}
    jobs = {n: before.readers[r].info.job for n, r in readers.items() if r in before.readers}
    search = Search(subjects=[f"iteration:{n}" for n in iterations], among=["IterationOpened"])
    for entry in itertools.islice(stream.find(search), len(iterations) - len(jobs)):
        jobs[entry.message.iteration] = entry.message.job
    return jobs


def _tell_assignment(
    story: StoryBuilder, entry: Entry, facts: dict[int, TaskFacts], job: str
) -> None:
    event, stream = entry.message, entry.stream
    worker = worker_name(stream, facts[event.task].worker)
    where = f"In epoch {event.span.epoch} of job {in_quotes(job)} (iteration {event.iteration}) it"
    if event.moved_from_task:
        old = facts[event.moved_from_task]
        because = why_moved(entry, old)
        story.add(entry, because)
        story.summarise(
            f"{where} moved from {worker_name(stream, old.worker)} to {worker}, because {because}"
        )
    else:
        story.add(entry, f"the reader asked for it, and task {event.task} is on {worker}")
    kinds = ["SplitsAssigned", "SplitsReceived", "IterationClosed"]
    later = stream.find(
        Search(subjects=[f"iteration:{event.iteration}"], among=kinds), entry.position
    )
    end = next(
        (e for e in later if e.kind == "IterationClosed" or e.message.run == event.run), None
    )
    if end is None:
        story.summarise(f"{where} was still being read from {worker} when the journal ends")
    elif end.kind != "SplitsAssigned":
        story.add(end)
        outcome = "arrived" if end.kind == "SplitsReceived" else "was not reported to arrive"
        story.summarise(f"{where} {outcome} from {worker}")


def why_moved(move: Entry, old: TaskFacts) -> str:
    worker, ended = worker_name(move.stream, old.worker), old.ended
    if ended is not None and ended.position < move.position:
        why = f"the dispatcher gave {worker} up for lost ({ended.record.cause})"
    else:
        why = f"the loader could not reach {worker}"
    fate = worker_fate(move.stream, old, move.time)
    return f"{why}: {fate}" if fate else why


# The audit


class _Plan:
    """What an iteration has yet to ask for. Its runs must take that in order, and exactly."""

    def __init__(self, spans: list[Span]) -> None:
        self.left = deque(span for span in spans if not span.is_empty)
        self._epoch = max((span.epoch for span in spans), default=-1)

    def take(self, run: Span) -> list[Span] | None:
        """The spans that the run passes over, or None if it covers ground a second time."""
        if run.epoch > self._epoch:  # A reader that repeats goes on to its share of the next.
            self._epoch = run.epoch
            self.left.append(run._replace(end_split=_ENDLESS))
        holding = (s for s in self.left if s.epoch == run.epoch and s.start <= run.start < s.end)
        if (span := next(holding, None)) is None:
            return None
        passed = list(iter(self.left.popleft, span))
        passed.append(span._replace(end_split=run.split, end_offset=run.offset))
        if run.end < span.end:
            self.left.appendleft(span._replace(split=run.end_split, offset=run.end_offset))
        return [span for span in passed if not span.is_empty and span.end_split != _ENDLESS]


class _Splits(Rules):
    kinds = ("IterationOpened", "IterationClosed", "SplitsAssigned", "WorkerLost")

    def __init__(self, audit: AuditContext) -> None:
        super().__init__(audit)
        self._plans: dict[tuple[Stream, int], _Plan] = {}

    def see(self, entry: Entry, state: State) -> None:
        event = entry.message
        if entry.kind == "SplitsAssigned":
            self._assigned(entry, event, state)
        elif entry.kind == "IterationOpened":
            if not event.lanes:  # Lanes have no one order to hold their runs to.
                self._plans[entry.stream, event.iteration] = _Plan([*map(span_of, event.plan)])
        elif entry.kind == "IterationClosed":
            self._closed(entry, event, state)
        else:
            self.audit.add("note", "worker-lost", entry, entry.sentence(), f"worker:{event.name}")

    def conclude(self) -> None:
        for stream, ending in self.audit.ended(MACHINE.role):
            if iterations := ending.state.iterations.values():
                runs = counted(sum(len(iteration.runs) for iteration in iterations), "run")
                message = (
                    f"The stream ends with {counted(len(iterations), 'iteration')} and {runs} open"
                )
                self.audit.add("in flight", "open-iteration", stream, message)

    def _assigned(self, entry: Entry, event: pb.SplitsAssigned, state: State) -> None:
        run, plan = span_of(event.span), self._plans.get((entry.stream, event.iteration))
        if event.run in state.iterations[event.iteration].runs:
            self._about(run, "note", "split-moved", entry, entry.sentence())
        elif plan is not None:
            if (passed := plan.take(run)) is None:
                message = (
                    f"Iteration {event.iteration} took {splits_text(run)} again, or beyond its plan"
                )
                self._about(run, "fault", "split-repeated", entry, message)
            for span in passed or ():
                message = f"Iteration {event.iteration} passed over {splits_text(span)}"
                self._about(span, "fault", "split-lost", entry, message)

    def _closed(self, entry: Entry, event: pb.IterationClosed, state: State) -> None:
        plan = self._plans.pop((entry.stream, event.iteration), None)
        if event.outcome == data.OUTCOME_FAILED:
            self.audit.add("note", "iteration-failed", entry, entry.sentence(), f"job:{event.job}")
        runs = state.iterations[event.iteration].runs.values()
        unread = [] if plan is None else [*(span_of(run.span) for run in runs), *plan.left]
        unread = [span for span in unread if span.end_split != _ENDLESS]
        if event.outcome == data.OUTCOME_FINISHED and unread:
            message = (
                f"Iteration {event.iteration} finished without all of "
                f"{splits_text(*unread)}. Only drop_last=True should do that"
            )
            self._about(unread[0], "note", "split-unread", entry, message)

    def _about(self, span: Span, level: Level, rule: str, entry: Entry, message: str) -> None:
        self.audit.add(level, rule, entry, message, f"split:{span.epoch}/{span.split}")


def _reader_ended(event: pb.ReaderClosed, state: State) -> list[BarEdge]:
    label = _reader_label(event.reader, state.readers[event.reader].info)
    return [BarEdge(label, _CLOSINGS[event.reason], event.reason == pb.ReaderClosed.ABANDONED)]


def _reader_label(reader: int, info: data.ReaderInfo) -> str:
    return f"job {brief(info.job)}, {rank_text(info)} (reader {reader})"


ROLE = Role(
    machine=MACHINE,
    sentence=sentence,
    stories={"job": _job_story, "pool": _pool_story, "split": _split_story},
    rules=[_Splits, stock_data.StockRules],
    edges={
        "ReaderOpened": lambda event, _: [BarEdge(_reader_label(event.reader, event.info))],
        "ReaderClosed": _reader_ended,
        "TaskCreated": lambda event, _: [BarEdge(f"task {event.task.task}")],
        "TaskCompleted": lambda event, _: [BarEdge(f"task {event.task}", "completed")],
        "TaskRetired": lambda event, _: [
            BarEdge(f"task {event.task}", f"retired: {retirement(event)}", bool(event.reason))
        ],
    },
)
