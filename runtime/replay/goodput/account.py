"""The answer: each job's shares of time, its interruptions, and the ranks that held it up."""

from collections.abc import Iterator

from eventstore.errors import JournalError
from runtime.replay.goodput.causes import Cause, absences, cause_of
from runtime.replay.goodput.halts import Halt, halts
from runtime.replay.goodput.ledger import Ledger, in_seconds
from runtime.replay.goodput.regroupings import with_rounds
from runtime.replay.goodput.stints import JobRecord, read_jobs
from runtime.replay.results import Goodput, Interruption, SlowRank
from runtime.replay.storage.view import JournalView
from runtime.replay.text.times import to_datetime
from runtime.replay.text.words import brief, suggestion

MOST_SLOW_RANKS = 5
_NOTABLE_SHARE = 0.005  # Of the wall time, for a rank to count as slow.


def goodput(view: JournalView, job: str | None = None) -> list[Goodput]:
    """Of one job, or of all that read a batch, the longest first."""
    jobs = read_jobs(view)
    if job is not None:
        names = [each.name for each in jobs]
        if job not in names:
            raise JournalError(f"no job {brief(job)} has read a batch.{suggestion(job, names)}")
        jobs = [jobs[names.index(job)]]
    return sorted((_account(view, each) for each in jobs), key=lambda each: each.start - each.end)


def _account(view: JournalView, job: JobRecord) -> Goodput:
    halted = with_rounds(view, job, halts(job))
    ledger = Ledger(job, halted)
    found = [*_of_trainers(halted, ledger), *_of_servers(view, job, halted, ledger)]
    slowest = sorted(ledger.waited_for().items(), key=lambda pair: -pair[1])[:MOST_SLOW_RANKS]
    return Goodput(
        job=job.name,
        start=to_datetime(ledger.start),
        end=to_datetime(round(ledger.end)),
        seconds=ledger.seconds(),
        interruptions=sorted(found, key=lambda each: each.time),
        waited_for=[
            SlowRank(rank=seat[0], host=job.stints[seat][-1].loader.host, seconds=in_seconds(wait))
            for seat, wait in slowest
            if wait > _NOTABLE_SHARE * (ledger.end - ledger.start)
        ],
    )


def _of_trainers(halted: list[Halt], ledger: Ledger) -> Iterator[Interruption]:
    next_stop = ledger.end
    for halt in reversed(halted):
        cost, repeated = 0.0, 0
        if halt.holds_up_job:
            catching_up = ledger.repeating(halt.resumed_at, min(halt.caught_up_at, next_stop))
            cost, next_stop = halt.resumed_at - halt.stopped_at + catching_up, halt.stopped_at
            repeated = halt.batches_repeated
        yield _interruption(cause_of(halt), halt.stopped_at, cost, repeated)


def _of_servers(
    view: JournalView, job: JobRecord, halted: list[Halt], ledger: Ledger
) -> Iterator[Interruption]:
    """Servers that ended and came back with the trainers are no interruption of their own."""
    counted_until = ledger.start
    for absence in sorted(absences(view, job), key=lambda each: each.start):
        is_in_halt = any(h.stopped_at < absence.end <= h.resumed_at for h in halted)
        if ledger.start < absence.start < ledger.end and not is_in_halt:
            cost = ledger.unusual_waiting(max(absence.start, counted_until), absence.felt_until)
            counted_until = max(counted_until, absence.felt_until)
            yield _interruption(absence.cause, absence.start, cost)


def _interruption(cause: Cause, time: float, cost: float, repeated: int = 0) -> Interruption:
    return Interruption(
        time=to_datetime(round(time)),
        cause=f"{cause.words}.",
        ranks=cause.ranks,
        hosts=cause.hosts,
        seconds=in_seconds(cost),
        batches_repeated=repeated,
        event=cause.event.place if cause.event else "",
    )
