"""The tables, and the indexes that are derived from them."""

from collections import Counter
from dataclasses import dataclass, field

from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb
from runtime.wire.pb.stock_data_pb2 import JobRequest

SeatKey = tuple[int, int]  # Rank and replica.


@dataclass
class Worker:
    info: data.WorkerInfo
    tasks: set[int] = field(default_factory=set)
    open_runs: int = 0
    is_leaving: bool = False


@dataclass
class Job:
    fingerprint: str
    world_size: int
    seats: dict[SeatKey, pb.Job.Seat] = field(default_factory=dict)
    readers: set[int] = field(default_factory=set)
    # One entry for each world size that still matters, oldest first.
    commits: list[data.Commits] = field(default_factory=list)
    stock: pb.StockJob | None = None
    fenced_before: int = 0
    has_replaced: bool = False  # If so the job is kept, to refuse that loader should it wake.


@dataclass
class Iteration:
    reader: int  # 0 if stock clients share it.
    key: int
    last_run: int = 0
    tasks: dict[str, int] = field(default_factory=dict)  # By worker.
    runs: dict[int, pb.SplitsAssigned] = field(default_factory=dict)
    readers: set[int] = field(default_factory=set)


def size_of(commits: list[data.Commits]) -> int:
    return sum(len(position) for each in commits for position in each.states.values())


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
    last_job: int = 0
    job_names: dict[int, str] = field(default_factory=dict)  # Stock clients know a job by its id.
    sharing: dict[int, pb.Sharing] = field(default_factory=dict)  # By iteration.
    compression_disabled: dict[str, bool] = field(default_factory=dict)
    pools: dict[str, int] = field(default_factory=dict)  # Their sizes.

    # These two follow from the datasets and the jobs.
    dataset_bytes: dict[str, int] = field(default_factory=dict)
    committed_bytes: int = 0

    def add_dataset(self, definition: data.DatasetDef) -> None:
        self.datasets[definition.dataset] = definition
        self.dataset_bytes[definition.dataset] = definition.ByteSize()

    def add_job(self, name: str, job: Job) -> None:
        if name not in self.jobs:  # One that is opened again keeps its commits.
            self.committed_bytes += size_of(job.commits)
        self.jobs[name] = job
        if job.stock is not None:
            self.job_names[job.stock.id] = name

    def add_reader(self, reader: pb.Reader) -> None:
        self.readers[reader.reader] = reader
        self.jobs[reader.info.job].readers.add(reader.reader)
        self.dataset_readers[reader.info.dataset] += 1
        if reader.iteration:
            self.iterations[reader.iteration].readers.add(reader.reader)

    def add_task(self, task: data.TaskDef) -> None:
        self.tasks[task.task] = task
        self.workers[task.worker].tasks.add(task.task)
        if task.iteration in self.iterations:
            self.iterations[task.iteration].tasks[task.worker] = task.task

    def add_run(self, run: pb.SplitsAssigned) -> None:
        iteration = self.iterations[run.iteration]
        if run.run in iteration.runs:
            self.count_run(iteration.runs[run.run], -1)
        iteration.runs[run.run] = run
        iteration.last_run = max(iteration.last_run, run.run)
        self.count_run(run, 1)

    def count_run(self, run: pb.SplitsAssigned, change: int) -> None:
        if (task := self.tasks.get(run.task)) is not None:
            self.workers[task.worker].open_runs += change

    def settings_of(self, iteration: int) -> JobRequest:
        """What the stock clients of a shared iteration asked for."""
        return self.stock_job(self.sharing[iteration].job).settings

    def stock_job(self, name: str) -> pb.StockJob:
        stock = self.jobs[name].stock
        assert stock is not None
        return stock
