"""How the events that all clients lead to change the state."""

import copy

from runtime.data.dispatcher.state import sharing_events
from runtime.data.dispatcher.state.machine import MACHINE
from runtime.data.dispatcher.state.model import Iteration, Job, State, Worker, size_of
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb

_UINT64 = 1 << 64  # A wild report must not make `apply` raise.

# Workers


@MACHINE.applies(pb.WorkerRegistered, lambda e: [f"worker:{e.info.worker}"])
def _worker_registered(state: State, event: pb.WorkerRegistered) -> None:
    state.workers.setdefault(event.info.worker, Worker(event.info)).info = event.info


@MACHINE.applies(pb.WorkerLost, lambda e: [f"worker:{e.worker}"])
def _worker_lost(state: State, event: pb.WorkerLost) -> None:
    del state.workers[event.worker]


@MACHINE.applies(pb.PoolResized, lambda e: [f"pool:{e.pool}"])
def _pool_resized(state: State, event: pb.PoolResized) -> None:
    state.pools[event.pool] = event.size
    if not event.size:
        del state.pools[event.pool]


@MACHINE.applies(pb.WorkerLeaving, lambda e: [f"worker:{e.worker}", f"pool:{e.pool}"])
def _worker_leaving(state: State, event: pb.WorkerLeaving) -> None:
    state.workers[event.worker].is_leaving = True


@MACHINE.applies(pb.WorkerLeft, lambda e: [f"worker:{e.worker}", f"pool:{e.pool}"])
def _worker_left(state: State, event: pb.WorkerLeft) -> None:
    del state.workers[event.worker]


# Datasets, jobs and readers


@MACHINE.applies(pb.DatasetRegistered, lambda e: [f"dataset:{e.definition.dataset}"])
def _dataset_registered(state: State, event: pb.DatasetRegistered) -> None:
    state.add_dataset(event.definition)


@MACHINE.applies(pb.DatasetDropped, lambda e: [f"dataset:{e.dataset}"])
def _dataset_dropped(state: State, event: pb.DatasetDropped) -> None:
    del state.datasets[event.dataset], state.dataset_readers[event.dataset]
    del state.dataset_bytes[event.dataset]
    state.compression_disabled.pop(event.dataset, None)


@MACHINE.applies(pb.JobOpened, lambda e: [f"job:{e.job}"])
def _job_opened(state: State, event: pb.JobOpened) -> None:
    commits = state.jobs[event.job].commits if event.job in state.jobs else []
    stock = copy.deepcopy(event.stock) if event.HasField("stock") else None
    state.last_job = max(state.last_job, event.stock.id)
    job = Job(event.fingerprint, event.world_size, commits=commits, stock=stock)
    job.fenced_before, job.has_replaced = event.fenced_before, event.job in state.jobs
    state.add_job(event.job, job)


@MACHINE.applies(pb.JobDropped, lambda e: [f"job:{e.job}"])
def _job_dropped(state: State, event: pb.JobDropped) -> None:
    state.committed_bytes -= size_of(state.jobs[event.job].commits)
    if (stock := state.jobs.pop(event.job).stock) is not None:
        del state.job_names[stock.id]


@MACHINE.applies(pb.ReaderOpened, lambda e: [f"reader:{e.reader}", f"job:{e.info.job}"])
def _reader_opened(state: State, event: pb.ReaderOpened) -> None:
    info = event.info
    state.last_reader = event.reader
    if (job := state.jobs[info.job]).stock is None:
        job.seats[info.rank, info.replica] = pb.Job.Seat(
            rank=info.rank,
            replica=info.replica,
            key=info.key,
            reader=event.reader,
            since=info.since,
        )
    state.add_reader(pb.Reader(reader=event.reader, info=info, iteration=event.iteration))


@MACHINE.applies(pb.ReaderClosed, lambda e: [f"reader:{e.reader}", f"job:{e.job}"])
def _reader_closed(state: State, event: pb.ReaderClosed) -> None:
    reader = state.readers.pop(event.reader)
    state.dataset_readers[reader.info.dataset] -= 1
    if reader.iteration:
        state.iterations[reader.iteration].readers.remove(event.reader)
    state.jobs[event.job].readers.remove(event.reader)
    state.jobs[event.job].has_replaced |= event.reason == pb.ReaderClosed.REPLACED


@MACHINE.applies(pb.PositionCommitted, lambda e: [f"job:{e.job}"])
def _position_committed(state: State, event: pb.PositionCommitted) -> None:
    job = state.jobs[event.job]
    if not job.commits or job.commits[-1].world_size != job.world_size:
        job.commits.append(data.Commits(world_size=job.world_size))
    positions = job.commits[-1].states
    state.committed_bytes += len(event.state) - len(positions.get(event.rank, ""))
    positions[event.rank] = event.state
    # Older entries only say where a rank starts that has not committed since the job was resized.
    if len(positions) == job.world_size:
        state.committed_bytes -= size_of(job.commits[:-1])
        del job.commits[:-1]


