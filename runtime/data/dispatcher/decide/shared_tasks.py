"""Which workers have a task in a shared iteration, and when that iteration is over.

`settle` compares what there is with what there should be. It runs whenever a worker or a client
is heard from, so it needs no memory of what changed.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from google.protobuf.message import Message

from eventstore.machine import Decision
from runtime.data.dispatcher.decide.iterations import ending
from runtime.data.dispatcher.state import State
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb


class HeardFrom(NamedTuple):
    """The sender of a heartbeat. A worker's concerns every iteration, and a client's its own."""

    worker: str | None = None
    client: int | None = None


def first_tasks(state: State, number: int, sharing: pb.Sharing) -> list[Message]:
    workers = [worker for worker in state.workers if _can_run(state, worker, sharing)]
    return [*_tasks(state, number, sharing, workers, state.last_task + 1)]


def settle(state: State, heard: HeardFrom, now: int) -> Decision[None]:
    numbers: Iterable[int] = state.sharing
    if heard.client is not None:
        reader = state.readers.get(heard.client)
        numbers = [reader.iteration] if reader and reader.iteration in state.sharing else []
    events: list[Message] = []
    next_task = state.last_task + 1
    for number in numbers:
        sharing = state.sharing[number]
        idle = _idle_workers(state, number, heard.worker)
        created = list(_tasks(state, number, sharing, idle, next_task))
        next_task += len(created)
        events += created or _finishing(state, number)
    return Decision(events, None)


def _can_run(state: State, worker: str, sharing: pb.Sharing) -> bool:
    dataset = state.datasets[state.stock_job(sharing.job).settings.dataset]
    known = state.workers.get(worker)
    return known is not None and known.info.HasField("stock") == dataset.stock.is_graph


def _has_spare_work(sharing: pb.Sharing) -> bool:
    return bool(sharing.shards_left) or (bool(sharing.requeued) and sharing.wants_spare)


def _idle_workers(state: State, number: int, heard: str | None) -> list[str]:
    """A worker gets its first task only when it has just shown that it lives."""
    sharing = state.sharing[number]
    workers = [heard] if heard and heard not in sharing.completed_by else []
    if _has_spare_work(sharing):
        workers += sharing.completed_by
    busy = state.iterations[number].tasks
    return [w for w in workers if w not in busy and _can_run(state, w, sharing)]


def _tasks(
    state: State, number: int, sharing: pb.Sharing, workers: Sequence[str], first_id: int
) -> Iterator[pb.TaskCreated]:
    settings = state.stock_job(sharing.job).settings
    dataset = state.datasets[settings.dataset].stock
    shards = _deal_shards(state, number, sharing, workers) if sharing.shards else None
    for task, worker in enumerate(workers if shards is None else shards, first_id):
        stock = data.StockTask(
            sharding=settings.mode.sharding,
            shard=shards[worker] if shards else 0,
            epoch=max(sharing.repetition - 1, 0),
            splits=0 if dataset.is_graph else dataset.sources[0].count,
        )
        yield pb.TaskCreated(
            task=data.TaskDef(
                task=task, iteration=number, worker=worker, dataset=settings.dataset, stock=stock
            )
        )


def _deal_shards(
    state: State, number: int, sharing: pb.Sharing, workers: Sequence[str]
) -> dict[str, int]:
    """Each gets its own shard if that is free, and else one that nobody has."""
    running = state.iterations[number].tasks.values() if number in state.iterations else ()
    free = set(sharing.shards_left) - {state.tasks[task].stock.shard for task in running}
    dealt = {}
    for worker in workers:
        if (own := state.workers[worker].info.stock.index) in free:
            free.remove(own)
            dealt[worker] = own
    others = [worker for worker in workers if worker not in dealt]
    return dealt | dict(zip(others, sorted(free), strict=False))


def _finishing(state: State, number: int) -> list[Message]:
    sharing = state.sharing[number]
    if state.iterations[number].tasks or not sharing.completed_by or _has_spare_work(sharing):
        return []
    warnings = []
    sources = state.datasets[state.settings_of(number).dataset].stock.sources
    if sharing.cursors and not sharing.draws and any(source.count for source in sources):
        warnings.append(
            "its tasks finished without drawing a split, so each worker may have sent the whole "
            "dataset. TensorFlow does that for a shuffle followed by a plain interleave: give the "
            "interleave num_parallel_calls, or list files with shuffle=False."
        )
    if left := sum(splits.stop - splits.start for splits in sharing.requeued):
        warnings.append(f"its pipeline ended without asking for {left:,} splits of a lost worker")
    noted = [pb.JobWarning(job=sharing.job, text=text) for text in warnings]
    return [*noted, *ending(state, number, data.OUTCOME_FINISHED)]
