"""Dynamic sharding: handing out splits, and taking them back from a task that died."""

from google.protobuf.message import Message

from eventstore.machine import Decision
from runtime.data.dispatcher.decide.policy import Policy
from runtime.data.dispatcher.state import State
from runtime.errors import require
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb
from runtime.wire.pb import stock_data_pb2 as stock

_INT64 = 9  # TensorFlow's number for the type.


def get_split(
    state: State, request: stock.GetSplitRequest, now: int
) -> Decision[stock.GetSplitResponse]:
    """Each call draws one, so a stock worker loses a split whose reply it does not get.

    A source moves to a later repetition only when that is asked for. So a split can still be
    issued again after the others have been told that the source has ended.
    """
    task = state.tasks.get(request.task)
    sharing = None if task is None else state.sharing.get(task.iteration)
    if task is None or sharing is None:
        # It was retired. An error would reach the clients that have yet to hear of that.
        return Decision([], stock.GetSplitResponse(end_of_splits=True))
    require(0 <= request.source < len(sharing.cursors), f"there is no source {request.source}")
    cursor = sharing.cursors[request.source]
    source = state.datasets[task.dataset].stock.sources[request.source]
    split = cursor.next_split if request.repetition == cursor.repetition else 0
    again = bool(sharing.requeued)
    if request.repetition < cursor.repetition or (split >= source.count and not again):
        return Decision([], stock.GetSplitResponse(end_of_splits=True))
    event = pb.SplitDrawn(
        iteration=task.iteration,
        task=task.task,
        source=request.source,
        repetition=request.repetition,
        split=sharing.requeued[0].start if again else split,
        again=again,
    )
    reply = stock.GetSplitResponse()
    reply.split.dtype = _INT64
    value = source.start + event.split * source.step
    reply.split.tensor_content = value.to_bytes(8, "little", signed=True)
    return Decision([event], reply)


def has_drawn(state: State, task: data.TaskDef) -> bool:
    return task.iteration in state.sharing and task.task in state.sharing[task.iteration].drawn


def orphaning(policy: Policy, state: State, task: data.TaskDef) -> list[Message]:
    """What becomes of a dead task's work. Nobody reports what was delivered, so it is all of it."""
    sharing = state.sharing.get(task.iteration)
    if sharing is None or not (sharing.shards or has_drawn(state, task)):
        return []
    event = pb.SplitsOrphaned(
        iteration=task.iteration,
        job=sharing.job,
        task=task.task,
        worker=task.worker,
        # Several sources advance in step, and one's splits cannot be repeated without the others'.
        reissued=policy.reissue and len(sharing.cursors) <= 1,
    )
    reason = ""
    if sharing.shards:
        event.shard = task.stock.shard
    else:
        drawn = sharing.drawn[task.task]
        event.splits.extend(drawn.splits)
        if drawn.has_more:
            reason = "it also drew splits in an earlier repetition, or too many to remember"
    if not event.reissued:
        reason = (
            "the pipeline has several sources" if policy.reissue else "--on-worker-loss is drop"
        )
    text = f"elements that worker {task.worker} had yet to send may be lost, because {reason}"
    return [event, pb.JobWarning(job=sharing.job, text=text)] if reason else [event]


def retiring(
    policy: Policy, state: State, task: data.TaskDef, reason: pb.TaskRetired.Reason
) -> list[Message]:
    retired = pb.TaskRetired(task=task.task, worker=task.worker, reason=reason)
    return [*orphaning(policy, state, task), retired]