@MACHINE.applies(pb.MixChanged, lambda e: [f"reader:{e.reader}", f"job:{e.job}"])
def _mix_changed(state: State, event: pb.MixChanged) -> None:
    state.readers[event.reader].reports = event.sequence


@MACHINE.applies(pb.SkipChanged, lambda e: [f"reader:{e.reader}", f"job:{e.job}"])
def _skip_changed(state: State, event: pb.SkipChanged) -> None:
    state.readers[event.reader].reports = event.sequence


@MACHINE.applies(pb.BatchesRead, lambda e: [f"reader:{e.reader}", f"job:{e.job}"])
def _batches_read(state: State, event: pb.BatchesRead) -> None:
    reader = state.readers[event.reader]
    reader.reports = event.sequence
    for log in event.logs:
        count = sum(log.sizes.lengths) or len(log.sizes.gaps)
        reader.epoch, reader.batches = log.epoch, (log.first_batch + count) % _UINT64
        reader.waited_us = (reader.waited_us + log.waited_us) % _UINT64


# Iterations, tasks and runs


@MACHINE.applies(pb.IterationOpened, lambda e: [f"iteration:{e.iteration}", f"job:{e.job}"])
def _iteration_opened(state: State, event: pb.IterationOpened) -> None:
    state.last_iteration = event.iteration
    iteration = state.iterations[event.iteration] = Iteration(event.reader, event.key)
    if event.HasField("sharing"):
        sharing_events.share(state, event)
    else:
        iteration.readers.add(event.reader)
        reader = state.readers[event.reader]
        reader.iterations, reader.iteration = event.number, event.iteration


@MACHINE.applies(pb.IterationClosed, lambda e: [f"iteration:{e.iteration}", f"job:{e.job}"])
def _iteration_closed(state: State, event: pb.IterationClosed) -> None:
    iteration = state.iterations.pop(event.iteration)
    for reader in iteration.readers:
        state.readers[reader].iteration = 0
    if event.iteration in state.sharing:
        sharing_events.unshare(state, event)
    for run in iteration.runs.values():
        state.count_run(run, -1)


@MACHINE.applies(
    pb.TaskCreated,
    lambda e: [f"task:{e.task.task}", f"worker:{e.task.worker}", f"iteration:{e.task.iteration}"],
)
def _task_created(state: State, event: pb.TaskCreated) -> None:
    state.last_task = event.task.task
    state.add_task(event.task)
    if event.task.HasField("stock"):
        sharing_events.enlist(state, event.task)


@MACHINE.applies(pb.TaskAcknowledged, lambda e: [f"task:{e.task}"])
def _task_acknowledged(state: State, event: pb.TaskAcknowledged) -> None:
    # A new message, since replies that wait for their commit may hold the old one.
    acknowledged = data.TaskDef(acknowledged=True)
    acknowledged.MergeFrom(state.tasks[event.task])
    state.tasks[event.task] = acknowledged


@MACHINE.applies(pb.TaskCompleted, lambda e: [f"task:{e.task}", f"worker:{e.worker}"])
def _task_completed(state: State, event: pb.TaskCompleted) -> None:
    state.tasks_completed += 1
    if (task := state.tasks[event.task]).HasField("stock"):
        sharing_events.credit(state, task)
    _remove_task(state, event.task)


@MACHINE.applies(pb.TaskRetired, lambda e: [f"task:{e.task}", f"worker:{e.worker}"])
def _task_retired(state: State, event: pb.TaskRetired) -> None:
    _remove_task(state, event.task)


def _remove_task(state: State, number: int) -> None:
    task = state.tasks.pop(number)
    worker = state.workers[task.worker]
    worker.tasks.remove(number)
    if task.HasField("stock"):
        sharing_events.delist(state, task)
    if (iteration := state.iterations.get(task.iteration)) is not None:
        del iteration.tasks[task.worker]
        worker.open_runs -= sum(run.task == number for run in iteration.runs.values())


@MACHINE.applies(pb.SplitsAssigned, lambda e: [f"iteration:{e.iteration}", f"task:{e.task}"])
def _splits_assigned(state: State, event: pb.SplitsAssigned) -> None:
    state.add_run(event)


@MACHINE.applies(pb.SplitsReceived, lambda e: [f"iteration:{e.iteration}", f"task:{e.task}"])
def _splits_received(state: State, event: pb.SplitsReceived) -> None:
    state.count_run(state.iterations[event.iteration].runs.pop(event.run), -1)
