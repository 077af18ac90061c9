"""The state as a snapshot, and back."""

import itertools
from collections.abc import Iterator

from eventstore.machine import Machine
from runtime.data.dispatcher.state.model import Iteration, Job, State, Worker
from runtime.wire.pb import dispatcher_events_pb2 as pb


def _capture(state: State) -> Iterator[pb.DispatcherSnapshot]:
    part = pb.DispatcherSnapshot(
        last_reader=state.last_reader,
        last_iteration=state.last_iteration,
        last_task=state.last_task,
        tasks_completed=state.tasks_completed,
        workers=[worker.info for worker in state.workers.values()],
        readers=state.readers.values(),
        tasks=state.tasks.values(),
        last_job=state.last_job,
        compression_disabled=state.compression_disabled,
        pools=state.pools,
        leaving_workers=[key for key, worker in state.workers.items() if worker.is_leaving],
    )
    for name, job in state.jobs.items():
        part.jobs.add(
            job=name,
            fingerprint=job.fingerprint,
            world_size=job.world_size,
            seats=job.seats.values(),
            commits=job.commits,
            stock=job.stock,
            fenced_before=job.fenced_before,
            has_replaced=job.has_replaced,
        )
    for number, it in state.iterations.items():
        part.iterations.add(
            iteration=number,
            reader=it.reader,
            key=it.key,
            last_run=it.last_run,
            sharing=state.sharing.get(number),
        )
        part.runs.extend(it.runs.values())
    # Large and never changed, so they are copied later, off the event loop.
    later = (pb.DispatcherSnapshot(datasets=[each]) for each in list(state.datasets.values()))
    return itertools.chain([part], later)


def _restore(parts: Iterator[pb.DispatcherSnapshot]) -> State:
    part = next(parts)
    state = State(part.last_reader, part.last_iteration, part.last_task, part.tasks_completed)
    state.last_job, state.compression_disabled = part.last_job, dict(part.compression_disabled)
    state.workers = {info.worker: Worker(info) for info in part.workers}
    state.pools = dict(part.pools)
    for key in part.leaving_workers:
        state.workers[key].is_leaving = True
    for saved in part.jobs:
        seats = {(seat.rank, seat.replica): seat for seat in saved.seats}
        job = Job(saved.fingerprint, saved.world_size, seats, commits=list(saved.commits))
        job.stock = saved.stock if saved.HasField("stock") else None
        job.fenced_before, job.has_replaced = saved.fenced_before, saved.has_replaced
        state.add_job(saved.job, job)
    for it in part.iterations:
        state.iterations[it.iteration] = Iteration(it.reader, it.key, it.last_run)
        if it.HasField("sharing"):
            state.sharing[it.iteration] = it.sharing
    for reader in part.readers:
        state.add_reader(reader)
    for task in part.tasks:
        state.add_task(task)
    for run in part.runs:
        state.add_run(run)
    for later in parts:
        for definition in later.datasets:
            state.add_dataset(definition)
    return state


MACHINE = Machine("dispatcher", State, pb.DispatcherSnapshot, _capture, _restore)
