"""Naming what the data service's events give only as ids."""

import itertools
import re
from collections.abc import Collection
from dataclasses import dataclass
from operator import attrgetter

from runtime.data.dispatcher.state import State
from runtime.data.pipeline.spans import Span
from runtime.replay.storage.search import Search
from runtime.replay.storage.view import STARTED, STOPPED, Entry, Stream
from runtime.replay.text.times import clock
from runtime.replay.text.words import brief, listed, numbered
from runtime.wire.pb import data_pb2 as data

DISPATCHER, DATA_WORKER = "dispatcher", "data-worker"
# A loader shuns a worker for a while, so one that has just come back may still lose its splits.
_SHUNNED_MICROS = 5_000_000


@dataclass
class TaskFacts:
    worker: str = ""  # Its identity.
    created: Entry | None = None
    ended: Entry | None = None


def worker_name(dispatcher: Stream, identity: str) -> str:
    """A data worker's stream name. One that keeps its own journal is known by how it registered."""
    names = dispatcher.view.names_by_identity
    if identity not in names:
        names.update((key, w.info.name) for key, w in earliest(dispatcher).workers.items())
        for entry in dispatcher.find(Search(kinds=["WorkerRegistered"])):
            names.setdefault(entry.message.info.worker, entry.message.info.name)
    return brief(names.setdefault(identity, identity))


def earliest(dispatcher: Stream) -> State:
    """The state at the start of the history that is kept."""
    state: State = dispatcher.earliest_state
    return state


def task_facts(dispatcher: Stream, tasks: Collection[int]) -> dict[int, TaskFacts]:
    before = earliest(dispatcher).tasks
    facts = {task: TaskFacts(before[task].worker if task in before else "") for task in tasks}
    kinds = ["TaskCreated", "TaskCompleted", "TaskRetired"]
    unsettled = set(tasks)
    found = dispatcher.find(Search(subjects={f"task:{task}" for task in tasks}, among=kinds))
    while unsettled and (entry := next(found, None)):
        if entry.kind == "TaskCreated":
            facts[entry.message.task.task] = TaskFacts(entry.message.task.worker, entry)
        else:
            facts[entry.message.task].ended = entry
            unsettled.discard(entry.message.task)
    return facts


def worker_fate(dispatcher: Stream, task: TaskFacts, missed: int) -> str:
    """What the stream of a task's worker, if it is here, shows of when the worker was missed."""
    workers = dispatcher.view.of_role(DATA_WORKER)
    stream = next((stream for stream in workers if stream.identity == task.worker), None)
    if stream is None:
        return ""
    since = max(missed - _SHUNNED_MICROS, task.created.time if task.created else 0)
    before = after = None
    for entry in stream.find(Search(kinds=[STARTED, STOPPED])):
        if entry.time > (since if entry.kind == STARTED else missed):
            after = entry
            break
        before = entry
    if before is not None and before.kind == STOPPED:
        return f"it stopped cleanly at {clock(before.time)}"
    if after is not None:
        return f"it crashed, and restarted at {clock(after.time)}" if after.follows_crash() else ""
    last = stream.entry_at(stream.end)
    if last is None or last.time > missed:
        return ""
    return f"its stream ends at {clock(last.time)} with no clean stop"


def span_of(span: data.Span) -> Span:
    return Span(*(getattr(span, field) for field in Span._fields))


def splits_text(*spans: Span) -> str:
    parts = []
    numbering = attrgetter("epoch", "source", "shares")
    for (epoch, source, shares), some in itertools.groupby(spans, numbering):
        numbers = (range(span.split, span.split + max(1, span.splits)) for span in some)
        of_source = f" of source {source}" if source else ""
        splits = numbered("part" if shares else "split", numbers)
        parts.append(f"{splits} of epoch {epoch}{of_source}")
    return listed(parts)


def is_unnamed(job: str) -> bool:
    """Whether the dispatcher made the name up, for one start of one loader."""
    return bool(re.fullmatch(r"unnamed-[0-9a-f]{16}", job))


def rank_text(info: data.ReaderInfo) -> str:
    return f"rank {info.rank}" + (f", replica {info.replica}" if info.replica else "")


def batch_range(log: data.BatchLog) -> range:
    count = sum(log.sizes.lengths) or len(log.sizes.gaps)
    return range(log.first_batch, log.first_batch + count)
