"""The dispatcher's part of a server's status."""

from collections.abc import Callable, Mapping

from runtime.data.dispatcher.state import State
from runtime.wire.pb import status_pb2 as pb
from runtime.wire.server.status import first_rows


def describe(
    state: State, silent_seconds: Callable[[str], float], starved: Mapping[int, float]
) -> pb.Status:
    mine = pb.Dispatcher(
        worker_count=len(state.workers),
        job_count=len(state.jobs),
        reader_count=len(state.readers),
        task_count=len(state.tasks),
        tasks_completed=state.tasks_completed,
    )
    for key, worker in first_rows(state.workers.items()):
        mine.workers.add(
            name=worker.info.name,
            address=worker.info.address,
            tasks=len(worker.tasks),
            silent_seconds=silent_seconds(key),
        )
    loaders = (r for r in state.readers.values() if state.jobs[r.info.job].stock is None)
    for reader in first_rows(loaders):
        mine.loaders.add(
            job=reader.info.job,
            rank=reader.info.rank,
            replica=reader.info.replica,
            host=reader.info.host,
            epoch=reader.epoch,
            batches=reader.batches,
            waited_seconds=reader.waited_us / 1e6,
            starved_seconds=starved.get(reader.reader, 0),
        )
    for number, sharing in first_rows(state.sharing.items()):
        iteration = state.iterations[number]
        sources = state.datasets[state.settings_of(number).dataset].stock.sources
        mine.stock_epochs.add(
            job=sharing.job,
            epoch=sharing.repetition,
            clients=len(iteration.readers),
            tasks=len(iteration.tasks),
            splits_drawn=sum(cursor.next_split for cursor in sharing.cursors) % 2**64,
            splits=sum(source.count for source in sources) % 2**64 if sharing.cursors else 0,
        )
    return pb.Status(dispatcher=mine)
