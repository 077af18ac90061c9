"""Readers taking and leaving their seats in jobs, and what they report."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from google.protobuf.message import Message

from eventstore.machine import Decision
from eventstore.status import Code, StatusError
from runtime.data.dispatcher.decide import checks, shared_exits, storage
from runtime.data.dispatcher.decide.iterations import closing
from runtime.data.dispatcher.state import Job, State
from runtime.errors import require
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb

Reason = pb.ReaderClosed.Reason


def open_reader(
    state: State, request: data.OpenReaderRequest, now: int
) -> Decision[data.OpenReaderResponse]:
    """Take a seat, and fence off whoever had it. Another layout fences off the whole job."""
    info = data.ReaderInfo()
    info.CopyFrom(request.info)
    info.job = info.job or f"unnamed-{info.key:016x}"
    checks.require_name("a job's name", info.job)
    require(info.rank < request.world_size, "rank must be less than world_size")
    job = state.jobs.get(info.job)
    reply = data.OpenReaderResponse(job=info.job, commits=job.commits if job else [])
    layout = request.fingerprint, request.world_size
    fits = job is not None and (job.fingerprint, job.world_size) == layout
    seat = job.seats.get((info.rank, info.replica)) if job and fits else None
    if seat is not None and seat.key == info.key and seat.reader in state.readers:
        reply.reader, reply.since = seat.reader, seat.since
        return Decision([], reply)
    if job is not None:
        _check_may_join(job, request, fits, seat)
    checks.require_room("open loaders", len(state.readers), checks.MAX_READERS)
    if job is None:
        checks.require_room("jobs", len(state.jobs), checks.MAX_JOBS)

    events: list[Message] = []
    known = state.datasets.get(info.dataset, request.definition)
    require(not known.HasField("stock"), "that dataset is for stock clients")
    if info.dataset not in state.datasets:
        if not request.HasField("definition"):
            return Decision([], data.OpenReaderResponse(needs_definition=True))
        require(request.definition.dataset == info.dataset, "the dataset ids differ")
        events.append(pb.DatasetRegistered(definition=request.definition))
    if job is not None:
        replaced = job.readers & {seat.reader if seat else 0} if fits else job.readers
        events += _leaving(state, sorted(replaced), pb.ReaderClosed.REPLACED, keep=info.dataset)
    # Later than all that it replaces, even if the clock has stepped back.
    info.since = info.since or max(now, _newest_rival(job, fits, seat) if job else 0) + 1
    if not fits:
        opened = pb.JobOpened(job=info.job, fingerprint=layout[0], world_size=layout[1])
        opened.fenced_before = info.since if job else 0
        events.append(opened)
    reply.reader, reply.since = state.last_reader + 1, info.since
    return Decision([*events, pb.ReaderOpened(reader=reply.reader, info=info)], reply)


def _newest_rival(job: Job, fits: bool, seat: pb.Job.Seat | None) -> int:
    """When the last loader came that cannot read beside this one."""
    rivals = [seat] if fits else list(job.seats.values())
    return max([job.fenced_before, *(rival.since for rival in rivals if rival)])


def _check_may_join(
    job: Job, request: data.OpenReaderRequest, fits: bool, seat: pb.Job.Seat | None
) -> None:
    info = request.info
    if job.stock is not None:
        message = f"job {info.job!r} belongs to stock clients. Choose another name."
        raise StatusError(Code.ALREADY_EXISTS, message)
    if 0 < info.since < _newest_rival(job, fits, seat):
        change = "" if fits else ", with another dataset or world size"
        raise StatusError(
            Code.ABORTED,
            f"a newer loader has taken over rank {info.rank} of job {info.job!r}{change}. "
            "Loaders that run side by side need different job names, ranks or replicas, and the "
            "ranks of one job need the same dataset.",
        )
    if job.commits and job.fingerprint != request.fingerprint:
        raise StatusError(
            Code.ALREADY_EXISTS,
            f"job {info.job!r} has committed positions in another dataset: {job.fingerprint}. "
            "Give this one a new job name.",
        )


def close_reader(state: State, request: data.CloseReaderRequest, now: int) -> Decision[data.Done]:
    return Decision(_closing(state, request.reader, pb.ReaderClosed.CLOSED), data.Done())


def abandon(state: State, reader: int, now: int) -> Decision[None]:
    return Decision(_closing(state, reader, pb.ReaderClosed.ABANDONED), None)


def _closing(state: State, number: int, reason: Reason) -> list[Message]:
    if number not in state.readers:
        return []
    name = state.readers[number].info.job
    if (job := state.jobs[name]).stock is not None:
        return shared_exits.leaving(state, state.readers[number], reason)
    events = _leaving(state, [number], reason)
    if job.readers == {number} and not (job.commits or job.has_replaced):
        events.append(pb.JobDropped(job=name))
    return events


def _leaving(state: State, numbers: Iterable[int], reason: Reason, keep: str = "") -> list[Message]:
    events: list[Message] = []
    released: Counter[str] = Counter()
    for reader in (state.readers[number] for number in numbers):
        events += closing(state, data.CloseIterationRequest(iteration=reader.iteration))
        events.append(pb.ReaderClosed(reader=reader.reader, job=reader.info.job, reason=reason))
        released[reader.info.dataset] += 1
    unused = [d for d, count in released.items() if count == state.dataset_readers[d] and d != keep]
    return [*events, *storage.releasing(state, unused, keep)]


def report(state: State, request: data.ReportRequest, now: int) -> Decision[data.Done]:
    reader = checks.find_reader(state, request.reader)
    if request.sequence <= reader.reports:
        return Decision([], data.Done())
    info = reader.info
    sender: dict[str, Any] = {"reader": reader.reader, "job": info.job, "rank": info.rank}
    sender["sequence"] = request.sequence
    events: list[Message] = [pb.MixChanged(change=change, **sender) for change in request.changes]
    if request.HasField("skip"):
        events.append(pb.SkipChanged(skip=request.skip, **sender))
    if request.logs or request.marks:
        events.append(pb.BatchesRead(logs=request.logs, marks=request.marks, **sender))
    return Decision(events, data.Done())


def commit(state: State, request: data.CommitRequest, now: int) -> Decision[data.Done]:
    """Needs a request id, or a late copy could undo a later commit."""
    info = checks.find_reader(state, request.reader).info
    require(
        0 < len(request.state) <= checks.MAX_STATE_BYTES,
        f"a committed position must have 1 to {checks.MAX_STATE_BYTES:,} characters",
    )
    event = pb.PositionCommitted(job=info.job, rank=info.rank, state=request.state)
    return Decision([event], data.Done())
