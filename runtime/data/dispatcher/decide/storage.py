"""What the dispatcher keeps once its readers have left: caching it, capping it and deleting it."""

from collections.abc import Collection

from google.protobuf.message import Message

from eventstore.machine import Decide, Decision, Q, R
from eventstore.status import Code, StatusError
from runtime.data.dispatcher.decide.shared_exits import dropping
from runtime.data.dispatcher.state import State
from runtime.errors import quoted, require
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb

# A large pipeline stays for the next loader, such as each evaluation's. Journaling it again and
# again would push the run's own history out of the stream.
MIN_CACHED_BYTES = 256 << 10
CACHE_BYTES = 256 << 20


def is_worth_keeping(state: State, dataset: str) -> bool:
    return state.dataset_bytes.get(dataset, 0) >= MIN_CACHED_BYTES


def releasing(state: State, unused: Collection[str], in_use: str) -> list[Message]:
    """The `unused` pipelines have lost their last readers, and `in_use` is about to get one."""
    dropped = [dataset for dataset in unused if not is_worth_keeping(state, dataset)]
    if len(dropped) < len(unused):
        cached = [d for d in (*_cached(state), *unused) if d != in_use and d not in dropped]
        dropped += _oldest(
            state, cached, sum(map(state.dataset_bytes.__getitem__, cached)) - CACHE_BYTES
        )
    return [pb.DatasetDropped(dataset=dataset) for dataset in dropped]


def capped(limit: int | None, rule: Decide[State, Q, R]) -> Decide[State, Q, R]:
    """The same rule, refusing growth past `limit`. What is already past it goes on working."""

    if limit is None:
        return rule

    def decide(state: State, request: Q, now: int) -> Decision[R]:
        events, reply = rule(state, request, now)
        growth = sum(_growth(state, event) for event in events)
        if growth <= 0:
            return Decision(events, reply)
        total = growth + state.committed_bytes + sum(state.dataset_bytes.values())
        gone = {event.dataset for event in events if isinstance(event, pb.DatasetDropped)}
        evicted = _oldest(state, [d for d in _cached(state) if d not in gone], total - limit)
        if (total := total - sum(state.dataset_bytes[dataset] for dataset in evicted)) > limit:
            raise StatusError(
                Code.RESOURCE_EXHAUSTED,
                f"the dispatcher's datasets and commits would take {total:,} bytes, and its "
                f"--max-stored-bytes is {limit:,}. Raise that, or free some with `perdure delete`.",
            )
        return Decision([*(pb.DatasetDropped(dataset=d) for d in evicted), *events], reply)

    return decide


def delete(state: State, request: data.DeleteRequest, now: int) -> Decision[data.Done]:
    require(request.WhichOneof("target"), "name a job or a dataset to delete")
    if request.HasField("job"):
        return Decision(_deleting_job(state, request.job), data.Done())
    name = request.dataset
    if name not in state.datasets:
        raise _not_found("dataset", name)
    users = [
        job for job, its in state.jobs.items() if its.stock and its.stock.settings.dataset == name
    ]
    users += [reader.info.job for reader in state.readers.values() if reader.info.dataset == name]
    if users:
        message = f"dataset {quoted(name)} belongs to job {quoted(users[0])}. Delete that first."
        raise StatusError(Code.FAILED_PRECONDITION, message)
    return Decision([pb.DatasetDropped(dataset=name, on_request=True)], data.Done())


def _deleting_job(state: State, name: str) -> list[Message]:
    if (job := state.jobs.get(name)) is None:
        raise _not_found("job", name)
    if job.readers:
        raise StatusError(
            Code.FAILED_PRECONDITION,
            f"job {quoted(name)} is being read. Stop its trainers, and if they died, wait for the "
            "dispatcher's --job-timeout.",
        )
    endings = dropping(state, name)[:-1] if job.stock else []
    return [*endings, pb.JobDropped(job=name, on_request=True)]


def _not_found(kind: str, name: str) -> StatusError:
    message = f"there is no {kind} {quoted(name)}. `perdure replay state` lists them."
    return StatusError(Code.NOT_FOUND, message)


def _cached(state: State) -> list[str]:
    """Loaders' pipelines that nobody reads, oldest first."""
    idle = (name for name in state.datasets if not state.dataset_readers[name])
    return [name for name in idle if not state.datasets[name].HasField("stock")]


def _oldest(state: State, datasets: list[str], size: int) -> list[str]:
    """As many from the front as it takes to free `size` bytes."""
    chosen = []
    for dataset in datasets:
        if size > 0:
            chosen.append(dataset)
            size -= state.dataset_bytes[dataset]
    return chosen


def _growth(state: State, event: Message) -> int:
    match event:
        case pb.DatasetRegistered():
            return event.definition.ByteSize()
        case pb.DatasetDropped():
            return -state.dataset_bytes[event.dataset]
        case pb.PositionCommitted():
            # A position swings in length, and a running job must be able to replace its own.
            has_one = any(event.rank in each.states for each in state.jobs[event.job].commits)
            return 0 if has_one else len(event.state)
    return 0
