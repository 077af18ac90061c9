"""Opening and closing iterations, and placing their runs on workers."""

from collections import Counter
from collections.abc import Iterable

from google.protobuf.message import Message

from eventstore.machine import Decision
from eventstore.status import Code, StatusError
from runtime.data.dispatcher.decide.checks import MAX_OPEN_RUNS, find_reader
from runtime.data.dispatcher.state import State
from runtime.errors import require
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb

# One run to compute and one waiting, so that a worker never idles between them.
RUNS_PER_WORKER = 2


def open_iteration(
    state: State, request: data.OpenIterationRequest, now: int
) -> Decision[data.OpenIterationResponse]:
    reader = find_reader(state, request.reader)
    if request.number == reader.iterations and reader.iteration:
        return Decision([], data.OpenIterationResponse(iteration=reader.iteration))
    if request.number <= reader.iterations:
        raise StatusError(Code.NOT_FOUND, f"the reader's iteration {request.number} has ended")
    opened = pb.IterationOpened(
        iteration=state.last_iteration + 1,
        reader=reader.reader,
        job=reader.info.job,
        number=request.number,
        key=request.key,
        plan=request.plan,
        lanes=request.lanes,
    )
    previous = closing(state, data.CloseIterationRequest(iteration=reader.iteration))
    return Decision([*previous, opened], data.OpenIterationResponse(iteration=opened.iteration))


def close_iteration(
    state: State, request: data.CloseIterationRequest, now: int
) -> Decision[data.Done]:
    return Decision(closing(state, request), data.Done())


def closing(state: State, request: data.CloseIterationRequest) -> list[Message]:
    if request.iteration not in state.iterations or request.iteration in state.sharing:
        return []
    receipts = _receipts(state, request.iteration, request.received).values()
    failure = request.failure if request.HasField("failure") else None
    return [*receipts, *ending(state, request.iteration, request.outcome, failure)]


def ending(
    state: State, number: int, outcome: data.Outcome, failure: data.Failure | None = None
) -> list[Message]:
    iteration, sharing = state.iterations[number], state.sharing.get(number)
    events: list[Message] = []
    for worker, task in iteration.tasks.items():
        if outcome == data.OUTCOME_FINISHED:
            events.append(pb.TaskAcknowledged(task=task))
        else:
            events.append(pb.TaskRetired(task=task, worker=worker))
    job = sharing.job if sharing else state.readers[iteration.reader].info.job
    return [
        *events,
        pb.IterationClosed(iteration=number, job=job, outcome=outcome, failure=failure),
    ]


def advance(state: State, request: data.AdvanceRequest, now: int) -> Decision[data.AdvanceResponse]:
    """Note the runs that the reader has received, and say where each wanted one is computed."""
    iteration = state.iterations.get(request.iteration)
    if iteration is None or request.iteration in state.sharing:
        raise StatusError(Code.NOT_FOUND, f"iteration {request.iteration} is not open")
    receipts = _receipts(state, request.iteration, request.received)
    # A run below the last that is no longer listed was received, and this request is a late copy.
    wanted = {
        want.run: want
        for want in request.wanted
        if want.run not in receipts
        and (want.run in iteration.runs or want.run > iteration.last_run)
    }
    require(
        len((iteration.runs.keys() - receipts.keys()) | wanted.keys()) <= MAX_OPEN_RUNS,
        f"a reader may have {MAX_OPEN_RUNS} runs open",
    )
    workers = [key for key, worker in state.workers.items() if not worker.info.HasField("stock")]
    workers = [key for key in workers if not state.workers[key].is_leaving] or workers
    share = -(-RUNS_PER_WORKER * len(workers) // (len(state.iterations) - len(state.sharing)))
    reply = data.AdvanceResponse(parallelism=max(RUNS_PER_WORKER, share))
    placer = _Placer(state, request, workers, receipts.keys())
    if workers:
        reply.placements.extend(placer.place(run, wanted[run]) for run in sorted(wanted))
    return Decision([*receipts.values(), *placer.events], reply)


def _receipts(
    state: State, iteration: int, received: Iterable[data.AdvanceRequest.Received]
) -> dict[int, pb.SplitsReceived]:
    runs = state.iterations[iteration].runs
    return {
        r.run: pb.SplitsReceived(
            iteration=iteration,
            run=r.run,
            task=runs[r.run].task,
            outputs=r.outputs,
            line_counts=r.line_counts,
        )
        for r in received
        if r.run in runs
    }


class _Placer:
    """Places one request's runs, keeping count of what it has decided so far."""

    def __init__(
        self,
        state: State,
        request: data.AdvanceRequest,
        workers: list[str],
        received: Iterable[int],
    ) -> None:
        self.events: list[Message] = []
        self._state = state
        self._number = request.iteration
        self._iteration = state.iterations[request.iteration]
        self._tasks = dict(self._iteration.tasks)
        self._last_task = state.last_task
        # Moving a run costs only its computing again, so the reader's word is reason enough.
        unreachable = set(request.unreachable_workers)
        self._usable = [worker for worker in workers if worker not in unreachable] or workers
        self._load = Counter(map(self._worker_of, self._iteration.runs.keys() - set(received)))

    def place(self, run: int, want: data.AdvanceRequest.Wanted) -> data.AdvanceResponse.Placement:
        worker, usable = self._worker_of(run), self._usable
        if want.worker in usable:
            usable = [want.worker]
        if worker is None or worker not in usable:
            worker = self._least_busy(run, usable)
            self._load[worker] += 1
            task, before = self._task_on(worker), self._iteration.runs.get(run)
            self.events.append(
                pb.SplitsAssigned(
                    iteration=self._number,
                    run=run,
                    span=want.span,
                    task=task,
                    moved_from_task=before.task if before else 0,
                )
            )
        address = self._state.workers[worker].info.transfer_address
        return data.AdvanceResponse.Placement(
            run=run, task=self._tasks[worker], worker=worker, address=address
        )

    def _worker_of(self, run: int) -> str | None:
        assigned = self._iteration.runs.get(run)
        task = assigned and self._state.tasks.get(assigned.task)
        return task.worker if task else None

    def _least_busy(self, run: int, usable: list[str]) -> str:
        # This reader's own load comes first: others' runs may belong to a trainer that has died.
        turn = (self._number + run) % len(usable)
        return min(
            usable[turn:] + usable[:turn],
            key=lambda worker: (self._load[worker], self._state.workers[worker].open_runs),
        )

    def _task_on(self, worker: str) -> int:
        if worker not in self._tasks:
            self._last_task = self._tasks[worker] = self._last_task + 1
            task = data.TaskDef(
                task=self._last_task,
                iteration=self._number,
                worker=worker,
                dataset=self._state.readers[self._iteration.reader].info.dataset,
                key=self._iteration.key,
            )
            self.events.append(pb.TaskCreated(task=task))
        return self._tasks[worker]
