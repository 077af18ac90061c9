"""What the dispatcher knows, and how each event changes it.

A job has a seat for each rank and replica, and a reader (one loader) sits in each. A reader has
one iteration open at a time: one pass over its plan. It asks for that plan in runs of splits, and
each run is assigned to a task, which is that iteration on one worker.

When the reader has everything, its tasks are acknowledged. Each stays until its worker reports it
completed. A run whose task was retired keeps pointing at it until the run is assigned again.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from eventstore.machine import Machine
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb

SeatKey = tuple[int, int]  # Rank and replica.


@dataclass
class Worker:
    info: data.WorkerInfo
    tasks: set[int] = field(default_factory=set)
    open_runs: int = 0


@dataclass
class Job:
    fingerprint: str
    world_size: int
    seats: dict[SeatKey, pb.Job.Seat] = field(default_factory=dict)
    readers: set[int] = field(default_factory=set)
    # One entry for each world size that still matters, oldest first.
    commits: list[data.Commits] = field(default_factory=list)


@dataclass
class Iteration:
    reader: int
    key: int
    last_run: int = 0
    tasks: dict[str, int] = field(default_factory=dict)  # By worker.
    runs: dict[int, pb.SplitsAssigned] = field(default_factory=dict)


@dataclass
class State:
    last_reader: int = 0
    last_iteration: int = 0
    last_task: int = 0
    tasks_completed: int = 0
    workers: dict[str, Worker] = field(default_factory=dict)
    datasets: dict[str, data.DatasetDef] = field(default_factory=dict)
    dataset_readers: Counter[str] = field(default_factory=Counter)
    jobs: dict[str, Job] = field(default_factory=dict)
    readers: dict[int, pb.Reader] = field(default_factory=dict)
    iterations: dict[int, Iteration] = field(default_factory=dict)
    tasks: dict[int, data.TaskDef] = field(default_factory=dict)


def _capture(state: State) -> Iterator[pb.DispatcherSnapshot]:
    part = pb.DispatcherSnapshot(
        last_reader=state.last_reader,
        last_iteration=state.last_iteration,
        last_task=state.last_task,
        tasks_completed=state.tasks_completed,
        workers=[worker.info for worker in state.workers.values()],
        readers=state.readers.values(),
        tasks=state.tasks.values(),
    )
    for name, job in state.jobs.items():
        part.jobs.add(
            job=name,
            fingerprint=job.fingerprint,
            world_size=job.world_size,
            seats=job.seats.values(),
            commits=job.commits,
        )
    for number, it in state.iterations.items():
        part.iterations.add(iteration=number, reader=it.reader, key=it.key, last_run=it.last_run)
        part.runs.extend(it.runs.values())
    datasets = list(state.datasets.values())

    def parts() -> Iterator[pb.DispatcherSnapshot]:
        yield part
        # Large and never changed, so they are copied later, off the event loop.
        yield from (pb.DispatcherSnapshot(datasets=[definition]) for definition in datasets)

    return parts()


def _restore(parts: Iterator[pb.DispatcherSnapshot]) -> State:
    part = next(parts)
    state = State(part.last_reader, part.last_iteration, part.last_task, part.tasks_completed)
    state.workers = {info.worker: Worker(info) for info in part.workers}
    for job in part.jobs:
        seats = {(seat.rank, seat.replica): seat for seat in job.seats}
        state.jobs[job.job] = Job(job.fingerprint, job.world_size, seats, commits=list(job.commits))
    for reader in part.readers:
        _add_reader(state, reader)
    for it in part.iterations:
        state.iterations[it.iteration] = Iteration(it.reader, it.key, it.last_run)
    for task in part.tasks:
        _add_task(state, task)
    for run in part.runs:
        _splits_assigned(state, run)
    state.datasets = {d.dataset: d for later in parts for d in later.datasets}
    return state


MACHINE = Machine("dispatcher", State, pb.DispatcherSnapshot, _capture, _restore)


# Workers


@MACHINE.applies(pb.WorkerRegistered, lambda e: [f"worker:{e.info.worker}"])
def _worker_registered(state: State, event: pb.WorkerRegistered) -> None:
    state.workers.setdefault(event.info.worker, Worker(event.info)).info = event.info


@MACHINE.applies(pb.WorkerLost, lambda e: [f"worker:{e.worker}"])
def _worker_lost(state: State, event: pb.WorkerLost) -> None:
    del state.workers[event.worker]


# Datasets, jobs and readers


@MACHINE.applies(pb.DatasetRegistered, lambda e: [f"dataset:{e.definition.dataset}"])
def _dataset_registered(state: State, event: pb.DatasetRegistered) -> None:
    state.datasets[event.definition.dataset] = event.definition


@MACHINE.applies(pb.DatasetDropped, lambda e: [f"dataset:{e.dataset}"])
def _dataset_dropped(state: State, event: pb.DatasetDropped) -> None:
    del state.datasets[event.dataset], state.dataset_readers[event.dataset]


@MACHINE.applies(pb.JobOpened, lambda e: [f"job:{e.job}"])
def _job_opened(state: State, event: pb.JobOpened) -> None:
    commits = state.jobs[event.job].commits if event.job in state.jobs else []
    state.jobs[event.job] = Job(event.fingerprint, event.world_size, commits=commits)


@MACHINE.applies(pb.JobDropped, lambda e: [f"job:{e.job}"])
def _job_dropped(state: State, event: pb.JobDropped) -> None:
    del state.jobs[event.job]


@MACHINE.applies(pb.ReaderOpened, lambda e: [f"reader:{e.reader}", f"job:{e.info.job}"])
def _reader_opened(state: State, event: pb.ReaderOpened) -> None:
    info = event.info
    state.last_reader = event.reader
    state.jobs[info.job].seats[info.rank, info.replica] = pb.Job.Seat(
        rank=info.rank, replica=info.replica, key=info.key, reader=event.reader
    )
    _add_reader(state, pb.Reader(reader=event.reader, info=info))


def _add_reader(state: State, reader: pb.Reader) -> None:
    state.readers[reader.reader] = reader
    state.jobs[reader.info.job].readers.add(reader.reader)
    state.dataset_readers[reader.info.dataset] += 1


@MACHINE.applies(pb.ReaderClosed, lambda e: [f"reader:{e.reader}", f"job:{e.job}"])
def _reader_closed(state: State, event: pb.ReaderClosed) -> None:
    state.dataset_readers[state.readers.pop(event.reader).info.dataset] -= 1
    state.jobs[event.job].readers.remove(event.reader)


@MACHINE.applies(pb.PositionCommitted, lambda e: [f"job:{e.job}"])
def _position_committed(state: State, event: pb.PositionCommitted) -> None:
    job = state.jobs[event.job]
    if not job.commits or job.commits[-1].world_size != job.world_size:
        job.commits.append(data.Commits(world_size=job.world_size))
    job.commits[-1].states[event.rank] = event.state
    # Older entries only say where a rank starts that has not committed since the job was resized.
    if len(job.commits[-1].states) == job.world_size:
        del job.commits[:-1]


@MACHINE.applies(pb.BatchesRead, lambda e: [f"reader:{e.reader}", f"job:{e.job}"])
def _batches_read(state: State, event: pb.BatchesRead) -> None:
    state.readers[event.reader].reports = event.sequence


# Iterations, tasks and runs


@MACHINE.applies(pb.IterationOpened, lambda e: [f"iteration:{e.iteration}", f"job:{e.job}"])
def _iteration_opened(state: State, event: pb.IterationOpened) -> None:
    state.last_iteration = event.iteration
    state.iterations[event.iteration] = Iteration(event.reader, event.key)
    reader = state.readers[event.reader]
    reader.iterations, reader.iteration = event.number, event.iteration


@MACHINE.applies(pb.IterationClosed, lambda e: [f"iteration:{e.iteration}", f"job:{e.job}"])
def _iteration_closed(state: State, event: pb.IterationClosed) -> None:
    iteration = state.iterations.pop(event.iteration)
    state.readers[iteration.reader].iteration = 0
    for run in iteration.runs.values():
        _count_run(state, run, -1)


@MACHINE.applies(
    pb.TaskCreated,
    lambda e: [f"task:{e.task.task}", f"worker:{e.task.worker}", f"iteration:{e.task.iteration}"],
)
def _task_created(state: State, event: pb.TaskCreated) -> None:
    state.last_task = event.task.task
    _add_task(state, event.task)


def _add_task(state: State, task: data.TaskDef) -> None:
    state.tasks[task.task] = task
    state.workers[task.worker].tasks.add(task.task)
    if task.iteration in state.iterations:
        state.iterations[task.iteration].tasks[task.worker] = task.task


@MACHINE.applies(pb.TaskAcknowledged, lambda e: [f"task:{e.task}"])
def _task_acknowledged(state: State, event: pb.TaskAcknowledged) -> None:
    # A new message, since replies that wait for their commit may hold the old one.
    acknowledged = data.TaskDef(acknowledged=True)
    acknowledged.MergeFrom(state.tasks[event.task])
    state.tasks[event.task] = acknowledged


@MACHINE.applies(pb.TaskCompleted, lambda e: [f"task:{e.task}", f"worker:{e.worker}"])
def _task_completed(state: State, event: pb.TaskCompleted) -> None:
    state.tasks_completed += 1
    _remove_task(state, event.task)


@MACHINE.applies(pb.TaskRetired, lambda e: [f"task:{e.task}", f"worker:{e.worker}"])
def _task_retired(state: State, event: pb.TaskRetired) -> None:
    _remove_task(state, event.task)


def _remove_task(state: State, number: int) -> None:
    task = state.tasks.pop(number)
    worker = state.workers[task.worker]
    worker.tasks.remove(number)
    if (iteration := state.iterations.get(task.iteration)) is not None:
        del iteration.tasks[task.worker]
        worker.open_runs -= sum(run.task == number for run in iteration.runs.values())


@MACHINE.applies(pb.SplitsAssigned, lambda e: [f"iteration:{e.iteration}", f"task:{e.task}"])
def _splits_assigned(state: State, event: pb.SplitsAssigned) -> None:
    iteration = state.iterations[event.iteration]
    if event.run in iteration.runs:
        _count_run(state, iteration.runs[event.run], -1)
    iteration.runs[event.run] = event
    iteration.last_run = max(iteration.last_run, event.run)
    _count_run(state, event, 1)


@MACHINE.applies(pb.SplitsReceived, lambda e: [f"iteration:{e.iteration}", f"task:{e.task}"])
def _splits_received(state: State, event: pb.SplitsReceived) -> None:
    _count_run(state, state.iterations[event.iteration].runs.pop(event.run), -1)


def _count_run(state: State, run: pb.SplitsAssigned, change: int) -> None:
    if (task := state.tasks.get(run.task)) is not None:
        state.workers[task.worker].open_runs += change
